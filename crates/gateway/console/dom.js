// Builds the page. Text only ever becomes text nodes, so no event can bring markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  fill(node, ...children);
  return node;
}

/** @type {(node: Element, ...children: Child[]) => void} */
export const fill = (node, ...children) => node.replaceChildren(...children.filter((child) => child !== false && child !== null));

/** @type {(word: string) => HTMLElement} */
export const badge = (word) => element("span", { className: `badge ${word}` }, word);

/** @type {(text: string) => HTMLElement} */
export const faint = (text) => element("span", { className: "faint" }, text);

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @type {(value: number | null | undefined) => string} */
export const number = (value) => (value === null || value === undefined ? "–" : NUMBERS.format(value));

/** @type {(page: string, argument: string) => string} */
export const linkTo = (page, argument) => `#${page}/${encodeURIComponent(argument)}`;

/**
 * A heading that starts with `>` is of numbers, and one with `=` of text that is not wrapped.
 * @type {(headings: string[], rows: Child[][]) => HTMLElement}
 */
export function table(headings, rows) {
  const classes = headings.map((heading) => ({ ">": "number", "=": "whole" })[heading[0]] ?? "");
  const head = headings.map((heading, at) => element("th", { className: classes[at] }, heading.replace(/^[>=]/, "")));
  const body = rows.map((cells) => element("tr", {}, ...cells.map((cell, at) => element("td", { className: classes[at] }, cell))));
  const whole = element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body));
  return element("div", { className: "scroll" }, whole);
}

/** @type {(error: unknown) => string} */
export const explain = (error) => (error instanceof Error ? error.message : String(error));
