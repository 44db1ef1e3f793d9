import { Plus } from "lucide-preact";
import { useDefinitions, useStatus } from "../api/queries";
import type { Definition } from "../api/types";
import { link, useAddress } from "../lib/address";
import { number } from "../lib/format";
import { NameLink } from "../parts/values";
import { Card, Heading, Time } from "../ui/basics";
import { Filter } from "../ui/Filter";
import { Loaded, Stale } from "../ui/Loaded";
import { Pager, Table } from "../ui/Table";

const MOST_SHOWN = 100;

export function Streams() {
  const text = useAddress().parameters.get("text")?.trim().toLowerCase() ?? "";
  const [all, status] = [useDefinitions({ kind: ["stream", "table", "view", "function"] }), useStatus()];
  const streams = new Map(status.data?.streams.map((it) => [it.name, it]));
  const of = (it: Definition) => streams.get(it.name);
  const name = {
    title: "Name",
    kind: "main",
    cell: (it: Definition) => <NameLink kind={it.kind} name={it.name} />,
  } as const;
  const owner = { title: "Owner", cell: (it: Definition) => it.owner };
  const rest = ({ length }: Definition[]) => (
    <Pager links={[]}>
      {length > MOST_SHOWN && `The first ${MOST_SHOWN} of ${number(length)}. Search for the others.`}
    </Pager>
  );
  return (
    <>
      <Heading title="Streams" lead="Open one to see its columns and recent events, or to send some.">
        <a class="button primary" href={link("start")}>
          <Plus /> New stream
        </a>
      </Heading>
      <div class="filters" role="search">
        <Filter name="text" label="Search" placeholder="A name" />
      </div>
      <Loaded query={all}>
        {({ definitions }) => {
          const matches = definitions.filter((it) => it.name.toLowerCase().includes(text));
          const { stream = [], other = [] } = Object.groupBy(matches, (it) =>
            it.kind === "stream" ? "stream" : "other",
          );
          return (
            <>
              <Card>
                <Stale query={status} />
                <Table
                  rows={stream.slice(0, MOST_SHOWN)}
                  rowKey={(it) => it.name}
                  empty="There are no such streams."
                  columns={[
                    name,
                    owner,
                    { title: "Events", kind: "number", cell: (it) => number(of(it)?.events) },
                    { title: "Late", kind: "number", cell: (it) => number(of(it)?.late) },
                    {
                      title: "Rejects",
                      kind: "number",
                      cell: (it) => <a href={link("rejects", { trigger: it.name })}>{number(of(it)?.rejects)}</a>,
                    },
                    { title: "Watermark (UTC)", cell: (it) => <Time of={of(it)?.watermark} /> },
                  ]}
                />
                {rest(stream)}
              </Card>
              <Card title="Tables, views and functions">
                <Table
                  rows={other.slice(0, MOST_SHOWN)}
                  rowKey={(it) => it.name}
                  empty="There are none."
                  columns={[name, { title: "Kind", cell: (it) => it.kind }, owner]}
                />
                {rest(other)}
              </Card>
            </>
          );
        }}
      </Loaded>
    </>
  );
}
