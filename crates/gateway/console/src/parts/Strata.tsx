// A set as a graph: what it reads on the left, and then one column for each stratum.

import type { Definition } from "../api/types";
import { number } from "../lib/format";
import { isSameName } from "../lib/text";
import { pageOf } from "./values";

const MOST_IN_A_COLUMN = 12;
const LONGEST_NAME = 20;
const [WIDTH, HEIGHT, COLUMN, ROW, TOP] = [160, 28, 210, 38, 22];

export function Strata({ definitions, marked }: { definitions: Definition[]; marked: string }) {
  const isMarked = (it: Definition) => isSameName(it.name, marked);
  const ordered = definitions
    .filter((it) => it.kind !== "function")
    .toSorted((a, b) => Number(isMarked(b)) - Number(isMarked(a)));
  const columns = [...Map.groupBy(ordered, (it) => it.stratum ?? 0)].sort(([a], [b]) => a - b);
  const boxes = columns.flatMap(([, column], across) =>
    column.slice(0, MOST_IN_A_COLUMN).map((it, down) => ({ it, x: 1 + across * COLUMN, y: TOP + down * ROW })),
  );
  const edges = boxes.flatMap((to) =>
    boxes.filter((from) => to.it.reads.some((read) => isSameName(read, from.it.name))).map((from) => ({ from, to })),
  );
  return (
    <div class="strata">
      <svg
        width={columns.length * COLUMN - (COLUMN - WIDTH) + 2}
        height={Math.max(TOP, ...boxes.map(({ y }) => y + HEIGHT + 1))}
      >
        {columns.map(([stratum, { length }], across) => (
          <text key={stratum} x={1 + across * COLUMN} y={12} class="muted">
            {stratum ? `stratum ${stratum}` : "streams and tables"}
            {length > MOST_IN_A_COLUMN && ` (${MOST_IN_A_COLUMN} of ${number(length)})`}
          </text>
        ))}
        {edges.map(({ from, to }) => {
          const [x, y, endY] = [from.x + WIDTH, from.y + HEIGHT / 2, to.y + HEIGHT / 2];
          return (
            <path
              key={`${from.it.name} ${to.it.name}`}
              d={`M${x} ${y} C${x + 30} ${y} ${to.x - 30} ${endY} ${to.x} ${endY} m-6 -4 l6 4 l-6 4`}
            />
          );
        })}
        {boxes.map(({ it, x, y }) => (
          <a key={it.name} href={pageOf(it.kind, it.name)} aria-label={`${it.kind} ${it.name}`}>
            <rect x={x} y={y} width={WIDTH} height={HEIGHT} rx={6} class={isMarked(it) ? "marked" : ""} />
            <text x={x + 10} y={y + 18}>
              {it.name.length > LONGEST_NAME ? `${it.name.slice(0, LONGEST_NAME - 1)}…` : it.name}
            </text>
          </a>
        ))}
      </svg>
    </div>
  );
}
