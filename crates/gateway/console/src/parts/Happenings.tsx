// Members that have gone down or restarted, and shards that have moved.

import type { Status } from "../api/types";
import { Sentence, Time } from "../ui/basics";
import { Table } from "../ui/Table";

const CHANGES: Record<string, string> = { down: "went down", back: "is back", restarted: "restarted" };

/** The newest first. */
export function Happenings({ status, most }: { status: Status; most?: number }) {
  const changes = status.member_changes.map(({ time, member, change }) => ({
    time,
    what: `${member} ${CHANGES[change] ?? change}`,
    reason: "",
  }));
  const all = [...changes, ...status.moves].sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  return (
    <Table
      rows={all.slice(0, most)}
      rowKey={(it) => it.time + it.what}
      empty="No member has restarted, and no shard has moved."
      columns={[
        { title: "Time (UTC)", kind: "bare", cell: (it) => <Time of={it.time} /> },
        {
          title: "What happened",
          kind: "main",
          cell: (it) => (
            <>
              <Sentence text={it.what} /> <span class="muted">{it.reason}</span>
            </>
          ),
        },
      ]}
    />
  );
}
