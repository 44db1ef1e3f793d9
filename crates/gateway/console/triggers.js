// The triggers, searched and sorted in memory. Only one page of them is in the document.

import { badge, element, faint, fill, linkTo, number, table } from "./dom.js";

const PAGE_ROWS = 100;
const LINKS = { alerts: "alerts", sets: "set", editor: "edit" };
const HEADINGS = ["Trigger", "Owner", "Shard", ">Alerts a second", ">Alerts", ">Rejects", ">Keys", ">KiB", ">CPU %", "Waits for", ""];

/** @type {Record<string, (trigger: Trigger, rate: number) => number>} */
const ORDERS = {
  "most alerts": (it) => it.alerts,
  "highest rate": (_, rate) => rate,
  "most state": (it) => it.state_bytes,
  "most CPU": (it) => it.busy,
  "most rejects": (it) => it.rejects,
  name: () => 0,
};

/** @type {(it: Trigger, sample: Sample) => Child[]} */
function row(it, { status, rates }) {
  const watermark = it.held_by && status.streams.find((stream) => stream.name === it.held_by)?.watermark;
  const behind = it.behind_seconds === null ? "" : ` ${number(Math.round(it.behind_seconds))} s behind`;
  const [cause, detail] = it.state === "running" ? [it.held_by, watermark ? ` at ${watermark}` : ""] : [badge(it.state), behind];
  const waits = element("span", {}, cause, faint(detail));
  const links = Object.entries(LINKS).flatMap(([page, word]) => [element("a", { href: linkTo(page, it.name) }, word), " "]);
  const figures = [rates.get(it.name), it.alerts, it.rejects, it.state_keys, Math.ceil(it.state_bytes / 1024), it.busy].map(number);
  return [it.name, it.owner, it.shard, ...figures, waits, element("span", { className: "whole" }, ...links)];
}

/** @type {Opener} */
export function triggers(argument) {
  /** @type {Sample | undefined} */
  let sample;
  let first = 0;
  /** @type {(to: number) => void} */
  function show(to) {
    if (!sample) return;
    const [current, wanted, weigh] = [sample, search.value.trim().toLowerCase(), ORDERS[order.value]];
    const matches = current.status.triggers.filter((it) => `${it.name}\n${it.owner}`.toLowerCase().includes(wanted));
    const weighed = matches.map((it) => ({ it, weight: weigh(it, current.rates.get(it.name) ?? 0) }));
    first = to < matches.length ? to : 0;
    const shown = weighed.sort((a, b) => b.weight - a.weight).slice(first, first + PAGE_ROWS);
    count.textContent = shown.length ? `${number(first + 1)}–${number(first + shown.length)} of ${number(matches.length)}` : "No triggers";
    [previous.disabled, next.disabled] = [first === 0, first + PAGE_ROWS >= matches.length];
    fill(list, table(HEADINGS, shown.map(({ it }) => row(it, current))));
  }
  const search = element("input", { type: "search", value: argument, placeholder: "Search by name or owner", oninput: () => show(0) });
  const order = element("select", { ariaLabel: "Order", onchange: () => show(0) }, ...Object.keys(ORDERS).map((it) => new Option(it)));
  const previous = element("button", { onclick: () => show(first - PAGE_ROWS) }, "Previous");
  const next = element("button", { onclick: () => show(first + PAGE_ROWS) }, "Next");
  const [count, list] = [faint(""), element("div")];
  const root = element("div", {}, element("div", { className: "bar" }, search, order, previous, next, count), list);
  return { root, update: (latest) => ((sample = latest), show(first)) };
}
