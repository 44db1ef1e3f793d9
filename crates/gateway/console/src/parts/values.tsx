// An event's or an alert's values and labels, and a link to a definition.

import { valueText } from "../api/client";
import { useSession } from "../api/session";
import type { Alert, Row } from "../api/types";
import { link } from "../lib/address";
import { Badge, type Tone } from "../ui/basics";

/** In a list, so that one huge row cannot bury the others. */
const [MOST_COLUMNS, MOST_CHARACTERS] = [12, 200];

export function Values({ of, isWhole }: { of: Row; isWhole?: boolean }) {
  const all = Object.entries(of);
  const shown = isWhole ? all : all.slice(0, MOST_COLUMNS);
  const clip = (text: string) =>
    isWhole || text.length <= MOST_CHARACTERS ? text : `${text.slice(0, MOST_CHARACTERS)}…`;
  return (
    <span class="values">
      {shown.map(([name, value]) => (
        <span key={name}>
          <bdi class="muted">{name}</bdi>{" "}
          <bdi class={value === null ? "null" : ""}>
            {value === null ? "NULL" : clip(valueText(value)).replace(/\r/g, "\\r").replace(/\n/g, "\\n") || "''"}
          </bdi>{" "}
        </span>
      ))}
      {shown.length < all.length && <span class="muted">and {all.length - shown.length} more</span>}
    </span>
  );
}

const SEVERITIES = new Map<string, Tone>([
  ["critical", "bad"],
  ["high", "bad"],
  ["medium", "warn"],
  ["warning", "warn"],
  ["low", "info"],
]);

export function Marks({ of: { labels = {}, late }, isWithdrawn }: { of: Alert; isWithdrawn?: boolean }) {
  return (
    <span class="row tight">
      {Object.entries(labels).map(([name, value]) => (
        <Badge key={name} tone={name === "severity" ? SEVERITIES.get(value) : undefined}>
          {name === "severity" ? value : `${name}=${value}`}
        </Badge>
      ))}
      {late && <Badge tone="warn">late</Badge>}
      {isWithdrawn && <Badge>withdrawn</Badge>}
    </span>
  );
}

const FOLDERS = new Map([
  ["stream", "streams"],
  ["table", "streams"],
  ["sink", "sinks"],
]);

export const pageOf = (kind: string, name: string): string => link([FOLDERS.get(kind) ?? "triggers", name]);

/** Just the name, for a token that may not see definitions. */
export function NameLink({ kind, name }: { kind: string; name: string }) {
  return useSession().may("apply") ? <a href={pageOf(kind, name)}>{name}</a> : <span>{name}</span>;
}
