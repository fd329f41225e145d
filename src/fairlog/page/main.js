// Keeps the page current: it asks for the pool's `seq`, and for all else only when that has moved.

import { Refusal, forgetToken, get, getAll, hasToken, keepToken } from "./api.js";
import { showChart } from "./chart.js";
import { $, h, show, showOptions } from "./dom.js";
import { refreshExplanation } from "./explanation.js";
import { fetchFeed, showFeed } from "./feed.js";
import { count } from "./format.js";
import { fetchNodes, showNodes } from "./nodes.js";
import { go, place } from "./place.js";
import { measure, plant, resourcesOf } from "./quota.js";
import { showTree } from "./tree.js";
import { fetchWorkloads, showWorkloads } from "./workloads.js";

const PERIOD_MS = 1000;
// After a slow refresh it rests this many times as long, to spare a service that is busy.
const REST = 4;
const NO_PAGE = { items: [] };

let planted = {};
let drawn = "";
let latestTurn = 0;
let timer;

const poolName = () => place().pool ?? "default";

async function refresh() {
  const [turn, began] = [++latestTurn, performance.now()];
  clearTimeout(timer);
  try {
    await update(() => turn === latestTurn);
    if (turn === latestTurn) $("alert").hidden = true;
  } catch (error) {
    if (turn !== latestTurn) return;
    if (error.status === 401) return askForToken(error);
    complain(error);
  }
  if (turn !== latestTurn || document.hidden) return;
  timer = setTimeout(refresh, Math.min(10 * PERIOD_MS, Math.max(PERIOD_MS, REST * (performance.now() - began))));
}

async function update(isCurrent) {
  const [name, here] = [poolName(), place()];
  const pools = await get([]);
  if (!isCurrent()) return;
  const pool = pools.find((each) => each.name === name);
  showOptions($("pool"), pools.map((each) => [each.name, each.name]), name);
  if (!pool) throw new Refusal(404, `There is no pool ${name}.`);
  showSummary(pool);
  refreshExplanation(name, here, pool.seq);
  const version = `${name} ${pool.seq} ${pool.hash}`;
  const picture = `${version} ${location.hash} ${innerWidth}`;
  if (picture === drawn) return;

  const members = planted.version === version ? planted.members : await fetchMembers(name);
  const tree = arrange(members, here);
  const { chosen } = tree;
  const [samples, workloads, nodes, feed] = await Promise.all([
    chosen ? get([name, `${chosen.kind}s`, chosen.name, "usage"]) : NO_PAGE,
    fetchWorkloads(name, here),
    fetchNodes(name, here),
    fetchFeed(name),
  ].map((answer) => Promise.resolve(answer).catch(emptyIfGone)));
  if (!isCurrent()) return;
  [planted, drawn] = [{ version, members }, picture];
  measure(members, tree.resource, tree.flavors);
  showPickers(tree, here);
  showTree(tree);
  showChart(tree, samples.items);
  showWorkloads(workloads, here, pool.time);
  showNodes(nodes, here, tree.resource);
  showFeed(feed);
}

/** A link may outlive its queue. */
function emptyIfGone(error) {
  if (error.status === 404) return NO_PAGE;
  throw error;
}

const fetchMembers = async (pool) =>
  plant(...(await Promise.all([getAll([pool, "cohorts"]), getAll([pool, "queues"])])));

function arrange(members, here) {
  const resources = resourcesOf(members);
  const resource = resources.has(here.resource) ? here.resource : ([...resources.keys()][0] ?? "");
  const offered = [...(resources.get(resource) ?? [])].sort();
  return {
    members, resources, resource, offered,
    flavors: offered.includes(here.flavor) ? [here.flavor] : offered,
    chosen: members.find((each) => each.name === here[each.kind]) ?? members[0],
  };
}

function showPickers({ resources, resource, offered }, here) {
  const named = (names) => [...names].map((name) => [name, name]);
  showOptions($("resource"), named(resources.keys()), resource);
  showOptions($("flavor"), [["", "all flavors"], ...named(offered)], offered.includes(here.flavor) ? here.flavor : "");
  $("resource").hidden = !resources.size;
  $("flavor").hidden = offered.length < 2;
}

function showSummary({ workloads, queues, fairSharing, seq }) {
  const figure = (number, noun) => h("span", {}, h("b", {}, count(number)), ` ${noun}`);
  show($("summary"),
    figure(workloads.Running, "running"),
    figure(workloads.Pending, "pending"),
    figure(queues, queues === 1 ? "queue" : "queues"),
    fairSharing && h("span", { class: "badge info" }, "fair sharing"));
  show($("status"), h("span", { class: "dot good" }), `seq ${count(seq)}`);
}

function complain(error) {
  show($("status"), h("span", { class: "dot bad" }), "not live");
  show($("alert"), error instanceof Refusal ? error.message : `The service does not answer (${error.message}). Trying again.`);
  $("alert").hidden = false;
}

function askForToken(refusal) {
  show($("refusal"), hasToken() && refusal.message);
  forgetToken();
  showSignIn(true);
  $("token").focus();
}

function showSignIn(wanted) {
  document.body.classList.toggle("locked", wanted);
  $("sign-in").hidden = !wanted;
}

function onSubmit(form, input, act) {
  $(form).addEventListener("submit", (event) => {
    event.preventDefault();
    const text = $(input).value.trim();
    $(input).value = "";
    act(text);
  });
}

onSubmit("find", "find-name", (workload) => go({ workload, at: "" }));
onSubmit("sign-in", "token", (token) => {
  // A header cannot carry other characters, and the request would fail as if the service were down.
  if (!/^[ -~]+$/.test(token)) return show($("refusal"), "a token has only plain ASCII characters");
  keepToken(token);
  showSignIn(false);
  refresh();
});
$("pool").addEventListener("change", ({ target }) => {
  location.hash = new URLSearchParams({ pool: target.value });
});
$("resource").addEventListener("change", ({ target }) => go({ resource: target.value, flavor: "" }));
$("flavor").addEventListener("change", ({ target }) => go({ flavor: target.value }));
addEventListener("hashchange", () => {
  refreshExplanation(poolName(), place());
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
