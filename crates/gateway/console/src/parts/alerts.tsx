// A filter's alerts or rejects: a page of them, and their chart.

import { useEffect, useRef } from "preact/hooks";
import { route } from "../api/client";
import type { Counts } from "../api/counts";
import { type Query, usePolled } from "../api/queries";
import type { Alert, Page } from "../api/types";
import { useWithdrawn } from "../api/withdrawn";
import { go, link, linkWith, type Parameters } from "../lib/address";
import { counted, duration } from "../lib/format";
import { Empty, Notice, Time } from "../ui/basics";
import { Chart, intoBars } from "../ui/Chart";
import { Loaded } from "../ui/Loaded";
import { LiveTable, Pager } from "../ui/Table";
import { Marks, Values } from "./values";

const PAGE_ROWS = 50;

export const NONE_SO_FAR = "None so far, but the search has not reached the oldest.";

export const alertLink = ({ id, cursor }: { id: string; cursor?: string }): string => link(["alerts", id], { cursor });

/**
 * The newest, or those before `from`. Finding rare ones takes a pass over the alert log, so it is asked for again only
 * when their count has changed.
 */
export function useNewest<T>(filter: Parameters, counts: Query<Counts>, limit = PAGE_ROWS): Query<Page<T>> {
  const page = usePolled<Page<T>>(route("alerts"), { ...filter, order: "newest", limit }, { every: 0 });
  const { refetch, isFetching } = page;
  const total = filter.from || counts.data?.more ? undefined : counts.data?.total;
  const listed = useRef(-1);
  useEffect(() => {
    if (total === undefined || total === listed.current || isFetching) return;
    listed.current = total;
    void refetch();
  }, [total, isFetching, refetch]);
  return page;
}

export function OlderPages({ page, from }: { page: Page<unknown>; from: string | null }) {
  const older = page.next && linkWith({ from: page.next });
  return (
    <>
      {page.behind && (
        <Notice tone="warn">These triggers are behind, and may have more to give: {page.behind.join(", ")}</Notice>
      )}
      <Pager
        links={[
          ["Newest", from && linkWith({ from: null })],
          [page.alerts.length < PAGE_ROWS ? "Search further back" : "Older", older],
        ]}
      />
    </>
  );
}

interface ListProps {
  alerts: Alert[];
  view: string;
  empty: string;
}

export function AlertTable({ alerts, view, empty }: ListProps) {
  const withdrawn = useWithdrawn(alerts);
  return (
    <LiveTable
      view={view}
      rows={alerts}
      rowKey={(it) => it.cursor ?? it.id}
      empty={empty}
      columns={[
        { title: "Time (UTC)", kind: "bare", cell: (it) => <Time of={it.time} /> },
        { title: "Trigger", kind: "bare", cell: (it) => <a href={alertLink(it)}>{it.trigger}</a> },
        { title: "Labels", kind: "bare", cell: (it) => <Marks of={it} isWithdrawn={withdrawn.includes(it.id)} /> },
        { title: "Values", kind: "main", cell: (it) => <Values of={it.row} /> },
      ]}
    />
  );
}

/** The last few, with a link to all. */
export function LatestAlerts({ filter, counts, empty }: { filter: Parameters; counts: Query<Counts>; empty: string }) {
  const page = useNewest<Alert>(filter, counts, 10);
  return (
    <Loaded query={page}>
      {({ alerts, more }) => (
        <>
          <AlertTable alerts={alerts} view={JSON.stringify(filter)} empty={more ? NONE_SO_FAR : empty} />
          <Pager links={[["All alerts", more && link("alerts", filter)]]} />
        </>
      )}
    </Loaded>
  );
}

/** The start and end of a range such as "the last hour", so that a chart also shows when nothing fired. */
function edgesOf({ since, until }: Parameters): [number, number][] {
  const [, count, unit] = (typeof since === "string" && !until && /^(\d{1,3})([mhd])$/.exec(since)) || [];
  const [now, seconds] = [Date.now() / 1000, { m: 60, h: 3600, d: 86400 }[unit ?? ""]];
  return seconds ? [now - Number(count) * seconds, now].map((time) => [time, 0]) : [];
}

/** Dragging over it leads to the alerts of that time. */
export function AlertChart({ counts, filter }: { counts: Counts; filter: Parameters }) {
  if (!counts.buckets.length)
    return counts.total ? <Empty>These alerts have no time, since their stream has no WATERMARK.</Empty> : null;
  const buckets = counts.buckets.map((it): [number, number] => [Date.parse(it.start) / 1000, it.count]);
  const { times, step, values } = intoBars([[...buckets, ...edgesOf(filter)]], counts.step_seconds);
  const edge = (seconds: number) => new Date(1000 * seconds).toISOString().replace(".000", "");
  const zoom = (since: number, until: number) =>
    go(
      link("alerts", {
        ...filter,
        since: edge(Math.floor(since / step) * step),
        until: edge(Math.ceil(until / step) * step),
      }),
    );
  const series = [{ label: `Alerts in ${duration(step)}`, colour: "accent" as const, values: values[0] ?? [] }];
  return (
    <Chart
      description={`${counted(counts.total, "alert")} over time`}
      times={times}
      step={step}
      series={series}
      onZoom={zoom}
    />
  );
}
