// From some sample events to a first alert.

import { keepPreviousData, useQuery } from "@tanstack/preact-query";
import { call, route } from "../api/client";
import { useCounts } from "../api/counts";
import { usePolled } from "../api/queries";
import { useDraft } from "../api/session";
import type { Schemas, Status } from "../api/types";
import { link } from "../lib/address";
import { counted } from "../lib/format";
import { Store, useSettled, useStore } from "../lib/store";
import { LatestAlerts } from "../parts/alerts";
import { bodyOf, type Events, EventsInput, Sent, useSend } from "../parts/events";
import { type Choice, RecipePicker, triggerFor } from "../parts/recipes";
import { useReview } from "../parts/Review";
import { RuleEditor } from "../parts/RuleEditor";
import { waitsFor } from "../parts/triggers";
import { Card, Failed, Field, Heading, Message, Notice } from "../ui/basics";

interface Progress {
  sample?: string;
  name?: string;
  choice?: Choice;
  /** Once someone has changed what was suggested. */
  sql?: string;
  created?: { stream: string; triggers: string[] };
  isSent?: boolean;
}

/** A file cannot be kept as a draft is, so it lasts until a reload. */
const chosenFile = new Store<File | undefined>(undefined);

function example(): string {
  // prettier-ignore
  const payments = [["c-17", 12.5], ["c-42", 8.2], ["c-17", 19.9], ["c-08", 54], ["c-17", 14], ["c-42", 31.75], ["c-17", 899.9]] as const;
  const time = (nth: number) =>
    new Date(Date.now() - 20_000 * (payments.length - nth)).toISOString().slice(0, -5) + "Z";
  return payments.map(([card, amount], nth) => `${JSON.stringify({ ts: time(nth), card, amount })}\n`).join("");
}

