// The applies that have changed something, each with its diffs and a way back.

import { Undo2 } from "lucide-preact";
import { route } from "../api/client";
import { usePolled } from "../api/queries";
import { useSession } from "../api/session";
import type { Schemas } from "../api/types";
import { linkWith, useAddress } from "../lib/address";
import { number } from "../lib/format";
import { Badge, Empty, Time } from "../ui/basics";
import { Loaded } from "../ui/Loaded";
import { Diff } from "../ui/sql";
import { Pager } from "../ui/Table";
import { type Change, EFFECTS, useReview } from "./Review";
import { NameLink } from "./values";

const PAGE_REVISIONS = 10;
/** The diffs of an apply with more changes are folded. */
const MOST_OPEN = 3;
/** More would not fit an address. */
const MOST_NAMES = 200;

function Revision({ revision, review }: { revision: Schemas["Revision"]; review: (change: Change) => void }) {
  const { edition, time, token, owner, changes, unlisted } = revision;
  const names = changes.filter((it) => it.diff).map((it) => it.name);
  const what = { names: unlisted || names.length > MOST_NAMES ? [] : names, to: edition - 1 };
  return (
    <article class="revision stack tight" aria-label={`Edition ${edition}`}>
      <div class="row">
        <strong>Edition {edition}</strong>
        <span class="muted grow">
          <Time of={time} /> as {owner}
          {token && `, by ${token}`}
        </span>
        {names.length > 0 && (
          <button onClick={() => review({ title: `Roll back to before edition ${edition}`, owner, what })}>
            <Undo2 /> Roll back
          </button>
        )}
      </div>
      {changes.map(({ name, kind, effect, paused, diff }) => {
        const title = (
          <>
            <Badge tone={EFFECTS[effect]}>{paused == null ? effect : paused ? "paused" : "resumed"}</Badge> {kind}{" "}
          </>
        );
        return diff ? (
          <details key={`${kind} ${name}`} open={changes.length <= MOST_OPEN}>
            <summary>
              {title} {name}
            </summary>
            <Diff text={diff} />
          </details>
        ) : (
          <p key={`${kind} ${name}`}>
            {title} <NameLink kind={kind} name={name} />
          </p>
        );
      })}
      {unlisted > 0 && (
        <p class="muted">And {number(unlisted)} more changes. Each is in the history of its own name.</p>
      )}
    </article>
  );
}

/** With a name, only the changes of that definition. */
export function Revisions({ name }: { name?: string }) {
  const from = useAddress().parameters.get("from");
  const history = usePolled<Schemas["History"]>(
    route("definitions", "history"),
    { name, before: from, limit: PAGE_REVISIONS },
    { every: 10 },
  );
  const [[dialog, review], { owner }] = [useReview(), useSession()];
  return (
    <>
      {dialog}
      <Loaded query={history}>
        {({ revisions }) => (
          <>
            {revisions.map((it) => (
              <Revision key={it.edition} revision={it} review={review} />
            ))}
            {!revisions.length && <Empty>The history has no such change{owner && ` by ${owner}`}.</Empty>}
            <Pager
              links={[
                ["Newest", from && linkWith({ from: null })],
                ["Older", revisions.length === PAGE_REVISIONS && linkWith({ from: revisions.at(-1)?.edition })],
              ]}
            />
          </>
        )}
      </Loaded>
    </>
  );
}
