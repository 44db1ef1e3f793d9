// How the system is doing, and what needs attention.

import { route } from "../api/client";
import { usePolled, useStatus } from "../api/queries";
import { useSession } from "../api/session";
import type { Schemas, Status } from "../api/types";
import { amend, link, useAddress } from "../lib/address";
import { about, counted, duration } from "../lib/format";
import { Happenings } from "../parts/Happenings";
import { TRIGGER_COLUMNS } from "../parts/triggers";
import { Card, type Choices, Empty, Heading, Notice, Select, Sentence } from "../ui/basics";
import { Chart } from "../ui/Chart";
import { Loaded, useIsStale } from "../ui/Loaded";
import { LiveTable } from "../ui/Table";

const RANGES: Choices = [
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
];

const RATES = [
  { title: "Events a second", of: "events_a_second", colour: "info", spell: about },
  { title: "Alerts a second", of: "alerts_a_second", colour: "accent", spell: about },
  { title: "Delay of alerts", of: "behind_seconds", colour: "warn", spell: duration },
] as const;

/** As when history is loaded. On a linear scale it would flatten all the rest. */
function hasSpike(values: (number | null | undefined)[]): boolean {
  const sorted = values.map((it) => it ?? 0).sort((a, b) => a - b);
  return (sorted.at(-1) ?? 0) > 200 * Math.max(1, sorted[(sorted.length - 1) >> 1] ?? 0);
}

function Rates({ since }: { since: string }) {
  const rates = usePolled<Schemas["Rates"]>(route("rates"), { since }, { every: 5, keepsPrevious: true });
  const isStale = useIsStale(rates);
  return (
    <Loaded query={rates}>
      {({ samples }) => (
        <div class="tiles">
          {RATES.map(({ title, of, colour, spell }) => (
            <Card
              key={of}
              title={title}
              actions={<strong class="figure">{spell(isStale ? null : samples.at(-1)?.[of])}</strong>}
            >
              {samples.length < 2 ? (
                <Empty>The dispatcher takes a sample every 5 seconds.</Empty>
              ) : (
                <Chart
                  description={`${title} over time`}
                  times={samples.map((it) => Date.parse(it.time) / 1000)}
                  series={[{ label: title, colour, values: samples.map((it) => it[of] ?? null) }]}
                  spell={spell}
                  isLogarithmic={hasSpike(samples.map((it) => it[of]))}
                />
              )}
            </Card>
          ))}
        </div>
      )}
    </Loaded>
  );
}

/** Where the console can do what a problem's command would. */
function shortcut(problem: string): [text: string, target: string] | undefined {
  const sink = /^the (?:receiver of|sink) `([^`]+)`/.exec(problem)?.[1];
  if (sink) return [`Open ${sink}`, link(["sinks", sink])];
  const trigger = /^`([^`]+)`/.exec(problem)?.[1];
  if (trigger) return [`Open ${trigger}`, link(["triggers", trigger])];
  return problem.includes("tail --rejects") ? ["See the rejects", link("rejects")] : undefined;
}

function Problems({ status: { problems, bottlenecks } }: { status: Status }) {
  if (problems.length + bottlenecks.length === 0) return null;
  return (
    <Card title="Needs attention">
      {[...problems, ...bottlenecks].map((text, nth) => {
        // The remedy is a problem's last clause.
        const [, what = text, remedy] = /^(.*); (.*)$/s.exec(text) ?? [];
        const [label, target] = shortcut(text) ?? [];
        return (
          <Notice key={nth} tone={nth < problems.length ? "warn" : "info"}>
            <p>
              <Sentence text={what} />
            </p>
            {remedy && (
              <p>
                <strong>What to do:</strong> <Sentence text={remedy} />. {target && <a href={target}>{label}</a>}
              </p>
            )}
          </Notice>
        );
      })}
    </Card>
  );
}

export function Overview() {
  const [status, { may }] = [useStatus(), useSession()];
  const since = useAddress().parameters.get("since") ?? "15m";
  const { name, state, memory, busy } = TRIGGER_COLUMNS;
  const summary = ({ members, streams, trigger_count }: Status) =>
    `${members.filter((it) => it.state !== "down").length} of ${counted(members.length, "member")} up, ${counted(streams.length, "stream")}, ${counted(trigger_count, "trigger")}`;
  return (
    <>
      <Heading title="Overview" lead={status.data && summary(status.data)}>
        <Select label="Charts" choices={RANGES} value={since} onChange={(since) => amend({ since })} />
      </Heading>
      <Loaded query={status}>
        {(status) => (
          <>
            {status.trigger_count === 0 && status.majority && (
              <Card title="Nothing is being watched yet">
                <p>Paste a few events, pick a rule, and see it fire. That takes about a minute.</p>
                <div>
                  <a class="button primary" href={link(may("send", "subscribe") ? "start" : "editor")}>
                    Make a first alert
                  </a>
                </div>
              </Card>
            )}
            <Problems status={status} />
            <Rates since={since} />
            <div class="columns even">
              <Card title="The triggers that cost most" actions={<a href={link("triggers", { order: "busy" })}>All</a>}>
                <LiveTable
                  view=""
                  rows={status.triggers}
                  rowKey={(it) => it.name}
                  columns={[name, state, memory, busy]}
                  empty="There are no triggers."
                />
              </Card>
              <Card title="Restarts and moves" actions={<a href={link("members")}>All</a>}>
                <Happenings status={status} most={6} />
              </Card>
            </div>
          </>
        )}
      </Loaded>
    </>
  );
}
