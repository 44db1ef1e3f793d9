// One trigger, view or function.

import { Pause, Play } from "lucide-preact";
import { route } from "../api/client";
import { useCounts } from "../api/counts";
import { useDefinitions, usePolled } from "../api/queries";
import { useSession } from "../api/session";
import type { Definition, Status, Trigger } from "../api/types";
import { link } from "../lib/address";
import { bytes, number, percent } from "../lib/format";
import { quoted } from "../lib/text";
import { AlertChart, LatestAlerts } from "../parts/alerts";
import { Columns, DefinitionPage } from "../parts/definition";
import type { Change } from "../parts/Review";
import { Strata } from "../parts/Strata";
import { State, TRIGGER_COLUMNS, waitsFor } from "../parts/triggers";
import { NameLink } from "../parts/values";
import { Card, Facts, Time } from "../ui/basics";
import { Loaded } from "../ui/Loaded";

const MOST_IN_SET = 500;

function Pausing({
  of: { name, owner },
  isPaused,
  review,
}: {
  of: Definition;
  isPaused: boolean;
  review: (change: Change) => void;
}) {
  const alter = (title: string, words: string) => () =>
    review({ title: `${title} ${name}`, owner, what: { sql: `ALTER TRIGGER ${quoted(name)} ${words}` } });
  return isPaused ? (
    <button onClick={alter("Resume", "RESUME")}>
      <Play /> Resume
    </button>
  ) : (
    <button onClick={alter("Pause", "PAUSE")}>
      <Pause /> Pause
    </button>
  );
}

const Figures = ({ of, definition, status }: { of: Trigger; definition: Definition; status: Status }) => (
  <Facts
    of={[
      ["Alerts", TRIGGER_COLUMNS.alerts.cell(of)],
      ["Rejects", TRIGGER_COLUMNS.rejects.cell(of)],
      ["Keys", number(of.state_keys)],
      ["Rows", number(of.state_rows)],
      ["Memory", bytes(of.state_bytes)],
      ["CPU", percent(of.busy)],
      [
        "Runs on",
        [...new Set(status.shards.filter((it) => it.triggers.length).flatMap((it) => it.nodes))].join(", ") || null,
      ],
      [
        "Sinks",
        definition.sink?.split(", ").map((name) => (
          <>
            <NameLink kind="sink" name={name} />{" "}
          </>
        )),
      ],
      ["Waits for", waitsFor(of)],
      ["Resumes at", of.resumes_at && <Time of={of.resumes_at} />],
      [
        "Lacks older events",
        of.lacks_history &&
          (of.complete_at ? (
            <>
              until <Time of={of.complete_at} />
            </>
          ) : (
            "for good"
          )),
      ],
    ]}
  />
);

function ItsAlerts({ name }: { name: string }) {
  const filter = { trigger: name };
  const counts = useCounts(filter);
  return (
    <Card title="Alerts" actions={<a href={link("why", filter)}>Why no alert for a key?</a>}>
      <Loaded query={counts}>{(counts) => <AlertChart counts={counts} filter={filter} />}</Loaded>
      <LatestAlerts filter={filter} counts={counts} empty="It has not fired." />
    </Card>
  );
}

export function RulePage({ name }: { name: string }) {
  const status = usePolled<Status>(route("status"), { trigger: name }, { every: 3 });
  const set = useDefinitions({ set: name, limit: MOST_IN_SET }, { every: 0 });
  const [trigger, maySubscribe] = [status.data?.triggers[0], useSession().may("subscribe")];
  return (
    <DefinitionPage
      name={name}
      kinds={["trigger", "view", "function"]}
      badges={trigger && <State of={trigger} />}
      actions={(it, review) => trigger && <Pausing of={it} isPaused={trigger.state === "paused"} review={review} />}
    >
      {(it, sql) => (
        <>
          <div class="columns">
            {sql}
            <div class="stack">
              {it.kind === "trigger" && (
                <Card title="Now">
                  <Loaded query={status}>
                    {(status) => trigger && <Figures of={trigger} definition={it} status={status} />}
                  </Loaded>
                </Card>
              )}
              {it.columns && (
                <Card title="Columns">
                  <Columns of={it} />
                </Card>
              )}
            </div>
          </div>
          {it.kind === "trigger" && maySubscribe && <ItsAlerts name={it.name} />}
          {it.kind !== "function" && (
            <Card title="Its set: what runs together with it">
              <Loaded query={set}>{({ definitions }) => <Strata definitions={definitions} marked={it.name} />}</Loaded>
            </Card>
          )}
        </>
      )}
    </DefinitionPage>
  );
}
