// The drawer that explains one workload, now or at a step of its timeline.

import { get } from "./api.js";
import { $, empty, h, show } from "./dom.js";
import { clock, count, dateAndClock } from "./format.js";
import { focusOn, go, link, workloadLink } from "./place.js";

// An explanation is worked out by the scheduler itself, so an open drawer asks sparingly.
const REFRESH_MS = 5000;
const TONES = { Pending: "info", Reserved: "info", Running: "good", Stopping: "warn" };

let shown = {};

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && shown.subject) go({ workload: "", at: "" });
});

/** `seq` is how far the pool has come, if that is known. */
export async function refreshExplanation(pool, { workload, at }, seq) {
  const drawer = $("explanation");
  const subject = workload && JSON.stringify([pool, workload, at]);
  drawer.hidden = !subject;
  if (subject !== shown.subject) {
    shown = { subject, seq: -1, due: 0 };
    if (!subject) return;
    show(drawer, heading(workload), empty("Asking the scheduler…"));
    drawer.focus();
  }
  const mine = shown;
  if (!subject || seq <= mine.seq || Date.now() < mine.due) return;
  mine.due = Infinity;
  try {
    const [name, namespace = "default"] = workload.split("/", 2).reverse();
    const told = await get([pool, "workloads", namespace, name, "explanation"], { at });
    mine.seq = at ? Infinity : told.seq;
    if (mine === shown) show(drawer, heading(workload, told.state), body(told, at));
  } catch (error) {
    if (mine === shown) show(drawer, heading(workload), empty(error.message));
  }
  mine.due = Date.now() + REFRESH_MS;
}

const heading = (key, state) => h("header", {},
  h("h2", {}, key),
  state && h("span", { class: `badge ${TONES[state] ?? ""}` }, state),
  h("a", { class: "close", href: link({ workload: "", at: "" }), "aria-label": "Close" }, "×"));

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

function section(title, items = [], draw = (item) => item) {
  return items.length > 0 && h("section", {}, h("h3", {}, title), h("ul", {}, items.map((item) => h("li", {}, draw(item)))));
}

function body(told, at) {
  const { suggestion, preemption, flavors = [] } = told;
  const several = new Set(flavors.map((note) => note.podSet)).size > 1;
  return [
    at && h("p", { class: "past" }, `As it was at seq ${told.seq}, ${dateAndClock(told.time)}. `,
      h("a", { href: link({ at: "" }) }, "Back to now")),
    h("p", { class: "lead" }, `It ${told.message}.`),
    facts(told),
    suggestion && h("section", { class: "suggestion" }, h("h3", {}, "To admit it"), h("p", {}, sentence(suggestion.message))),
    section("Flavors", flavors, (note) => [h("b", {}, several && `${note.podSet}, `, note.flavor), `: ${note.message}`]),
    section("In its way", told.blockers, (each) => [workloadLink(each.workload), ` ${each.message}`]),
    section("Why it does not preempt", told.whyNoPreemption, (note) => note.message),
    preemption && [
      section(`Last preemption, at ${clock(preemption.time)}`, [
        [h("b", {}, preemption.reason), ` It ${preemption.message}.`],
        ...[preemption.preemptor, preemption.victim].filter(Boolean).map(side),
      ]),
      section("Why it was the victim", preemption.whyThisVictim),
    ],
    h("section", {}, h("h3", {}, "Timeline"), h("ol", { class: "timeline" }, (told.timeline ?? []).map(moment))),
  ];
}

const side = ({ workload, message }) => [workloadLink(workload), message.slice(workload.length)];

function facts({ reason, state, clusterQueue, line, canEverFit }) {
  const fact = (name, value) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "facts" },
    fact("Reason", reason !== state && reason),
    fact("Queue", clusterQueue && h("a", { href: focusOn({ queue: clusterQueue }) }, clusterQueue)),
    fact("In line", line && `${count(line.position)} of ${count(line.length)}`),
    fact("Can ever fit", canEverFit !== undefined && (canEverFit ? "yes" : h("span", { class: "bad" }, "no"))));
}

const moment = ({ seq, time, type, message }) => h("li", { "data-type": type },
  h("a", { href: link({ at: seq }), title: `Explain it as of seq ${seq}` }, dateAndClock(time)),
  h("span", {}, message));
