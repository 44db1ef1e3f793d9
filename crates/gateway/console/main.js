// Shows the page that the address names, and keeps it supplied with the status.

import * as api from "./api.js";
import { badge, element, explain, fill } from "./dom.js";
import { editor } from "./editor.js";
import { alerts, rejects } from "./live.js";
import { sets } from "./sets.js";
import { topology } from "./topology.js";
import { triggers } from "./triggers.js";

const ASK_EVERY_MS = 2000;
/** @type {Map<string, Opener>} */
const PAGES = new Map(Object.entries({ topology, triggers, sets, alerts, rejects, editor }));

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Page | undefined} */
let page;
/** @type {(Sample & { at: number, counts: Map<string, number> }) | undefined} */
let last;
let leaving = new AbortController();

function open() {
  const [wanted, argument = ""] = location.hash.slice(1).split("/");
  const name = PAGES.has(wanted) ? wanted : "topology";
  leaving.abort();
  leaving = new AbortController();
  page = (PAGES.get(name) ?? topology)(new URLSearchParams(`=${argument}`).get("") ?? "", leaving.signal);
  fill(byId("page"), page.root);
  document.querySelectorAll("nav a").forEach((link) => (link.ariaCurrent = link.getAttribute("href") === `#${name}` ? "page" : null));
  if (last) page.update?.(last);
}

/** @type {(status: Status) => void} */
function take(status) {
  const counts = new Map(status.triggers.map((trigger) => [trigger.name, trigger.alerts]));
  status.streams.forEach((stream) => counts.set(stream.name, stream.events));
  const [at, rates] = [performance.now(), new Map()];
  for (const [name, count] of counts) {
    const before = last?.counts.get(name);
    if (last && before !== undefined) rates.set(name, (1000 * Math.max(0, count - before)) / (at - last.at));
  }
  last = { status, rates, at, counts };
  page?.update?.(last);
}

/** @type {(name: string, health: string, problems: string[]) => void} */
function headline(name, health, problems) {
  fill(byId("health"), `${name} `, badge(health));
  fill(byId("problems"), ...problems.map((problem) => element("li", {}, problem)));
}

async function refresh() {
  try {
    const status = await api.status();
    byId("login").hidden = true;
    headline(status.name, status.health, [...status.problems, ...status.bottlenecks]);
    take(status);
  } catch (error) {
    const needsToken = error instanceof api.Refusal && [401, 403].includes(error.status);
    byId("login").hidden = !needsToken;
    headline("", needsToken ? "locked" : "unavailable", [needsToken ? explain(error) : `No status: ${explain(error)}`]);
  }
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  api.signIn(/** @type {HTMLInputElement} */ (byId("token")).value);
  refresh().then(open);
});
addEventListener("hashchange", open);
open();
for (;;) {
  if (!document.hidden || !last) await refresh();
  await api.pause(ASK_EVERY_MS);
}
