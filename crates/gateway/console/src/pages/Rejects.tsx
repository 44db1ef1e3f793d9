import { useCounts } from "../api/counts";
import type { Reject } from "../api/types";
import { useAddress } from "../lib/address";
import { counted } from "../lib/format";
import { listOf } from "../lib/text";
import { alertLink, NONE_SO_FAR, OlderPages, useNewest } from "../parts/alerts";
import { NameLink, Values } from "../parts/values";
import { Badge, Card, Heading } from "../ui/basics";
import { Filter } from "../ui/Filter";
import { Loaded, Stale } from "../ui/Loaded";
import { LiveTable, type TableColumn } from "../ui/Table";

const KINDS = ["stream", "table", "view", "trigger"] as const;
const MOST_CHARACTERS = 1000;

const COLUMNS: TableColumn<Reject>[] = [
  {
    title: "Reason",
    kind: "bare",
    cell: (it) => <Badge tone={it.reason === "withdrawn" ? "plain" : "warn"}>{it.reason}</Badge>,
  },
  {
    title: "Of",
    kind: "bare",
    cell: (it) => KINDS.map((kind) => it[kind] && <NameLink key={kind} kind={kind} name={it[kind]} />),
  },
  {
    title: "What happened",
    kind: "main",
    cell: ({ message, record, file, line, id }) => (
      <div class="stack tight">
        <span>
          {message}{" "}
          {file && (
            <span class="muted">
              ({file}:{line})
            </span>
          )}{" "}
          {id && <a href={alertLink({ id })}>Open the alert</a>}
        </span>
        {typeof record === "string" ? (
          <code>{record.slice(0, MOST_CHARACTERS)}</code>
        ) : (
          record && <Values of={record} />
        )}
      </div>
    ),
  },
];

export function Rejects() {
  const { parameters } = useAddress();
  const from = parameters.get("from");
  const filter = { rejects: true, trigger: listOf(parameters.get("trigger")), text: parameters.get("text") };
  const counts = useCounts(filter);
  const page = useNewest<Reject>({ ...filter, from }, counts);
  return (
    <>
      <Heading
        title="Rejects"
        lead="Records that could not be read, rows on which a rule has failed, and alerts that were withdrawn. The newest come first."
      />
      <div class="filters" role="search">
        <Filter name="text" label="Text" placeholder="A reason, or any value" />
        <Filter
          name="trigger"
          label="Stream or trigger"
          placeholder="All"
          suggestions={counts.data?.triggers.map((it) => it.name) ?? []}
        />
      </div>
      <Card
        title={counts.data ? `${counted(counts.data.total, "reject")}${counts.data.more ? " so far" : ""}` : "Rejects"}
      >
        <Stale query={counts} />
        <Loaded query={page} waiting="Searching">
          {(page) => (
            <>
              <LiveTable
                view={JSON.stringify([filter, from])}
                rows={page.alerts}
                rowKey={(it, nth) => it.cursor ?? nth}
                columns={COLUMNS}
                empty={page.more ? NONE_SO_FAR : "There are none."}
              />
              <OlderPages page={page} from={from} />
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}
