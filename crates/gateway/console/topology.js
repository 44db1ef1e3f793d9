// The members in the order in which events pass them, and the shards, streams, connectors and moves.

import { badge, element, faint, fill, number, table } from "./dom.js";

const MOST_ROWS = 50;

/** @type {(it: Member) => HTMLElement} */
function member(it) {
  const load = it.state === "live" ? it.load : null;
  const figures = [load && `${load.busy}% busy`, it.lag !== null && `lag ${number(it.lag)}`, it.release].filter(Boolean).join(", ");
  const badges = [badge(it.state), it.leader && badge("leader"), it.draining && badge("draining")];
  return element("div", { className: "member" }, it.id, ...badges, faint(figures));
}

/** @type {(title: string, members: Member[], aside?: Child) => Child} */
const group = (title, members, aside = null) =>
  members.length > 0 && element("section", { className: "card" }, element("h3", {}, title, aside), ...members.map(member));

/** @type {(status: Status) => HTMLElement} */
function flow({ members, clusters }) {
  /** @type {(role: string, cluster?: string | null) => Member[]} */
  const of = (role, cluster = null) => members.filter((it) => it.role === role && it.cluster === cluster);
  const names = [...new Set(members.flatMap((it) => it.cluster ?? []))].sort();
  const nodes = names.map((name) => {
    const index = clusters.find((it) => it.name === name)?.load_index;
    const meter = element("meter", { max: 9, high: 6.5, optimum: 0, value: index ?? 0 });
    return group(`Cluster ${name}`, of("node", name), element("span", { className: "faint" }, `load index ${number(index)} `, meter));
  });
  const columns = [
    [group("Name servers", of("nameserver"))],
    [group("Dispatchers", of("dispatcher"))],
    [...nodes, group("Spares", of("node"))],
    [group("Accumulators", of("accumulator"))],
  ];
  return element("div", { className: "flow" }, ...columns.map((cards) => element("div", {}, ...cards)));
}

/** @type {(title: string, headings: string[], rows: Child[][]) => Child} */
function section(title, headings, rows) {
  const more = rows.length > MOST_ROWS ? ` (${MOST_ROWS} of ${number(rows.length)})` : "";
  return rows.length > 0 && element("section", {}, element("h2", {}, title + more), table(headings, rows.slice(0, MOST_ROWS)));
}

/** @type {(it: Connector) => Child[]} */
const connector = (it) => [it.name, it.type, badge(it.state), number(it.count), it.error];

/** @type {Opener} */
export function topology() {
  const root = element("div");
  /** @type {(sample: Sample) => void} */
  function update({ status, rates }) {
    const shards = status.shards.map((it) => {
      const lag = it.lag === null ? "not running" : number(it.lag);
      return [it.id, it.nodes.join(", "), it.slots.join("–"), number(it.triggers.length), number(it.busy), lag];
    });
    const busiest = status.streams.toSorted((a, b) => b.events - a.events);
    const streams = busiest.map((it) => [it.name, it.watermark, number(rates.get(it.name)), number(it.events), number(it.late), number(it.rejects)]);
    fill(
      root,
      flow(status),
      section("Streams", ["Stream", "Watermark", ">Events a second", ">Events", ">Late", ">Rejects"], streams),
      section("Shards", ["Shard", "Nodes", "Key slots", ">Triggers", ">Busy %", ">Lag"], shards),
      section("Sources", ["Stream", "Type", "State", ">Events", "Error"], status.sources.map(connector)),
      section("Sinks", ["Sink", "Type", "State", ">Delivered", "Error"], status.sinks.map(connector)),
      section("Recent moves", ["=Time", "Move", "Reason"], status.moves.slice(-8).reverse().map((it) => [it.time, it.what, it.reason])),
    );
  }
  return { root, update };
}
