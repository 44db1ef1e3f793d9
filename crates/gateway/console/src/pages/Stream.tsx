// One stream or table: its columns, its recent events, and a way to send more.

import { Plus, Send } from "lucide-preact";
import { useState } from "preact/hooks";
import { useStatus } from "../api/queries";
import { useDraft, useSession } from "../api/session";
import type { Definition } from "../api/types";
import { link } from "../lib/address";
import { duration, number } from "../lib/format";
import { Columns, DefinitionPage } from "../parts/definition";
import { EventsInput, Sent, useSend } from "../parts/events";
import { RecentEvents } from "../parts/RecentEvents";
import { Card, Facts, Failed, Time } from "../ui/basics";
import { Loaded } from "../ui/Loaded";

function Sending({ to }: { to: Definition }) {
  const [text, setText] = useDraft<string>(`events/${to.name}`);
  const [file, setFile] = useState<File>();
  const [send, events, noun] = [useSend(), file ?? text ?? "", to.kind === "table" ? "row" : "event"];
  function change(events: string | File) {
    setFile(typeof events === "string" ? undefined : events);
    if (typeof events === "string") setText(events || undefined);
  }
  function submit() {
    // What has been stored is cleared, so that a second click repeats nothing.
    if (!send.isPending)
      send.mutate({ stream: to.name, events }, { onSuccess: ({ rejected }) => rejected || change("") });
  }
  return (
    <Card title={`Send ${noun}s`}>
      <EventsInput
        label="JSON, or CSV with a header"
        placeholder={`{${to.columns?.map((it) => `"${it.name}": …`).join(", ")}}`}
        events={events}
        onChange={change}
      >
        <button class="primary" disabled={!events} aria-busy={send.isPending} onClick={submit}>
          <Send /> Send
        </button>
      </EventsInput>
      <Failed error={send.error} />
      {send.data && <Sent receipt={send.data} noun={noun} />}
    </Card>
  );
}

function Figures({ name }: { name: string }) {
  return (
    <Card title="Now">
      <Loaded query={useStatus()}>
        {({ streams }) => {
          const it = streams.find((stream) => stream.name === name);
          return (
            <Facts
              of={[
                ["Events", number(it?.events)],
                ["Late", number(it?.late)],
                ["Rejects", <a href={link("rejects", { trigger: name })}>{number(it?.rejects)}</a>],
                ["Watermark (UTC)", it?.watermark && <Time of={it.watermark} />],
                ["Suggested delay", it?.suggested_delay_seconds != null && duration(it.suggested_delay_seconds)],
              ]}
            />
          );
        }}
      </Loaded>
    </Card>
  );
}

export function StreamPage({ name }: { name: string }) {
  const { may } = useSession();
  const newTrigger = (it: Definition) =>
    it.kind === "stream" && (
      <a class="button" href={link("editor", { stream: it.name })}>
        <Plus /> New trigger
      </a>
    );
  return (
    <DefinitionPage name={name} kinds={["stream", "table"]} actions={newTrigger}>
      {(it, sql) => (
        <>
          <div class="columns">
            {sql}
            <div class="stack">
              {it.kind === "stream" && <Figures name={it.name} />}
              <Card title="Columns">
                <Columns of={it} />
              </Card>
            </div>
          </div>
          {may("subscribe") && <RecentEvents of={it} />}
          {may(it.kind === "table" ? "tables" : "send") && <Sending to={it} />}
        </>
      )}
    </DefinitionPage>
  );
}
