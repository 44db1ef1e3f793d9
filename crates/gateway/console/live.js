// Alerts or rejects as they come, the newest first.

import * as api from "./api.js";
import { element, explain, faint, fill, linkTo, number, table } from "./dom.js";

const KEPT = 200;
const MOST_CHARACTERS = 2000;
const DRAW_EVERY_MS = 250;

/**
 * Keeps each number's digits, which a double may not hold.
 * @type {(key: string, value: unknown, context?: { source: string }) => unknown}
 */
const exact = (_, value, context) => (typeof value === "number" && context ? context.source : value);

/** @type {(value: unknown) => HTMLElement} */
function fields(value) {
  /** @type {(it: unknown) => string} */
  const text = (it) => (typeof it === "string" ? it : JSON.stringify(it)).slice(0, MOST_CHARACTERS);
  const parts = value && typeof value === "object" ? Object.entries(value).flatMap(([name, it]) => [faint(`${name} `), `${text(it)} \u2002`]) : [text(value ?? "")];
  return element("code", {}, ...parts);
}

/** @type {(isRejects: boolean, name: string, signal: AbortSignal) => Page} */
function live(isRejects, name, signal) {
  /** @type {string[]} */
  let lines = [];
  let [seen, drawn, from, trouble] = [0, -1, "now", ""];
  const paused = element("input", { type: "checkbox" });
  const search = element("input", { type: "search", value: name, placeholder: isRejects ? "Only this stream or trigger" : "Only this trigger" });
  search.onchange = () => (location.hash = linkTo(isRejects ? "rejects" : "alerts", search.value.trim()));
  const [state, list] = [faint(""), element("div")];

  function draw() {
    state.textContent = trouble || (from === "now" ? "Connecting…" : `Following: ${number(seen)} since this page was opened`);
    if (paused.checked || drawn === seen) return;
    drawn = seen;
    const items = lines.toReversed().map((line) => JSON.parse(line, exact));
    const rows = items.map((it) =>
      isRejects
        ? [it.reason, it.stream ?? it.table ?? it.view ?? it.trigger, it.message, fields(it.record)]
        : [it.time ?? "–", it.trigger, fields(it.row), fields(it.labels)],
    );
    fill(list, table(isRejects ? ["=Reason", "=Of", "Message", "Record"] : ["=Time", "=Trigger", "Row", "=Labels"], rows));
  }

  async function read() {
    for await (const portion of api.follow({ from, rejects: String(isRejects), ...(name ? { trigger: name } : {}) }, signal)) {
      if (portion.includes("event: error")) throw new api.Refusal("Some have expired", 410);
      const data = portion.filter((line) => line.startsWith("data: ")).map((line) => line.slice(6));
      from = portion.findLast((line) => line.startsWith("id: "))?.slice(4) ?? from;
      [lines, seen, trouble] = [lines.concat(data).slice(-KEPT), seen + data.length, ""];
    }
  }

  (async () => {
    while (!signal.aborted) {
      await read().catch((error) => {
        trouble = explain(error);
        from = error instanceof api.Refusal && [400, 410].includes(error.status) ? "now" : from;
      });
      await api.pause(1000);
    }
  })();
  const timer = setInterval(draw, DRAW_EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return { root: element("div", {}, element("div", { className: "bar" }, search, element("label", {}, paused, " Pause"), state), list) };
}

/** @type {Opener} */
export const alerts = (name, signal) => live(false, name, signal);

/** @type {Opener} */
export const rejects = (name, signal) => live(true, name, signal);
