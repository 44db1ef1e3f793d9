// A table that keeps its rows' elements while their values change. On a phone each row becomes a block.

import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { useNow } from "../lib/store";
import { Empty } from "./basics";

export interface TableColumn<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** `main` takes the room that is left. `bare` and `main` need no title on a phone. */
  kind?: "number" | "main" | "bare";
}

interface Props<T> {
  columns: TableColumn<T>[];
  rows: readonly T[];
  rowKey: (row: T, nth: number) => string | number;
  empty: ComponentChildren;
}

export function Table<T>({ columns, rows, rowKey, empty }: Props<T>) {
  if (!rows.length) return <Empty>{empty}</Empty>;
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} class={kind} scope="col">
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, nth) => (
            <tr key={rowKey(row, nth)}>
              {columns.map(({ title, kind, cell }) => (
                <td key={title} class={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Whether someone points at it, has the focus or a selection in it, or has scrolled into it. */
function isInUse(element: HTMLElement): boolean {
  const selection = getSelection();
  const hasSelection = selection?.isCollapsed === false && selection.containsNode(element, true);
  const isPointedAt = matchMedia("(hover: hover)").matches && element.matches(":hover");
  return isPointedAt || hasSelection || element.matches(":focus-within") || element.getBoundingClientRect().top < 0;
}

/**
 * For rows that come, go and change places by themselves. While it is in use they stay where they are, so that nothing
 * moves under a click. `view` names the filter and the page: other rows that someone has asked for are shown at once.
 */
export function LiveTable<T>({ view, ...table }: Props<T> & { view: string }) {
  useNow();
  const box = useRef<HTMLDivElement>(null);
  const shown = useRef({ view, rows: table.rows });
  const [, draw] = useState({});
  const isHeld = shown.current.view === view && shown.current.rows.length > 0 && box.current && isInUse(box.current);
  const latest = new Map(table.rows.map((row, nth) => [table.rowKey(row, nth), row]));
  const rows = isHeld ? shown.current.rows.map((row, nth) => latest.get(table.rowKey(row, nth)) ?? row) : table.rows;
  shown.current = { view, rows };
  function catchUp() {
    shown.current = { view, rows: table.rows };
    draw({});
  }
  const isBehind = rows.length !== table.rows.length || rows.some((row, nth) => row !== table.rows[nth]);
  return (
    <div class="live">
      {isBehind && (
        <button class="catch-up" onClick={catchUp}>
          Show the latest
        </button>
      )}
      <div ref={box}>
        <Table {...table} rows={rows} />
      </div>
    </div>
  );
}

/** Links to the neighbouring pages, where there are any. */
export function Pager({
  links,
  children,
}: {
  links: [text: string, target: string | false | null | undefined][];
  children?: ComponentChildren;
}) {
  if (!children && links.every(([, target]) => !target)) return null;
  return (
    <div class="pager">
      <span class="muted">{children}</span>
      {links.map(
        ([text, target]) =>
          target && (
            <a class="button" key={text} href={target}>
              {text}
            </a>
          ),
      )}
    </div>
  );
}
