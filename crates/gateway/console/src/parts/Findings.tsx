// The rows of a query, or of a back-test against the live versions.

import { useMemo, useState } from "preact/hooks";
import type { Alert, Answer } from "../api/types";
import { counted, number } from "../lib/format";
import { Badge, Message, Notice, Time } from "../ui/basics";
import { Chart, intoBars } from "../ui/Chart";
import { Table, type TableColumn } from "../ui/Table";
import { Values } from "./values";

const ROWS_AT_ONCE = 50;

const KINDS = [
  { change: "gained", label: "Gained", colour: "info", tone: "info" },
  { change: "lost", label: "Lost", colour: "bad", tone: "bad" },
  { change: "kept", label: "Kept", colour: "faint", tone: "plain" },
] as const;
const PLAIN = [{ change: undefined, label: "Rows", colour: "accent", tone: "plain" }] as const;

const COLUMNS: TableColumn<Alert>[] = [
  {
    title: "Change",
    kind: "bare",
    cell: (it) => <Badge tone={KINDS.find((kind) => kind.change === it.change)?.tone}>{it.change}</Badge>,
  },
  { title: "Trigger", kind: "bare", cell: (it) => it.trigger },
  { title: "Time (UTC)", kind: "bare", cell: (it) => <Time of={it.time} /> },
  { title: "Values", kind: "main", cell: (it) => <Values of={it.row} /> },
];

export function Findings({ answer, isQuery }: { answer: Answer; isQuery: boolean }) {
  const { groups, bars } = useMemo(() => {
    const groups = (isQuery ? PLAIN : KINDS).map((kind) => ({
      ...kind,
      rows: answer.rows.filter((it) => it.change === kind.change),
    }));
    const times = groups.map(({ rows }) =>
      rows.flatMap((it): [number, number][] => (it.time ? [[Date.parse(it.time) / 1000, 1]] : [])),
    );
    return { groups, bars: times.some((it) => it.length) ? intoBars(times) : undefined };
  }, [answer, isQuery]);
  const [picked, pick] = useState<string>();
  const [most, setMost] = useState(ROWS_AT_ONCE);
  const shown = groups.find((it) => (picked ? it.label === picked : it.rows.length)) ?? groups[0];
  const rows = shown?.rows ?? [];
  return (
    <>
      {answer.more && (
        <Notice tone="warn">
          It stopped after {counted(answer.rows.length, "row")}, so the counts are incomplete. Ask about a shorter time.
        </Notice>
      )}
      {answer.notes.map((it) => (
        <Message key={it} tone={answer.short_history ? "warn" : "info"} text={it} />
      ))}
      {answer.rejects > 0 && (
        <Message
          tone="warn"
          text={[`It has failed on ${counted(answer.rejects, "row")}:`, ...answer.reject_messages].join("\n")}
        />
      )}
      <div class="row">
        {groups.map(({ label, colour, rows }) => (
          <button key={label} class="tab" aria-pressed={label === shown?.label} onClick={() => pick(label)}>
            <span class="swatch" style={{ background: `var(--${colour})` }} /> {label}{" "}
            <strong>{number(rows.length)}</strong>
          </button>
        ))}
      </div>
      {bars && (
        <Chart
          key={isQuery}
          description="The rows over time"
          times={bars.times}
          step={bars.step}
          series={groups.map(({ label, colour }, nth) => ({ label, colour, values: bars.values[nth] ?? [] }))}
        />
      )}
      <Table
        rows={rows.slice(0, most)}
        rowKey={(_, nth) => nth}
        columns={isQuery ? COLUMNS.slice(2) : COLUMNS}
        empty="There are none."
      />
      {rows.length > most && (
        <div class="pager">
          <button onClick={() => setMost(most + 4 * ROWS_AT_ONCE)}>Show more</button>
        </div>
      )}
    </>
  );
}
