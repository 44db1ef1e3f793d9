// One alert: its values, the events behind it, its rule and its delivery.

import { BellOff } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { route, valueText } from "../api/client";
import { useComputed, useDefinitions, usePolled } from "../api/queries";
import { useSession } from "../api/session";
import type { AlertReport, Explanation as Answer, Schemas } from "../api/types";
import { amend, link, useAddress } from "../lib/address";
import { Explanation } from "../parts/Explanation";
import { Retry } from "../parts/Retry";
import { SilenceDialog } from "../parts/SilenceDialog";
import { Marks, NameLink } from "../parts/values";
import { Badge, Card, Empty, Facts, Heading, Notice, Time, type Tone } from "../ui/basics";
import { Loaded } from "../ui/Loaded";
import { Sql } from "../ui/sql";

const DELIVERIES: Record<Schemas["DeliveryState"], [Tone, string, string?]> = {
  waiting: ["warn", "waiting"],
  delivered: ["good", "delivered"],
  silenced: ["plain", "silenced"],
  refused: ["bad", "set aside"],
  discarded: ["plain", "discarded", "Its receiver had refused it."],
  needless: ["plain", "not needed", "It would have changed nothing about its incident."],
  unknown: [
    "plain",
    "not known",
    "It is from before this sink chose such alerts, or older than what the sink remembers.",
  ],
};

export function AlertPage({ name: id }: { name: string }) {
  const cursor = useAddress().parameters.get("cursor");
  const report = usePolled<AlertReport>(route("alerts", id), { cursor }, { every: 3, keepsPrevious: true });
  const found = report.data?.alert.cursor;
  // With the cursor, asking again takes no search.
  useEffect(() => {
    if (found && found !== cursor) amend({ cursor: found });
  }, [found, cursor]);
  return (
    <>
      {!report.data && <Heading title="Alert" />}
      <Loaded query={report} waiting="Searching">
        {(report) => <Report report={report} />}
      </Loaded>
    </>
  );
}

function Report({ report: { alert, owner, withdrawn, deliveries } }: { report: AlertReport }) {
  const session = useSession();
  const mayAsk = session.may("apply");
  const [isSilencing, setSilencing] = useState(false);
  const [silence, setSilence] = useState<Schemas["Silence"]>();
  const why = useComputed<Answer>(
    route("triggers", alert.trigger, "why"),
    mayAsk ? { parameters: { id: alert.id } } : undefined,
  );
  const live = useDefinitions({ name: alert.trigger, kind: "trigger" }, { enabled: mayAsk }).data;
  const [liveSql, ownSql] = [live?.definitions[0]?.sql, why.data?.sql];
  const sql = ownSql ?? liveSql;
  const value = (it: unknown) =>
    it === null ? (
      <span class="null">NULL</span>
    ) : (
      <a class="plain" title="Alerts with this value" href={link("alerts", { text: valueText(it).slice(0, 100) })}>
        {valueText(it)}
      </a>
    );
  return (
    <>
      {isSilencing && (
        <SilenceDialog
          alert={alert}
          owner={owner}
          onClose={() => setSilencing(false)}
          onAdded={(it) => (setSilencing(false), setSilence(it))}
        />
      )}
      <Heading
        title={alert.trigger}
        badges={<Marks of={alert} isWithdrawn={withdrawn} />}
        lead={
          <>
            {alert.time && (
              <>
                Event time <Time of={alert.time} /> UTC ·{" "}
              </>
            )}
            <code>{alert.id}</code>
          </>
        }
      >
        <a class="button" href={link("alerts", { trigger: alert.trigger })}>
          Its other alerts
        </a>
        {mayAsk && (
          <button onClick={() => setSilencing(true)}>
            <BellOff /> Silence
          </button>
        )}
      </Heading>
      {silence && (
        <Notice tone="good">
          Such alerts reach no sink until <Time of={silence.until} /> UTC.{" "}
          <a href={link("silences")}>See the silences</a>
        </Notice>
      )}
      {withdrawn && (
        <Notice tone="warn">
          This alert has been withdrawn: an event that came late shows that it does not hold.{" "}
          {mayAsk && alert.time && (
            <a href={link("why", { trigger: alert.trigger, at: alert.time })}>
              See the events of that time, with the late ones
            </a>
          )}
        </Notice>
      )}
      {alert.late && (
        <Notice tone="info">This alert was given late, because one of its events came behind the watermark.</Notice>
      )}
      <div class="columns">
        <div class="stack">
          <Card title="Values">
            <Facts of={Object.entries(alert.row).map(([name, it]) => [name, value(it)])} />
          </Card>
          <Card title="Why it fired">
            {mayAsk ? (
              <Loaded query={why} waiting="Following it back to its events">
                {(answer) => <Explanation answer={answer} firedAt={alert.time} />}
              </Loaded>
            ) : (
              <Empty>Its events and its rule are for a token that also has the right apply.</Empty>
            )}
          </Card>
        </div>
        <div class="stack">
          {sql && (
            <Card
              title={ownSql ? "Its rule" : "The live rule"}
              actions={<NameLink kind="trigger" name={alert.trigger} />}
            >
              {live && ownSql && ownSql !== liveSql && (
                <Notice tone="info">
                  The rule has since been {liveSql ? "changed" : "dropped"}. This is the version that fired.
                </Notice>
              )}
              <Sql text={sql} />
            </Card>
          )}
          <Card title="Delivery">
            {deliveries.map(({ sink, state, explanation }) => {
              const [tone, word, meaning] = DELIVERIES[state];
              return (
                <div key={sink} class="stack tight">
                  <div class="row">
                    <NameLink kind="sink" name={sink} /> <Badge tone={tone}>{word}</Badge>
                    {state === "refused" && mayAsk && <Retry sink={sink} id={alert.id} />}
                  </div>
                  {(explanation ?? meaning) && <p class="muted">{explanation ?? meaning}</p>}
                </div>
              );
            })}
            {!deliveries.length && (
              <p class="muted">
                {session.owner
                  ? "None of your team's sinks takes it. Those of others are not shown."
                  : "No sink takes it. Subscribers get it all the same."}
              </p>
            )}
          </Card>
        </div>
      </div>
    </>
  );
}
