import { useState } from "preact/hooks";
import { call, route, valueText } from "../api/client";
import { useAction } from "../api/queries";
import type { Alert, Schemas } from "../api/types";
import { type Choices, Dialog, Failed, Field, Select } from "../ui/basics";

interface Condition {
  kind: "trigger" | "label" | "column";
  name: string;
  value: string;
}

const LENGTHS: Choices = [
  ["1h", "1 hour"],
  ["4h", "4 hours"],
  ["1d", "1 day"],
  ["7d", "1 week"],
  ["30d", "30 days"],
];

function conditionsOf({ trigger, labels = {}, row }: Alert): Condition[] {
  const columns = Object.entries(row).filter(([, value]) => value !== null && !Array.isArray(value));
  return [
    { kind: "trigger", name: trigger, value: "" },
    ...columns.map(([name, value]): Condition => ({ kind: "column", name, value: valueText(value) })),
    ...Object.entries(labels).map(([name, value]): Condition => ({ kind: "label", name, value })),
  ];
}

interface Props {
  alert: Alert;
  owner: string;
  onClose: () => void;
  onAdded: (silence: Schemas["Silence"]) => void;
}

/** Silences the alerts that are like this one in the respects that someone picks. */
export function SilenceDialog({ alert, owner, onClose, onAdded }: Props) {
  const conditions = conditionsOf(alert);
  const [picked, pick] = useState([0]);
  const [length, setLength] = useState("1h");
  const [reason, setReason] = useState("");
  const add = useAction(() => {
    const of = (kind: Condition["kind"]) => conditions.filter((it, nth) => it.kind === kind && picked.includes(nth));
    const pairs = (kind: Condition["kind"]) => Object.fromEntries(of(kind).map((it) => [it.name, it.value]));
    const silence = {
      triggers: of("trigger").map((it) => it.name),
      columns: pairs("column"),
      labels: pairs("label"),
      owner,
      for: length,
      reason,
    };
    return call<Schemas["Silence"]>(route("silences"), { method: "POST", body: JSON.stringify(silence) });
  });
  function submit(event: Event) {
    event.preventDefault();
    if (!add.isPending) add.mutate(undefined, { onSuccess: onAdded });
  }
  return (
    <Dialog title="Silence alerts like this" isBusy={add.isPending} onClose={onClose}>
      <form class="stack" onSubmit={submit}>
        <fieldset class="stack tight">
          <legend>Alerts that have all of these reach no sink. They are still stored and shown here.</legend>
          {conditions.map(({ kind, name, value }, nth) => (
            <label key={nth} class="choice">
              <input
                type="checkbox"
                checked={picked.includes(nth)}
                onChange={() => pick(picked.includes(nth) ? picked.filter((it) => it !== nth) : [...picked, nth])}
              />
              <span>
                <span class="muted">{kind}</span> <bdi>{name}</bdi>{" "}
                {kind !== "trigger" && (
                  <>
                    = <bdi>{value}</bdi>
                  </>
                )}
              </span>
            </label>
          ))}
        </fieldset>
        <Select label="For" choices={LENGTHS} value={length} onChange={setLength} />
        <Field label="Reason">
          <input value={reason} onInput={(event) => setReason(event.currentTarget.value)} />
        </Field>
        <Failed error={add.error} />
        <div class="row buttons">
          <button type="button" disabled={add.isPending} onClick={onClose}>
            Cancel
          </button>
          <button class="primary" disabled={!picked.length} aria-busy={add.isPending}>
            Silence
          </button>
        </div>
      </form>
    </Dialog>
  );
}
