// What the pages of all kinds of definition have in common.

import { SquarePen, Trash2 } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useDefinitions } from "../api/queries";
import { useSession } from "../api/session";
import type { Definition } from "../api/types";
import { link } from "../lib/address";
import { quoted } from "../lib/text";
import { Badge, Card, Facts, Heading, Notice } from "../ui/basics";
import { Loaded } from "../ui/Loaded";
import { Sql } from "../ui/sql";
import { type Change, useReview } from "./Review";
import { Revisions } from "./Revisions";

/** Sinks have names of their own, so the editor must be told. */
const editorLink = ({ name, kind }: Definition): string => link(["editor", name], { sink: kind === "sink" });

export const Columns = ({ of }: { of: Definition }) => (
  <Facts of={of.columns?.map(({ name, type }) => [name, type]) ?? []} />
);

interface Props {
  name: string;
  kinds: string[];
  badges?: ComponentChildren;
  actions?: (definition: Definition, review: (change: Change) => void) => ComponentChildren;
  /** `sql` is the card with its statement. */
  children: (definition: Definition, sql: ComponentChildren) => ComponentChildren;
}

export function DefinitionPage({ name, kinds, badges, actions, children }: Props) {
  const found = useDefinitions({ name, kind: kinds, columns: true }, { every: 5 });
  const [[dialog, review], session] = [useReview(), useSession()];
  const it = found.data?.definitions[0];
  const mayChange = !session.owner || session.owner === it?.owner;
  return (
    <>
      {dialog}
      <Heading
        title={it?.name ?? name}
        badges={
          it && (
            <>
              <Badge>{it.kind}</Badge> {badges}
            </>
          )
        }
        lead={it && `Owned by ${it.owner}`}
      >
        {it && actions?.(it, review)}
        {it && mayChange && (
          <>
            <button
              onClick={() =>
                review({
                  title: `Drop ${it.name}`,
                  owner: it.owner,
                  what: { sql: `DROP ${it.kind} ${quoted(it.name)}` },
                })
              }
            >
              <Trash2 /> Drop
            </button>
            <a class="button primary" href={editorLink(it)}>
              <SquarePen /> Edit
            </a>
          </>
        )}
      </Heading>
      <Loaded query={found}>
        {() =>
          it ? (
            children(
              it,
              <Card title="Definition">
                <Sql text={it.sql} />
              </Card>,
            )
          ) : (
            <Notice tone="warn">
              There is no such {kinds[0]} now, or it is another team's. If it has been dropped, its history can bring it
              back.
            </Notice>
          )
        }
      </Loaded>
      <Card title="History">
        <Revisions name={name} />
      </Card>
    </>
  );
}
