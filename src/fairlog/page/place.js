// What is being looked at stands in the URL's fragment, so every view can be linked to.

import { h } from "./dom.js";

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function link(changes) {
  const entries = Object.entries({ ...place(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

export function go(changes) {
  location.hash = link(changes);
}

/** Look at one `queue`, `cohort` or `node`, and at no other. */
export const focusOn = (subject) =>
  link({ queue: "", cohort: "", node: "", state: "", after: "", ...subject });

export const workloadLink = (key) =>
  h("a", { class: "workload", href: link({ workload: key, at: "" }), title: key }, key);

/** `cursor` is the fragment's key that holds where a paged list begins. */
export function pager(cursor, page, noun) {
  const begun = place()[cursor];
  if (!begun && !page.next) return null;
  return h("nav", { class: "pager", "aria-label": `Pages of ${noun}` },
    begun && h("a", { href: link({ [cursor]: "" }) }, "« First"),
    page.next && h("a", { href: link({ [cursor]: page.next }) }, "Next »"));
}
