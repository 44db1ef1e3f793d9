// Sinks and sources, and one sink with the alerts that its receiver has refused.

import { RotateCw, Send } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { call, route } from "../api/client";
import { useAction, usePolled, useStatus } from "../api/queries";
import { useSession } from "../api/session";
import type { Refused, Schemas } from "../api/types";
import { linkWith, useAddress } from "../lib/address";
import { number } from "../lib/format";
import { isSameName } from "../lib/text";
import { alertLink } from "../parts/alerts";
import { DefinitionPage } from "../parts/definition";
import { resend, Retry } from "../parts/Retry";
import { NameLink, Values } from "../parts/values";
import { Badge, Card, Facts, Failed, Heading, Notice, Time, type Tone } from "../ui/basics";
import { Loaded } from "../ui/Loaded";
import { Pager, Table, type TableColumn } from "../ui/Table";

type Connector = Schemas["Connector"];

const PAGE_ROWS = 50;
const STATES: Record<string, Tone> = { running: "good", failing: "bad", waiting: "warn" };

const State = ({ of }: { of: Connector }) => <Badge tone={STATES[of.state]}>{of.state}</Badge>;

const common = (kind: string, counted: string): TableColumn<Connector>[] => [
  {
    title: "Name",
    kind: "main",
    cell: (it) => (
      <>
        <NameLink kind={kind} name={it.name} /> {it.error && <p class="muted">{it.error}</p>}
      </>
    ),
  },
  { title: "Type", cell: (it) => it.type },
  { title: "State", cell: (it) => <State of={it} /> },
  { title: counted, kind: "number", cell: (it) => number(it.count) },
];

const SINKS: TableColumn<Connector>[] = [
  ...common("sink", "Delivered"),
  { title: "Waiting", kind: "number", cell: (it) => number(it.state === "waiting" ? null : it.waiting) },
  { title: "Silenced", kind: "number", cell: (it) => number(it.silenced) },
  {
    title: "Set aside",
    kind: "number",
    cell: (it) => (it.refused ? <Badge tone="bad">{number(it.refused)}</Badge> : "0"),
  },
];

export function Connectors() {
  return (
    <>
      <Heading title="Sinks and sources" />
      <Loaded query={useStatus()}>
        {({ sinks, sources }) => (
          <>
            <Card title="Sinks">
              <Table
                rows={sinks}
                rowKey={(it) => it.name}
                columns={SINKS}
                empty="There are none. CREATE SINK sends alerts to a chat, a pager, a webhook or a broker."
              />
            </Card>
            <Card title="Sources">
              <Table
                rows={sources}
                rowKey={(it) => it.name}
                columns={common("stream", "Read")}
                empty="There are none. A stream with the option source reads a broker or syslog."
              />
            </Card>
          </>
        )}
      </Loaded>
    </>
  );
}

function SetAside({ sink, count }: { sink: string; count?: number }) {
  const from = useAddress().parameters.get("from");
  // An answer may be large, so the status tells when to ask again.
  const list = usePolled<{ refused: Refused[] }>(route("sinks", sink, "refused"), { after: from }, { every: 0 });
  const { refetch } = list;
  useEffect(() => void refetch({ cancelRefetch: false }), [count, refetch]);
  const all = list.data?.refused ?? [];
  const rows = all.slice(0, PAGE_ROWS);
  const discard = useAction((id: string) => call(route("sinks", sink, "refused", id), { method: "DELETE" }));
  const retryAll = useAction(async () => {
    for (const { id } of rows) await resend(sink, id);
  });
  const actions = rows.length > 1 && (
    <button aria-busy={retryAll.isPending} onClick={() => retryAll.isPending || retryAll.mutate()}>
      <RotateCw /> Retry these {rows.length}
    </button>
  );
  const describe = ({ alert, explanation }: Refused) => (
    <div class="stack tight">
      {alert && (
        <span>
          <a href={alertLink(alert)}>{alert.trigger}</a> <Values of={alert.row ?? {}} />
        </span>
      )}
      <span class="muted">{explanation}</span>
    </div>
  );
  const buttons = ({ id }: Refused) => (
    <span class="row">
      <Retry sink={sink} id={id} />
      <button onClick={() => confirm("This sink will then never get the alert. Discard it?") && discard.mutate(id)}>
        Discard
      </button>
    </span>
  );
  return (
    <Card title="Set aside" actions={actions}>
      <Failed error={retryAll.error ?? discard.error} />
      <Loaded query={list}>
        {() => (
          <Table
            rows={rows}
            rowKey={(it) => it.id}
            empty="No alert is set aside. One would be if the receiver refused it."
            columns={[
              { title: "Refused at (UTC)", kind: "bare", cell: (it) => <Time of={it.refused_at} /> },
              { title: "Alert", kind: "main", cell: describe },
              { title: "Actions", kind: "bare", cell: buttons },
            ]}
          />
        )}
      </Loaded>
      <Pager
        links={[
          ["Oldest", from && linkWith({ from: null })],
          ["Later", all.length > PAGE_ROWS && linkWith({ from: rows.at(-1)?.cursor })],
        ]}
      />
    </Card>
  );
}

export function SinkPage({ name }: { name: string }) {
  const [status, { may }] = [useStatus(), useSession()];
  const sink = status.data?.sinks.find((it) => isSameName(it.name, name));
  const test = useAction(() => call(route("sinks", name, "test"), { method: "POST", seconds: 45 }));
  const actions = () => (
    <button aria-busy={test.isPending} onClick={() => test.isPending || test.mutate()}>
      <Send /> Send a test alert
    </button>
  );
  return (
    <DefinitionPage name={name} kinds={["sink"]} badges={sink && <State of={sink} />} actions={actions}>
      {(it, sql) => (
        <>
          <Failed error={test.error} />
          {test.isSuccess && <Notice tone="good">The receiver has taken the test alert.</Notice>}
          {sink?.error && <Notice tone="bad">{sink.error}</Notice>}
          <div class="columns">
            {sql}
            <Card title="Now">
              <Loaded query={status}>
                {() => sink && <Facts of={SINKS.slice(3).map(({ title, cell }) => [title, cell(sink)])} />}
              </Loaded>
            </Card>
          </div>
          {may("subscribe") && <SetAside sink={it.name} count={sink?.refused} />}
        </>
      )}
    </DefinitionPage>
  );
}
