// Checks SQL, shows what it would change, and applies exactly that text.

import * as api from "./api.js";
import { badge, element, explain, faint, fill, number, table } from "./dom.js";

const MOST_ROWS = 200;

/** It outlives a visit to another page. */
const draft = { sql: "", owner: "default" };

/** @type {(applied: Applied, isDry: boolean) => Child[]} */
function report({ definitions, table_changes, warnings }, isDry) {
  const gravestFirst = definitions.toSorted((a, b) => Number(b.loses_state) - Number(a.loses_state));
  const rows = gravestFirst.slice(0, MOST_ROWS).map((it) => {
    const remarks = [it.loses_state && "its state is lost", it.because_of && `because ${it.because_of} changes`];
    return [badge(it.effect), it.kind, it.name, remarks.filter(Boolean).join(", ")];
  });
  const rest = [rows.length < definitions.length && `${number(definitions.length - rows.length)} more`, table_changes > 0 && `table changes: ${table_changes}`];
  return [
    element("h2", {}, isDry ? "Dry run: nothing has changed yet" : "Applied"),
    table(["Effect", "Kind", "Name", "Remarks"], rows),
    faint(rest.filter(Boolean).join(", ")),
    ...warnings.map((warning) => element("pre", { className: "degraded" }, warning)),
  ];
}

/** @type {Opener} */
export function editor(name) {
  function edited() {
    Object.assign(draft, { sql: sql.value, owner: owner.value });
    commit.disabled = true;
  }
  /** @type {(isDry: boolean) => Promise<void>} */
  async function send(isDry) {
    const sent = { ...draft };
    commit.disabled = true;
    try {
      fill(outcome, ...report(await api.apply(sent.sql, { owner: sent.owner, dry_run: String(isDry) }), isDry));
      commit.disabled = !isDry || sent.sql !== draft.sql || sent.owner !== draft.owner;
    } catch (error) {
      fill(outcome, element("pre", { className: "error" }, explain(error)));
    }
  }
  const placeholder = "CREATE TRIGGER name AS SELECT ...";
  const sql = element("textarea", { value: draft.sql, ariaLabel: "SQL", placeholder, spellcheck: false, oninput: edited });
  const owner = element("input", { value: draft.owner, oninput: edited });
  const check = element("button", { onclick: () => send(true) }, "Check");
  const commit = element("button", { className: "main", disabled: true, onclick: () => send(false) }, "Apply");
  const outcome = element("div", { role: "status" });
  /** @type {(all: Definition[]) => void} */
  function load(all) {
    const found = all.find((it) => it.name === name);
    if (!found) return fill(outcome, faint(`There is no definition called ${name}.`));
    [sql.value, owner.value] = [`${found.sql};\n`, found.owner];
    edited();
  }
  if (name) api.definitions().then(load, (error) => fill(outcome, explain(error)));
  return { root: element("div", {}, sql, element("div", { className: "bar" }, element("label", {}, "Owner ", owner), check, commit), outcome) };
}
