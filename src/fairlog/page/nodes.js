// Nodes, as tiles that fill up with the chosen resource.

import { get } from "./api.js";
import { $, h, show } from "./dom.js";
import { amount, count, counted, parseQuantity, sum } from "./format.js";
import { focusOn, pager } from "./place.js";

const PAGE = 120;

export const fetchNodes = (pool, place) => get([pool, "nodes"], { limit: PAGE, after: place.nodesAfter });

export function showNodes(page, place, resource) {
  $("nodes").hidden = !page.total;
  show($("nodes"),
    h("header", {},
      h("h2", {}, "Nodes"),
      h("span", { class: "subject" }, count(page.total ?? 0)),
      h("ul", { class: "legend" }, h("li", { class: "own" }, "used"), h("li", { class: "held" }, "kept for a preemptor"))),
    h("div", { class: "tiles" }, page.items.map((node) => tile(node, resource, node.name === place.node))),
    pager("nodesAfter", page, "nodes"));
}

function tile(node, wanted, chosen) {
  const { name, allocatable, used, holds = [], taints = [], unschedulable } = node;
  const resource = Object.hasOwn(allocatable, wanted) ? wanted : (Object.keys(allocatable)[0] ?? "");
  const [size, inUse] = [parseQuantity(allocatable[resource]), parseQuantity(used[resource])];
  const held = sum(holds, (hold) => parseQuantity(hold.requests[resource]));
  const part = (kind, value) => value > 0 && h("span", { class: kind, style: `width: ${(100 * value) / size}%` });
  const details = [
    `${name}: ${counted(node.pods, "pod")}`,
    ...Object.entries(allocatable).map(([each, all]) => `${used[each] ?? 0} of ${all} ${each}`),
    ...taints.map(({ key, value, effect }) => `taint ${key}${value ? `=${value}` : ""}:${effect}`),
    ...holds.map((hold) => `room kept for ${hold.workload}`),
  ];
  const mark = unschedulable ? "cordoned" : taints.length > 0 && "tainted";
  const unit = resource === wanted ? "" : ` ${resource}`;
  return h("a", { class: `tile ${mark || ""}`, href: focusOn({ node: name }), title: details.join("\n"), "aria-current": chosen && "true" },
    h("span", { class: "label" }, name),
    h("span", { class: "bar" }, part("own", inUse), part("held", Math.min(held, size))),
    h("span", { class: "muted" }, `${amount(resource, inUse)} / ${amount(resource, size)}${unit}`, mark && h("b", {}, ` ${mark}`)));
}
