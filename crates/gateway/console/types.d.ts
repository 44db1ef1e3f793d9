// What the HTTP API gives, as far as the console reads it.

interface Member {
  id: string;
  role: string;
  cluster: string | null;
  state: string;
  leader: boolean;
  draining: boolean;
  load: { busy: number } | null;
  lag: number | null;
  release: string | null;
}

interface Trigger {
  name: string;
  owner: string;
  shard: string;
  alerts: number;
  rejects: number;
  state_keys: number;
  state_bytes: number;
  busy: number;
  state: "running" | "warming" | "paused" | "background" | "suspended" | "stopped";
  behind_seconds: number | null;
  held_by: string | null;
}

interface Connector {
  name: string;
  type: string;
  state: string;
  count: number;
  error: string | null;
}

interface Status {
  name: string;
  health: string;
  problems: string[];
  bottlenecks: string[];
  members: Member[];
  clusters: { name: string; load_index: number | null }[];
  moves: { time: string; what: string; reason: string }[];
  shards: { id: string; nodes: string[]; slots: number[]; busy: number | null; triggers: string[]; lag: number | null }[];
  streams: { name: string; events: number; late: number; rejects: number; watermark: string | null }[];
  triggers: Trigger[];
  sinks: Connector[];
  sources: Connector[];
}

interface Definition {
  name: string;
  kind: string;
  owner: string;
  sql: string;
  reads: string[];
  set: string | null;
  stratum: number | null;
}

interface Applied {
  definitions: { name: string; kind: string; effect: string; loses_state: boolean; because_of: string | null }[];
  table_changes: number;
  warnings: string[];
}

/** A status, with each stream's events and each trigger's alerts a second since the last one. */
interface Sample {
  status: Status;
  rates: Map<string, number>;
}

interface Page {
  root: HTMLElement;
  update?: (sample: Sample) => void;
}

/** The signal fires when the page is left. */
type Opener = (argument: string, signal: AbortSignal) => Page;

type Child = Node | string | false | null;
