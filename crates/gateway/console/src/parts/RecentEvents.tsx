import { useQuery } from "@tanstack/preact-query";
import { RefreshCw } from "lucide-preact";
import { call, route } from "../api/client";
import type { Answer, Definition, Status } from "../api/types";
import { timeOfDay } from "../lib/format";
import { quoted } from "../lib/text";
import { Card, Time } from "../ui/basics";
import { Loaded } from "../ui/Loaded";
import { Table } from "../ui/Table";
import { Values } from "./values";

const ROWS = 10;
/** A query from a later time reads less of the log, so it looks so many seconds before the watermark, and then at all. */
const LOOKS_BACK = [60, 3600];

async function newest({ name, time_column }: Definition, signal: AbortSignal): Promise<Answer> {
  const ask = (since?: string) =>
    call<Answer>(route("query"), {
      method: "POST",
      body: `SELECT * FROM ${quoted(name)}`,
      parameters: { order: "newest", limit: ROWS, since },
      signal,
      seconds: 600,
    });
  const status = time_column ? await call<Status>(route("status"), { parameters: { limit: 0 }, signal }) : undefined;
  const watermark = Date.parse(status?.streams.find((it) => it.name === name)?.watermark ?? "");
  for (const seconds of Number.isNaN(watermark) ? [] : LOOKS_BACK) {
    const answer = await ask(new Date(watermark - 1000 * seconds).toISOString());
    if (answer.rows.length === ROWS) return answer;
  }
  return ask();
}

/** The last of a stream's events, or of a table's rows. Each look is a query, so it is renewed only on demand and after a change. */
export function RecentEvents({ of }: { of: Definition }) {
  const recent = useQuery({
    queryKey: ["polled", "recent", of.name],
    queryFn: ({ signal }) => newest(of, signal),
    refetchOnWindowFocus: false,
  });
  const actions = (
    <>
      {recent.data && <span class="muted">as of {timeOfDay(recent.dataUpdatedAt)} UTC</span>}
      <button aria-busy={recent.isFetching} onClick={() => void recent.refetch()}>
        <RefreshCw /> Refresh
      </button>
    </>
  );
  const time = of.time_column
    ? [{ title: "Time (UTC)", kind: "bare" as const, cell: (it: Answer["rows"][0]) => <Time of={it.time} /> }]
    : [];
  return (
    <Card title={of.kind === "table" ? "Some rows" : "Recent events"} actions={actions}>
      <Loaded query={recent}>
        {({ rows }) => (
          <Table
            rows={rows}
            rowKey={(it) => it.id}
            empty="There are none."
            columns={[...time, { title: "Values", kind: "main", cell: (it) => <Values of={it.row} /> }]}
          />
        )}
      </Loaded>
    </Card>
  );
}
