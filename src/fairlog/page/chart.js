// One member's use over time, stacked by flavor, against its quota.

import { $, empty, h, show, svg } from "./dom.js";
import { amount, clock, parseQuantity, sum } from "./format.js";

const HEIGHT = 150;
const MARGIN = { top: 10, right: 16, bottom: 22, left: 52 };
const SERIES_COLORS = 6;
const PIXELS_A_TIME_LABEL = 150;

export function showChart({ chosen, resource, flavors }, samples) {
  if (!chosen) return show($("chart"), h("header", {}, h("h2", {}, "Use over time")), empty("Nothing yet."));
  const listed = flavors.filter((flavor) => chosen.view.quotas.some((quota) => quota.flavor === flavor));
  const points = samples.map(({ time, usage }) => ({
    time: Date.parse(time),
    uses: listed.map((flavor) => parseQuantity(usage[flavor]?.[resource])),
  }));
  show($("chart"),
    h("header", {},
      h("h2", {}, "Use over time"),
      h("span", { class: "subject" }, chosen.name),
      h("ul", { class: "legend" },
        listed.slice(0, SERIES_COLORS).map((flavor, place) => h("li", { class: series(place) }, flavor)),
        h("li", { class: "limit" }, "quota"))),
    points.length > 1 && points[0].time < points.at(-1).time
      ? plot(points, chosen.figures.quota, resource)
      : empty("Use is sampled every ten seconds in which it changes."));
}

const series = (place) => `series-${place % SERIES_COLORS}`;

function plot(points, quota, resource) {
  const width = $("chart").clientWidth;
  const [first, last] = [points[0].time, points.at(-1).time];
  const stacked = (point, layers) => sum(point.uses.slice(0, layers), (use) => use);
  const top = Math.max(quota, ...points.map((point) => stacked(point))) || 1;
  const [left, right, floor] = [MARGIN.left, width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const x = (time) => left + ((right - left) * (time - first)) / (last - first);
  const y = (value) => floor - ((floor - MARGIN.top) * value) / top;
  const rule = (kind, value) => svg("line", { class: kind, x1: left, x2: right, y1: y(value), y2: y(value) });
  // A sample holds until the next, so the outline is made of steps.
  const area = (layer) => svg("path", {
    class: series(layer),
    d: `M${left},${floor}${points.map((p) => `H${x(p.time)}V${y(stacked(p, layer + 1))}`).join("")}V${floor}Z`,
  });
  const spans = Math.max(1, Math.floor((right - left) / PIXELS_A_TIME_LABEL));
  const label = (_, step) => {
    const time = first + ((last - first) * step) / spans;
    const anchor = step === 0 ? "start" : step === spans ? "end" : "middle";
    return svg("text", { x: x(time), y: HEIGHT - 6, "text-anchor": anchor }, clock(time));
  };
  return svg("svg", { class: "plot", width, height: HEIGHT, role: "img", "aria-label": `Use of ${resource}` },
    [0, top / 2, top].map((value) => [
      rule("grid", value),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, amount(resource, value)),
    ]),
    [...points[0].uses.keys()].reverse().map(area),
    rule("limit", quota),
    Array.from({ length: spans + 1 }, label));
}
