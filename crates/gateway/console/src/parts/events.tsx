// Events that someone types, pastes or drops, and the sending of them.

import { Paperclip, X } from "lucide-preact";
import { useRef } from "preact/hooks";
import { call, route, valueText } from "../api/client";
import { useAction } from "../api/queries";
import type { Receipt } from "../api/types";
import { bytes, counted, number } from "../lib/format";
import { Field, Message, Notice, type Parent } from "../ui/basics";

/** A file stays bytes, so that the system reads it as `epzilla send` would, whatever its format and encoding. */
export type Events = string | File;

/** Of a request. */
const MOST_BYTES = 16 << 20;
const MOST_REJECTS = 5;

export function bodyOf(events: Events): string | Blob {
  if (typeof events === "string") return events;
  if (events.size > MOST_BYTES)
    throw new Error(
      `${events.name} has over 16 MiB. Take a part of it, or use \`epzilla infer\` and \`epzilla send\`.`,
    );
  // Windows gives a CSV file the type of a spreadsheet.
  return events.slice(0, events.size, "application/octet-stream");
}

interface Props extends Parent {
  label: string;
  placeholder: string;
  events: Events;
  onChange: (events: Events) => void;
}

/** Its children stand beside the button for a file. */
export function EventsInput({ label, placeholder, events, onChange, children }: Props) {
  const picker = useRef<HTMLInputElement>(null);
  const take = (files: FileList | null | undefined) => files?.[0] && onChange(files[0]);
  return (
    <div class="stack tight" onDrop={(event) => take(event.dataTransfer?.files)}>
      {typeof events === "string" ? (
        <Field label={label}>
          <textarea
            rows={6}
            wrap="off"
            spellcheck={false}
            placeholder={placeholder}
            value={events}
            onInput={(it) => onChange(it.currentTarget.value)}
          />
        </Field>
      ) : (
        <p class="file row">
          <Paperclip /> <bdi>{events.name}</bdi> <span class="muted grow">{bytes(events.size)}</span>
          <button class="quiet" aria-label="Remove the file" onClick={() => onChange("")}>
            <X />
          </button>
        </p>
      )}
      <div class="row">
        {children}
        <button onClick={() => picker.current?.click()}>Choose a file</button>
        <span class="muted">or drop one here: JSON, CSV, Parquet or a log</span>
        <input
          ref={picker}
          type="file"
          hidden
          onChange={({ currentTarget }) => {
            take(currentTarget.files);
            currentTarget.value = "";
          }}
        />
      </div>
    </div>
  );
}

/** After a failure the same events go under the same key, so they are stored once even if the first answer was only lost. */
export function useSend() {
  const key = useRef("");
  return useAction(async ({ stream, events }: { stream: string; events: Events }) => {
    key.current ||= crypto.getRandomValues(new Uint32Array(4)).join("-");
    const headers = { "idempotency-key": key.current };
    const receipt = await call<Receipt>(route("streams", stream, "events"), {
      method: "POST",
      body: bodyOf(events),
      headers,
      seconds: 90,
    });
    key.current = "";
    return receipt;
  });
}

export function Sent({
  receipt: { accepted, late, rejected, rejects, warnings },
  noun = "event",
}: {
  receipt: Receipt;
  noun?: string;
}) {
  return (
    <>
      <Notice tone={rejected ? "warn" : "good"}>
        <p>
          Stored {counted(accepted, noun)}
          {late > 0 && `, ${number(late)} of them late`}.{rejected > 0 && ` Rejected ${number(rejected)}:`}
        </p>
        {rejects.slice(0, MOST_REJECTS).map(({ line, message, record }, nth) => (
          <p key={nth}>
            Line {line}: {message} <code>{valueText(record).slice(0, 200)}</code>
          </p>
        ))}
      </Notice>
      {warnings?.map((it) => (
        <Message key={it} tone="warn" text={it} />
      ))}
    </>
  );
}
