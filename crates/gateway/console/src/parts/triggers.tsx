// How triggers are doing.

import type { Trigger } from "../api/types";
import { link } from "../lib/address";
import { bytes, duration, number, percent, time } from "../lib/format";
import { Badge, type Tone } from "../ui/basics";
import type { TableColumn } from "../ui/Table";
import { NameLink } from "./values";

const STATES: Record<string, Tone> = { running: "good", warming: "info", paused: "plain", background: "warn" };

export function State({ of }: { of: Trigger }) {
  const detail =
    of.warmed != null ? ` ${of.warmed}%` : of.behind_seconds != null && `, ${duration(of.behind_seconds)} behind`;
  return (
    <Badge tone={STATES[of.state] ?? "bad"}>
      {of.state}
      {detail}
    </Badge>
  );
}

export function waitsFor({ held_by, waits_until, expected_at }: Trigger): string | undefined {
  if (!held_by || !waits_until) return held_by ?? undefined;
  return `${held_by} to pass ${time(waits_until)}, ${expected_at ? `at ${time(expected_at)} if it stays silent` : "by an event"}`;
}

const countLink = (count: number, target: string) => (count ? <a href={target}>{number(count)}</a> : "0");

export const TRIGGER_COLUMNS = {
  name: { title: "Trigger", kind: "main", cell: (it) => <NameLink kind="trigger" name={it.name} /> },
  state: { title: "State", cell: (it) => <State of={it} /> },
  owner: { title: "Owner", cell: (it) => it.owner },
  alerts: { title: "Alerts", kind: "number", cell: (it) => countLink(it.alerts, link("alerts", { trigger: it.name })) },
  rejects: {
    title: "Rejects",
    kind: "number",
    cell: (it) => countLink(it.rejects, link("rejects", { trigger: it.name })),
  },
  keys: { title: "Keys", kind: "number", cell: (it) => number(it.state_keys) },
  memory: { title: "Memory", kind: "number", cell: (it) => bytes(it.state_bytes) },
  busy: { title: "CPU", kind: "number", cell: (it) => percent(it.busy) },
} satisfies Record<string, TableColumn<Trigger>>;