function useInferred(typed: Events, typedName: string) {
  const [events, name] = [useSettled(typed), useSettled(typedName)];
  const isThere = (events: Events) => typeof events !== "string" || Boolean(events.trim());
  const inferred = useQuery({
    queryKey: ["inferred", typeof events === "string" ? events : [events.name, events.size, events.lastModified], name],
    queryFn: ({ signal }) =>
      call<Schemas["Inferred"]>(route("infer"), {
        method: "POST",
        body: bodyOf(events),
        parameters: { name },
        signal,
        seconds: 90,
      }),
    enabled: isThere(events),
    placeholderData: keepPreviousData,
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
  const isCurrent = events === typed && name === typedName && !inferred.isPlaceholderData;
  return isThere(typed) ? { stream: inferred.data, error: inferred.error, isCurrent } : {};
}

export function Start() {
  const [progress = {}, setProgress] = useDraft<Progress>("start");
  const amend = (changes: Progress) => setProgress({ ...progress, ...changes });
  const file = useStore(chosenFile);
  const events = file ?? progress.sample ?? "";
  function setEvents(events: Events, name = progress.name) {
    chosenFile.set(typeof events === "string" ? undefined : events);
    amend({ sample: typeof events === "string" ? events : undefined, name });
  }
  const { stream, error, isCurrent } = useInferred(progress.created ? "" : events, progress.name || (file?.name ?? ""));
  const choice = progress.choice ?? {};
  const suggestion = stream ? `${stream.sql}\n${triggerFor(stream, choice)}` : "";
  const sql = progress.sql ?? suggestion;

  const send = useSend();
  const sendTo = (created: NonNullable<Progress["created"]>) =>
    send.mutate({ stream: created.stream, events }, { onSuccess: () => amend({ created, isSent: true }) });
  const [dialog, review] = useReview(({ definitions }) => {
    const names = (kind: string) => definitions.filter((it) => it.kind === kind).map((it) => it.name);
    const created = { stream: names("stream")[0] ?? stream?.name ?? "", triggers: names("trigger") };
    amend({ created });
    sendTo(created);
  });
  function startOver() {
    chosenFile.set(undefined);
    setProgress(undefined);
    send.reset();
  }

  const { created } = progress;
  if (created) {
    return (
      <>
        <Heading title="Your rule is live">
          <button onClick={startOver}>Start another</button>
        </Heading>
        <Failed error={send.error} />
        {!progress.isSent && !send.isPending && events && (
          <button onClick={() => sendTo(created)}>Send the sample</button>
        )}
        {send.data && <Sent receipt={send.data} />}
        <Outcome {...created} />
      </>
    );
  }
  return (
    <>
      {dialog}
      <Heading
        title="Get started"
        lead="epzilla watches streams of events with standing SQL queries, called triggers. Give it some events, and see one fire."
      />
      <Card title="1. Give it some sample events">
        <EventsInput
          label="Paste JSON, CSV with a header, or log lines"
          placeholder='{"ts": "2026-03-01T08:00:00Z", "card": "c-17", "amount": 12.50}'
          events={events}
          onChange={setEvents}
        >
          <button onClick={() => setEvents(example(), "payments")}>Use an example</button>
        </EventsInput>
        <Failed error={error ?? null} />
      </Card>
      {stream && (
        <Card title="2. Check the stream, and pick a rule">
          <p>
            The stream <strong>{stream.name}</strong> reads {counted(stream.records, "record")} as{" "}
            {counted(stream.columns.length, "column")}.{" "}
            {stream.time_column
              ? `${stream.time_column} gives each event its time.`
              : "None gives each event a time, so only filters work on it. For windows, add: ts TIMESTAMP METADATA FROM 'arrival_time', WATERMARK FOR ts AS ts"}
          </p>
          {stream.doubts.map((it) => (
            <Message key={it} tone="warn" text={it} />
          ))}
          <div class="filters">
            <Field label="Stream's name">
              <input
                value={progress.name ?? ""}
                placeholder={stream.name}
                onInput={(event) => amend({ name: event.currentTarget.value })}
              />
            </Field>
            <RecipePicker subject={stream} choice={choice} onChange={(choice) => amend({ choice })} />
          </div>
          {sql !== suggestion && (
            <Notice tone="info">
              <div class="row">
                <span class="grow">
                  You have changed the SQL, so it no longer follows the sample and the choices above.
                </span>
                <button onClick={() => amend({ sql: undefined })}>Use the suggestion</button>
              </div>
            </Notice>
          )}
          <RuleEditor text={sql} onChange={(sql) => amend({ sql: sql === suggestion ? undefined : sql })} />
          <div class="row">
            <button
              class="primary"
              disabled={!isCurrent}
              onClick={() => review({ title: "Create these, and send the sample", what: { sql } })}
            >
              3. Create and send
            </button>
            <span class="muted">You can change the SQL first.</span>
          </div>
        </Card>
      )}
    </>
  );
}

function whyNone({ streams, triggers }: Status, stream: string): string {
  const { events = 0, rejects = 0 } = streams.find((it) => it.name === stream) ?? {};
  const waiting = triggers.find((it) => it.waits_until);
  if (!events) return "None, since the stream has no events.";
  const rejected = rejects ? ` The stream has rejected ${counted(rejects, "record")}.` : "";
  return `None so far. ${waiting ? `The rule waits for ${waitsFor(waiting)}.` : "The events may not meet the rule."}${rejected}`;
}

function Outcome({ stream, triggers }: { stream: string; triggers: string[] }) {
  const filter = { trigger: triggers };
  const status = usePolled<Status>(route("status"), filter).data;
  const watermark = status?.streams.find((it) => it.name === stream)?.watermark;
  const address = new URL(route("streams", stream, "events"), location.href).href;
  const credentials =
    location.protocol === "https:" ? ` \\\n  --cacert keys/authority.pem -H "Authorization: Bearer $TOKEN"` : "";
  return (
    <>
      <Card
        title="Alerts"
        actions={
          <a href={link("why", { trigger: triggers[0], at: watermark, within: watermark && "30d" })}>
            What became of each event?
          </a>
        }
      >
        <LatestAlerts
          filter={filter}
          counts={useCounts(filter)}
          empty={status ? whyNone(status, stream) : "None yet."}
        />
        <p class="muted">Open an alert to see the events behind it.</p>
      </Card>
      <Card title="Next">
        <p>
          <a href={link(["streams", stream])}>Send more events</a>,{" "}
          <a href={link(["editor", triggers[0] ?? stream])}>tune the rule</a>, or have your program send them:
        </p>
        <pre class="code">{`curl '${address.replaceAll("'", "%27")}' --data-binary @events.jsonl${credentials}`}</pre>
      </Card>
    </>
  );
}
