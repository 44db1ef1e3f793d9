import { useCounts } from "../api/counts";
import type { Alert } from "../api/types";
import { go, link, linkWith, useAddress } from "../lib/address";
import { counted, number } from "../lib/format";
import { listOf } from "../lib/text";
import { AlertChart, AlertTable, NONE_SO_FAR, OlderPages, useNewest } from "../parts/alerts";
import { Badge, Card, type Choices, Heading, Select } from "../ui/basics";
import { Filter, FIRST_PAGE } from "../ui/Filter";
import { Loaded } from "../ui/Loaded";

const RANGES: Choices = [
  ["", "Any time"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
  ["1d", "Last 24 hours"],
  ["7d", "Last 7 days"],
];
const BETWEEN = "between";
const MOST_SHARES = 8;

const HOUR_MS = 3_600_000;

/** "The last hour" takes a clock that is a little ahead, but no time that is far off. This changes once an hour. */
const soon = (): string => new Date((Math.floor(Date.now() / HOUR_MS) + 2) * HOUR_MS).toISOString();

/** A value may hold a comma. A severity is shown without its name, and so needs none. */
function labelsIn(text: string): string[] {
  const labels = text.split(/\s*,\s*(?=[^,=]+=)/).filter(Boolean);
  return labels.map((it) => (it.includes("=") ? it : `severity=${it}`));
}

function Range() {
  const { parameters } = useAddress();
  const since = parameters.get("since") ?? "";
  const isCustom = parameters.has("until") || parameters.has(BETWEEN) || RANGES.every(([value]) => value !== since);
  const choose = (value: string) =>
    go(
      linkWith({
        ...FIRST_PAGE,
        ...(value === BETWEEN ? { [BETWEEN]: 1 } : { since: value, until: null, [BETWEEN]: null }),
      }),
    );
  return (
    <>
      <Select
        label="Time"
        choices={[...RANGES, [BETWEEN, "Between…"]]}
        value={isCustom ? BETWEEN : since}
        onChange={choose}
      />
      {isCustom && <Filter name="since" label="From (UTC)" placeholder="2026-03-01 08:00" />}
      {isCustom && <Filter name="until" label="Until (UTC)" placeholder="now" />}
    </>
  );
}

export function Alerts() {
  const { parameters } = useAddress();
  const [get, from] = [(name: string) => parameters.get(name)?.trim(), parameters.get("from")];
  const filter = {
    since: get("since"),
    until: get("until"),
    text: get("text"),
    trigger: listOf(parameters.get("trigger")),
    label: labelsIn(get("label") ?? ""),
  };
  const inAddress = { ...filter, trigger: get("trigger"), label: get("label") };
  const isRecent = RANGES.some(([since]) => since && since === filter.since);
  const asked = { ...filter, until: filter.until || (isRecent ? soon() : undefined) };
  const counts = useCounts(asked);
  const page = useNewest<Alert>({ ...asked, from }, counts);
  const isFiltered = Object.values(inAddress).some(Boolean);
  const labels = page.data?.alerts.flatMap((it) => Object.entries(it.labels ?? {}).map((label) => label.join("=")));
  const text = get("text") ?? "";
  return (
    <>
      <Heading
        title="Alerts"
        badges={
          !from &&
          !filter.until &&
          !counts.error && (
            <span class="if-in-contact">
              <Badge tone="good">live</Badge>
            </span>
          )
        }
      >
        {/^[0-9a-f]{8,32}$/i.test(text) && (
          <a class="button" href={link(["alerts", text])}>
            Open the alert with this id
          </a>
        )}
        {isFiltered && (
          <a class="button" href={link("alerts")}>
            Clear the filters
          </a>
        )}
      </Heading>
      <div class="filters" role="search">
        <Filter name="text" label="Text" placeholder="Any value" />
        <Filter
          name="trigger"
          label="Trigger"
          placeholder="All"
          suggestions={counts.data?.triggers.map((it) => it.name) ?? []}
        />
        <Filter name="label" label="Label" placeholder="name=value" suggestions={[...new Set(labels)]} />
        <Range />
      </div>
      <Card
        title={counts.data ? `${counted(counts.data.total, "alert")}${counts.data.more ? " so far" : ""}` : "Over time"}
      >
        <Loaded query={counts} waiting="Counting">
          {(counts) => (
            <>
              <AlertChart counts={counts} filter={inAddress} />
              <div class="row tight">
                {counts.triggers.length > 1 &&
                  counts.triggers.slice(0, MOST_SHARES).map(({ name, count }) => (
                    <a class="chip" key={name} href={linkWith({ ...FIRST_PAGE, trigger: name })}>
                      {name} <strong>{number(count)}</strong>
                    </a>
                  ))}
              </div>
            </>
          )}
        </Loaded>
      </Card>
      {(counts.data ?? !page.error) && (
        <Card title={from ? "Older" : "Newest"}>
          <Loaded query={page} waiting="Searching">
            {(page) => (
              <>
                <AlertTable
                  alerts={page.alerts}
                  view={JSON.stringify([filter, from])}
                  empty={page.more ? NONE_SO_FAR : isFiltered ? "No alert matches." : "No trigger has fired yet."}
                />
                <OlderPages page={page} from={from} />
              </>
            )}
          </Loaded>
        </Card>
      )}
    </>
  );
}
