// The API's shapes. `schema.d.ts` is made from its OpenAPI description, and a test compares the two.

import type { components } from "./schema";

export type Schemas = components["schemas"];
export type Status = Schemas["Status"];
export type Trigger = Schemas["Trigger"];
export type Definition = Schemas["Definition"];
export type Column = Schemas["Column"];

/** Of an event or an alert. `valueText` spells each. */
export type Row = Record<string, unknown>;

export interface Alert {
  trigger: string;
  id: string;
  time: string | null;
  row: Row;
  labels?: Record<string, string>;
  late?: boolean;
  cursor?: string;
  /** In a back-test. */
  change?: "kept" | "gained" | "lost";
}

export interface Reject extends Partial<Record<"stream" | "table" | "view" | "trigger" | "file" | "id", string>> {
  reason: string;
  message: string;
  line?: number;
  record: string | Row | null;
  cursor?: string;
}

/** OpenAPI leaves open what users' rows hold. */
type With<T, Known> = Omit<T, keyof Known> & Known;

export type Page<T> = With<Schemas["Page"], { alerts: T[] }>;
export type AlertReport = With<Schemas["AlertReport"], { alert: Alert }>;
export type Answer = With<Schemas["Answer"], { rows: Alert[] }>;
export type Refused = With<Schemas["Refused"], { alert: Alert | null }>;
export type Receipt = With<Schemas["Receipt"], { rejects: Reject[] }>;
export type Moment = With<Schemas["Moment"], { record?: Row | null }>;
export type Explanation = With<Schemas["Explanation"], { moments: Moment[] }>;
