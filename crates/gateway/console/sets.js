// Each set as a graph: what it reads on the left, and then one column for each stratum.

import * as api from "./api.js";
import { element, explain, faint, fill, linkTo, number } from "./dom.js";

const MOST_SETS = 20;
const MOST_IN_A_COLUMN = 30;
const [WIDTH, HEIGHT, COLUMN, ROW, TOP] = [170, 28, 230, 38, 22];

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => SVGElement} */
function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, String(value)));
  fill(node, ...children);
  return node;
}

/** @type {(it: Definition, x: number, y: number) => SVGElement} */
function box({ name, kind }, x, y) {
  const label = shape("text", { x: x + 10, y: y + 18 }, name.length > 21 ? `${name.slice(0, 20)}…` : name);
  const frame = shape("rect", { x, y, width: WIDTH, height: HEIGHT, rx: 6, class: kind });
  return shape("a", { href: linkTo("editor", name) }, shape("title", {}, `${kind} ${name}`), frame, label);
}

/** @type {(members: Definition[], byName: Map<string, Definition>) => SVGElement} */
function graph(members, byName) {
  // A view without state belongs to no reader's set, and is shown with each.
  const all = new Set(members);
  all.forEach((it) => it.reads.flatMap((read) => byName.get(read.toLowerCase()) ?? []).forEach((read) => all.add(read)));
  const columns = [...Map.groupBy(all, (it) => it.stratum ?? 0)].sort(([a], [b]) => a - b);
  /** @type {Map<Definition | undefined, number[]>} */
  const places = new Map();
  const parts = columns.flatMap(([stratum, column], across) => {
    const x = 1 + across * COLUMN;
    const more = column.length > MOST_IN_A_COLUMN ? ` (${MOST_IN_A_COLUMN} of ${number(column.length)})` : "";
    const boxes = column.slice(0, MOST_IN_A_COLUMN).map((it, down) => {
      places.set(it, [x, TOP + down * ROW]);
      return box(it, x, TOP + down * ROW);
    });
    return [shape("text", { x, y: 12, class: "faint" }, (stratum ? `stratum ${stratum}` : "streams and tables") + more), ...boxes];
  });
  const edges = [...places].flatMap(([it, [x, y]]) =>
    (it?.reads ?? []).flatMap((read) => {
      const from = places.get(byName.get(read.toLowerCase()));
      if (!from) return [];
      const [startX, startY, endY] = [from[0] + WIDTH, from[1] + HEIGHT / 2, y + HEIGHT / 2];
      return shape("path", { d: `M${startX} ${startY} C${startX + 30} ${startY} ${x - 30} ${endY} ${x} ${endY} m-6 -4 l6 4 l-6 4` });
    }),
  );
  const rows = Math.min(MOST_IN_A_COLUMN, Math.max(...columns.map(([, column]) => column.length)));
  return shape("svg", { width: columns.length * COLUMN, height: TOP + rows * ROW }, ...edges, ...parts);
}

/** @type {Opener} */
export function sets(argument) {
  const search = element("input", { type: "search", value: argument, placeholder: "Search by a member's name" });
  const [count, list] = [faint(""), element("div")];
  /** @type {(definitions: Definition[]) => void} */
  function offer(definitions) {
    const byName = new Map(definitions.filter((it) => it.kind !== "sink").map((it) => [it.name.toLowerCase(), it]));
    const all = [...Map.groupBy(definitions.filter((it) => it.set), (it) => it.set).values()].sort((a, b) => b.length - a.length);
    function show() {
      const wanted = search.value.trim().toLowerCase();
      const matches = all.filter((members) => members.some((it) => it.name.toLowerCase().includes(wanted)));
      count.textContent = `${number(Math.min(MOST_SETS, matches.length))} of ${number(matches.length)} sets, the largest first`;
      const cards = matches.slice(0, MOST_SETS).map((members) => {
        const title = element("h3", {}, `The set of ${members[0].name}`);
        return element("section", { className: "card" }, title, element("div", { className: "graph" }, graph(members, byName)));
      });
      fill(list, ...cards);
    }
    search.oninput = show;
    show();
  }
  api.definitions().then(offer, (error) => fill(list, element("pre", { className: "error" }, explain(error))));
  return { root: element("div", {}, element("div", { className: "bar" }, search, count), list) };
}
