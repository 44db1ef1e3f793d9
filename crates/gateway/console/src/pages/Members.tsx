// The processes, the shards on them, and what has happened to both.

import { useStatus } from "../api/queries";
import type { Schemas } from "../api/types";
import { bytes, counted, duration, number, percent } from "../lib/format";
import { Happenings } from "../parts/Happenings";
import { Badge, Card, Heading, type Tone } from "../ui/basics";
import { Loaded } from "../ui/Loaded";
import { Table, type TableColumn } from "../ui/Table";

const STATES: Record<string, Tone> = { live: "good", spare: "plain", down: "bad" };

const MEMBERS: TableColumn<Schemas["Member"]>[] = [
  {
    title: "Member",
    kind: "main",
    cell: (it) => (it.http ? <a href={`${it.http}/${location.hash}`}>{it.id}</a> : it.id),
  },
  {
    title: "State",
    kind: "bare",
    cell: (it) => (
      <span class="row tight">
        <Badge tone={STATES[it.state]}>{it.state}</Badge> {it.leader && <Badge tone="info">leader</Badge>}{" "}
        {it.draining && <Badge tone="warn">draining</Badge>}
      </span>
    ),
  },
  { title: "Role", cell: (it) => (it.cluster ? `${it.role} of ${it.cluster}` : it.role) },
  { title: "Busy", kind: "number", cell: (it) => it.load && percent(it.load.busy) },
  { title: "Memory", kind: "number", cell: (it) => it.load && percent(it.load.memory) },
  { title: "Lag", kind: "number", cell: (it) => it.lag != null && number(it.lag) },
  { title: "Address", cell: (it) => it.address },
  { title: "Process", kind: "number", cell: (it) => it.pid },
  { title: "Release", cell: (it) => it.release },
];

function slotsOf({ slots, stages }: Schemas["Shard"]) {
  return stages.map((it) => `${it.slots.join("–")} of stage ${it.stage}`).join(", ") || slots.join("–");
}

const SHARDS: TableColumn<Schemas["Shard"]>[] = [
  { title: "Shard", cell: (it) => it.id },
  {
    title: "Nodes",
    kind: "main",
    cell: (it) => (
      <>
        {[...it.nodes, ...it.leaving.map((node) => `${node} (leaving)`)].join(", ")}{" "}
        {it.missing_replicas > 0 && <Badge tone="bad">lacks {counted(it.missing_replicas, "replica")}</Badge>}
      </>
    ),
  },
  { title: "Cluster", cell: (it) => it.cluster },
  { title: "Key slots", cell: slotsOf },
  { title: "Triggers", kind: "number", cell: (it) => number(it.trigger_count) },
  { title: "State", kind: "number", cell: (it) => it.state_bytes != null && bytes(it.state_bytes) },
  { title: "Busy", kind: "number", cell: (it) => percent(it.busy) },
  { title: "Behind", kind: "number", cell: (it) => duration(it.behind_seconds) },
];

export function Members() {
  const status = useStatus();
  return (
    <>
      <Heading
        title="Members"
        lead={status.data && `As ${status.data.answered_by} sees them. Lag counts positions of the log.`}
      />
      <Loaded query={status}>
        {(status) => (
          <>
            <Card>
              <Table rows={status.members} rowKey={(it) => it.id} columns={MEMBERS} empty="None has been heard." />
            </Card>
            <Card title="Shards">
              <Table rows={status.shards} rowKey={(it) => it.id} columns={SHARDS} empty="There are none yet." />
            </Card>
            <Card title="Restarts and moves">
              <Happenings status={status} />
            </Card>
          </>
        )}
      </Loaded>
    </>
  );
}
