// A queue's line, or the workloads of a queue, a node or the pool in one state. A page at a time.

import { get } from "./api.js";
import { $, empty, h, show, table } from "./dom.js";
import { age, count, few, placement } from "./format.js";
import { focusOn, link, pager, workloadLink } from "./place.js";

const PAGE = 50;
const STATES = ["Pending", "Running", "Stopping", "Reserved", "Deferred", "Suspended", "Ended"];

const stateOf = ({ state, node }) => (STATES.includes(state) ? state : node ? "Running" : "Pending");
const isLine = (place) => place.queue && stateOf(place) === "Pending";

export function fetchWorkloads(pool, place) {
  const { queue, node, after } = place;
  if (isLine(place)) return get([pool, "queues", queue, "line"], { limit: PAGE, after });
  return get([pool, "workloads"], { limit: PAGE, after, queue, node, state: stateOf(place) });
}

export function showWorkloads(page, place, now) {
  const state = stateOf(place);
  const subject = place.queue ?? place.node;
  const tab = (name) => h("a", { href: link({ state: name, after: "" }), "aria-current": name === state && "page" },
    name === "Pending" && place.queue ? "Line" : name,
    name === state && page.total > 0 && h("span", { class: "tally" }, count(page.total)));
  const columns = [
    ["Workload", "name"], ["Queue", "short"], ["Asks for"], ["Priority", "number"], ["Age", "number"],
    [state === "Running" ? "Where" : "Note", "note"],
  ];
  const numbered = isLine(place) && !place.after;
  show($("workloads"),
    h("header", {},
      h("h2", {}, "Workloads"),
      h("span", { class: "subject" }, subject ?? "all queues",
        subject && h("a", { href: focusOn({}), "aria-label": "Show all queues" }, "×")),
      h("nav", { class: "tabs", "aria-label": "State" }, STATES.map(tab))),
    page.items.length
      ? h("div", { class: "list" }, table(columns, page.items.map((item, n) => row(item, numbered && n + 1, now))))
      : empty(isLine(place) ? "Nobody is in line." : `No workload is ${state.toLowerCase()}.`),
    pager("after", page, "workloads"));
}

function row(workload, position, now) {
  const { namespace, name, clusterQueue } = workload;
  const asked = few(workload.podSets.map(asks));
  return h("tr", {},
    h("th", { class: "name", scope: "row" },
      position && h("span", { class: "position" }, position), workloadLink(`${namespace}/${name}`)),
    h("td", {}, clusterQueue ? h("a", { class: "quiet", href: focusOn({ queue: clusterQueue }) }, clusterQueue) : "–"),
    h("td", { title: asked }, asked),
    h("td", { class: "number" }, workload.priority),
    h("td", { class: "number" }, age(workload.createdAt, now)),
    h("td", { class: "muted", title: note(workload) }, note(workload)));
}

function asks({ count: pods, requests = {} }) {
  const each = Object.entries(requests).map(([resource, quantity]) => `${quantity} ${resource}`);
  return `${pods} × ${each.join(", ") || "pod"}`;
}

function note({ state, outcome, reason, hold, assignment, history }) {
  if (state === "Running") return placement(assignment);
  if (hold) return `room kept on ${placement(hold)}`;
  const preemptor = history.findLast((step) => step.preemptor)?.preemptor;
  return [outcome, reason].filter(Boolean).join(": ") || (preemptor && `preempted by ${preemptor}`);
}
