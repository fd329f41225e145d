// The latest decisions. Asking for the last few costs the same at any rate, unlike a stream.

import { get } from "./api.js";
import { $, empty, h, show } from "./dom.js";
import { clock, dateAndClock, placement } from "./format.js";
import { workloadLink } from "./place.js";

const SHOWN = 100;

// A label, its tone, and what else there is to say.
const KINDS = {
  WorkloadQueued: ["queued", ""],
  QuotaReserved: ["reserved", "info", (d) => `awaits ${d.checks.join(", ")}`],
  WorkloadAdmitted: ["admitted", "good", (d) => `on ${placement(d.assignment) || d.clusterQueue}`],
  WorkloadPreempted: ["preempted", "warn", (d) => (d.preemptor ? ["by ", workloadLink(d.preemptor)] : d.reason)],
  WorkloadEvicted: ["evicted", "warn"],
  WorkloadWithdrawn: ["withdrawn", "warn"],
  WorkloadReleased: ["released", "warn"],
  PodsReleased: ["shrunk", ""],
  WorkloadDeferred: ["deferred", "", (d) => `until ${clock(d.until)}`],
  WorkloadSuspended: ["suspended", ""],
  WorkloadEnded: ["ended", "", (d) => d.reason ?? d.outcome.toLowerCase()],
  HoldPlaced: ["room kept", "info", (d) => `on ${placement(d.assignment)}`],
  HoldDropped: ["hold lost", "info"],
  QuotaTimerStarted: ["over limit", "bad", (d) => `${d.kind} ${d.name}`],
  QuotaTimerCleared: ["in limit", "", (d) => `${d.kind} ${d.name}`],
  EventRejected: ["rejected", "bad", (d) => d.message],
};

export const fetchFeed = (pool) => get([pool, "decisions"], { limit: SHOWN });

let items = [];

$("feed").addEventListener("pointerleave", () => showFeed({ items }));

export function showFeed(page) {
  items = page.items;
  // A link that moved on just before the click would open another workload.
  if ($("feed").querySelector("a:hover")) return;
  show($("feed"),
    h("header", {}, h("h2", {}, "Decisions")),
    items.length ? h("ol", { class: "feed", tabindex: 0 }, items.toReversed().map(line)) : empty("Nothing has been decided yet."));
}

function line(decision) {
  const [label, tone, detail = (d) => d.reason] = KINDS[decision.type] ?? [decision.type, ""];
  return h("li", {},
    h("time", { title: `${dateAndClock(decision.time)}, seq ${decision.seq}` }, clock(decision.time)),
    h("span", { class: `badge ${tone}`, title: decision.reason }, label),
    h("span", { class: "what" },
      decision.uid && [workloadLink(`${decision.namespace}/${decision.name}`), " "],
      h("span", { class: "muted" }, detail(decision))));
}
