// Every change to the definitions goes through this dialog: a dry run is shown, and then exactly that is applied.

import { useMutation } from "@tanstack/preact-query";
import { useEffect, useState } from "preact/hooks";
import { call, Failure, route } from "../api/client";
import { useAction } from "../api/queries";
import type { Schemas } from "../api/types";
import { counted, number, time } from "../lib/format";
import { Badge, Dialog, Failed, Message, Notice, type Tone } from "../ui/basics";
import { Waiting } from "../ui/Loaded";
import { Diff } from "../ui/sql";

type Applied = Schemas["Applied"];
type Outcome = Schemas["Outcome"];

export interface Change {
  title: string;
  /** By default the token's. */
  owner?: string;
  what: { sql: string } | { names: string[]; to: number };
}

const MOST_SHOWN = 200;

export const EFFECTS: Record<string, Tone> = { created: "good", replaced: "info", updated: "info", dropped: "bad" };

function send({ owner, what }: Change, more: Record<string, string | boolean>): Promise<Applied> {
  const options = { method: "POST", seconds: 90 } as const;
  if ("sql" in what) return call(route("definitions"), { ...options, body: what.sql, parameters: { owner, ...more } });
  return call(route("definitions", "rollback"), {
    ...options,
    parameters: { owner, name: what.names, to: what.to, ...more },
  });
}

const isLoss = (it: Outcome): boolean =>
  it.loses_state || (it.effect === "dropped" && ["stream", "table"].includes(it.kind));

/** What happens to its state, in sentences. */
function consequences(it: Outcome): string {
  const state = {
    kept: "It keeps its state.",
    log: "Its state is built from the retained events, and its alerts wait for that.",
    nothing: "It starts with no state.",
  }[it.state_from ?? ""];
  const isQuery = it.kind === "trigger" || it.kind === "view";
  const [deadlines, events] = [it.discarded_deadlines ?? 0, it.discarded_events ?? 0];
  return [
    it.because_of && `It reads ${it.because_of}, which changes.`,
    state ?? (isQuery && (it.effect === "created" || it.effect === "replaced") && "It has no state."),
    it.effect === "updated" && !it.loses_state && "Any state that it has is kept.",
    isLoss(it) &&
      (it.kind === "stream" ? "Its events can no longer be read." : "The state or rows that it has now are lost."),
    it.lacks_history &&
      `It reaches further back than the retained events${it.complete_at ? `, and is complete after ${time(it.complete_at)} UTC` : ""}.`,
    it.paused && `It is paused until ${it.resumes_at ? `${time(it.resumes_at)} UTC` : "it is resumed"}.`,
    deadlines + events > 0 &&
      `It discards ${counted(deadlines, "open deadline")} and ${counted(events, "waiting event")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function Plan({ plan }: { plan: Applied }) {
  const changed = plan.definitions.filter((it) => it.effect !== "unchanged" || it.diff);
  changed.sort((a, b) => Number(isLoss(b)) - Number(isLoss(a)));
  return (
    <>
      {changed.slice(0, MOST_SHOWN).map((it) => (
        <div class="stack tight" key={`${it.kind} ${it.name}`}>
          <div class="row">
            <Badge tone={EFFECTS[it.effect]}>{it.effect}</Badge> {it.kind} <strong>{it.name}</strong>
          </div>
          <p>{consequences(it)}</p>
          {it.diff && <Diff text={it.diff} />}
        </div>
      ))}
      {changed.length > MOST_SHOWN && <p>And {number(changed.length - MOST_SHOWN)} more definitions change.</p>}
      {plan.table_changes > 0 && <p>It changes the rows of tables with {counted(plan.table_changes, "statement")}.</p>}
      {plan.retracted_rows > 0 && (
        <Notice tone="warn">It removes {counted(plan.retracted_rows, "row")} that the SQL no longer inserts.</Notice>
      )}
      {changed.length + plan.table_changes + plan.retracted_rows === 0 && (
        <p>Nothing would change: this is what is live.</p>
      )}
      {plan.warnings.map((it) => (
        <Message key={it} tone="warn" text={it} />
      ))}
    </>
  );
}

interface Props {
  change: Change;
  onClose: () => void;
  onApplied?: (applied: Applied) => void;
}

export function Review({ change, onClose, onApplied }: Props) {
  const [allowsLoss, allowLoss] = useState(false);
  // No query, since nothing may renew the fingerprint behind the back of the one who reads the diff.
  const plan = useMutation({ mutationFn: () => send(change, { dry_run: true, diff: true }) });
  const apply = useAction((seen: Applied) =>
    send(change, { if_unchanged: seen.fingerprint, allow_state_loss: allowsLoss }),
  );
  const { mutate: rehearse, data: seen } = plan;
  useEffect(() => rehearse(), [rehearse]);

  const status = apply.error instanceof Failure ? apply.error.status : undefined;
  const losesState = seen?.definitions.some((it) => isLoss(it) && (it.effect !== "dropped" || it.kind !== "trigger"));
  function confirm() {
    if (!seen || apply.isPending) return;
    apply.mutate(seen, {
      onSuccess(applied) {
        onClose();
        onApplied?.(applied);
      },
      onError(error) {
        if (!(error instanceof Failure && error.status === 412)) return;
        allowLoss(false);
        rehearse();
      },
    });
  }
  return (
    <Dialog title={change.title} isBusy={apply.isPending} onClose={onClose}>
      {status === 412 && (
        <Notice tone="bad">
          Nothing was applied, since the live definitions have changed meanwhile. This is what it would do now.
        </Notice>
      )}
      {seen ? <Plan plan={seen} /> : !plan.error && <Waiting>Working out what would change</Waiting>}
      <Failed error={plan.error ?? (status === 412 ? null : apply.error)} />
      {status === 0 && <p>It may have taken effect all the same. Applying again is safe.</p>}
      {losesState && (
        <label class="row">
          <input type="checkbox" checked={allowsLoss} onChange={(event) => allowLoss(event.currentTarget.checked)} /> Go
          ahead, although state or rows are lost
        </label>
      )}
      <div class="row buttons">
        <button disabled={apply.isPending} onClick={onClose}>
          Cancel
        </button>
        <button
          class="primary"
          disabled={!seen || (losesState && !allowsLoss)}
          aria-busy={apply.isPending}
          onClick={confirm}
        >
          Apply
        </button>
      </div>
    </Dialog>
  );
}

/** Gives the dialog to draw, and what opens it. */
export function useReview(onApplied?: (applied: Applied) => void) {
  const [change, setChange] = useState<Change>();
  const dialog = change && <Review change={change} onClose={() => setChange(undefined)} onApplied={onApplied} />;
  return [dialog, setChange] as const;
}
