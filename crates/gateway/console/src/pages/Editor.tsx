// Writing a rule, trying it on the retained events, and applying it.

import { FlaskConical } from "lucide-preact";
import { useState } from "preact/hooks";
import { route } from "../api/client";
import { useComputed, useDefinitions } from "../api/queries";
import { useDraft, useSession } from "../api/session";
import type { Answer, Definition, Schemas } from "../api/types";
import { amend, go, link, useAddress } from "../lib/address";
import { isSameName } from "../lib/text";
import { Columns } from "../parts/definition";
import { Findings } from "../parts/Findings";
import { RecentEvents } from "../parts/RecentEvents";
import { type Choice, RecipePicker, triggerFor } from "../parts/recipes";
import { useReview } from "../parts/Review";
import { RuleEditor, useChecked, useReadable } from "../parts/RuleEditor";
import { pageOf } from "../parts/values";
import { Badge, Card, type Choices, Field, Heading, Notice, Select } from "../ui/basics";
import { Loaded } from "../ui/Loaded";

interface Draft {
  text: string;
  /** What was live when the draft began. */
  base: string;
}

interface Trial {
  sql: string;
  since: string;
  /** Each click asks anew. */
  time: number;
}

const RANGES: Choices = [
  ["", "All retained events"],
  ["1h", "The last hour"],
  ["1d", "The last 24 hours"],
  ["7d", "The last 7 days"],
];
const MOST_ROWS = 100_000;

/** The last of each editor, so that Back shows its result again. */
const trials = new Map<string, Trial>();

export function Editor({ name }: { name?: string }) {
  const isSink = useAddress().parameters.has("sink");
  const kind = isSink ? "sink" : ["stream", "table", "view", "trigger", "function"];
  const found = useDefinitions({ name, kind }, { every: 5, enabled: Boolean(name) });
  if (!name) return <Workbench title="Editor" draftName="sql" />;
  const draftName = `${isSink ? "sink" : "sql"}/${name}`;
  return (
    <Loaded query={found}>
      {({ definitions: [live] }) => (
        <Workbench title={`Edit ${name}`} draftName={draftName} live={live} isMissing={!live} />
      )}
    </Loaded>
  );
}

function Workbench({
  title,
  draftName,
  live,
  isMissing,
}: {
  title: string;
  draftName: string;
  live?: Definition;
  isMissing?: boolean;
}) {
  const [{ parameters }, session] = [useAddress(), useSession()];
  const [draft, setDraft] = useDraft<Draft>(draftName);
  const liveText = live ? `${live.sql};\n${live.rows_sql ?? ""}`.replace(/\r\n?/g, "\n") : "";
  const text = draft?.text ?? liveText;
  const setText = (text: string) => setDraft(text === liveText ? undefined : { text, base: draft?.base ?? liveText });
  const isQuery = useChecked(text)?.is_query ?? false;

  const since = parameters.get("since") ?? "";
  const [trial, setTrial] = useState(trials.get(draftName));
  const call =
    trial && ({ method: "POST", body: trial.sql, parameters: { since: trial.since, limit: MOST_ROWS } } as const);
  const result = useComputed<Answer>(route("query"), call, trial?.time);
  function run(trial: Trial | undefined) {
    if (trial) trials.set(draftName, trial);
    else trials.delete(draftName);
    setTrial(trial);
  }
  const mayTry = session.may("subscribe") && Boolean(text.trim());
  const tryIt = () => mayTry && run({ sql: text, since, time: Date.now() });

  const [dialog, review] = useReview(({ definitions }: Schemas["Applied"]) => {
    setDraft(undefined);
    run(undefined);
    const changed = definitions.filter((it) => it.effect !== "unchanged" && !it.because_of);
    const [only, ...others] = changed.length ? changed : definitions;
    go(only && !others.length ? pageOf(only.kind, only.name) : link("history"));
  });
  const owner = session.owner ?? live?.owner ?? parameters.get("owner")?.trim();
  return (
    <>
      {dialog}
      <Heading title={title} badges={draft && <Badge tone="info">draft</Badge>}>
        {draft && <button onClick={() => setDraft(undefined)}>Discard the draft</button>}
      </Heading>
      {isMissing && !draft && <Notice tone="warn">There is no such definition now, or it is another team's.</Notice>}
      {draft && draft.base !== liveText && (
        <Notice tone="warn">
          It has been {live ? "changed" : "dropped"} since you began this draft. The review shows what applying yours
          would undo.
        </Notice>
      )}
      <div class="columns narrow">
        <Card>
          <RuleEditor text={text} onChange={setText} onRun={tryIt} />
          <div class="filters">
            <Select label="Try it on" choices={RANGES} value={since} onChange={(since) => amend({ since })} />
            {!session.owner && !live && (
              <Field label="Owner">
                <input
                  value={parameters.get("owner") ?? ""}
                  placeholder="default"
                  onInput={(event) => amend({ owner: event.currentTarget.value })}
                />
              </Field>
            )}
            <button disabled={!mayTry} title="Ctrl-Enter" onClick={tryIt}>
              <FlaskConical /> {isQuery ? "Run the query" : "Back-test"}
            </button>
            <button
              class="primary"
              disabled={!text.trim() || isQuery}
              onClick={() => review({ title: "Review the change", owner, what: { sql: text } })}
            >
              Review and apply
            </button>
          </div>
        </Card>
        <Reference
          text={text}
          onRecipe={live ? undefined : (sql) => setText(text.trim() ? `${text.trimEnd()}\n\n${sql}` : sql)}
        />
      </div>
      {trial && (
        <Card
          title="What it gives on the retained events"
          actions={result.isFetching && <button onClick={() => run(undefined)}>Stop</button>}
        >
          {(trial.sql !== text || trial.since !== since) && (
            <Notice tone="info">This is of an earlier text or range. Try it again to see the present one.</Notice>
          )}
          <Loaded query={result} waiting="Going through the retained events">
            {(answer) => (
              <Findings key={trial.time} answer={answer} isQuery={answer.rows[0] ? !answer.rows[0].change : isQuery} />
            )}
          </Loaded>
        </Card>
      )}
      <SomeEvents text={text} />
    </>
  );
}

/** The one in the address, or else the first that the text reads. */
function useChosen(text: string): [Definition | undefined, Definition[]] {
  const [readable, { parameters }] = [useReadable(), useAddress()];
  const named = (name: string | null | undefined) => readable.find((it) => isSameName(it.name, name ?? ""));
  return [
    named(parameters.get("stream")) ?? named(/\bfrom\s+(?:\w+\s*\(\s*)?"?(\w+)/i.exec(text)?.[1]) ?? readable[0],
    readable,
  ];
}

function Reference({ text, onRecipe }: { text: string; onRecipe?: (sql: string) => void }) {
  const [chosen, readable] = useChosen(text);
  const [choice, setChoice] = useState<Choice>({});
  if (!chosen) return null;
  return (
    <div class="stack">
      <Card>
        <Select
          label="Columns of"
          choices={readable.map((it) => [it.name, it.name])}
          value={chosen.name}
          onChange={(stream) => amend({ stream })}
        />
        <Columns of={chosen} />
      </Card>
      {onRecipe && chosen.kind === "stream" && (
        <Card title="From the cookbook">
          <RecipePicker subject={chosen} choice={choice} onChange={setChoice} />
          <button onClick={() => onRecipe(triggerFor(chosen, choice))}>Add to the editor</button>
        </Card>
      )}
    </div>
  );
}

function SomeEvents({ text }: { text: string }) {
  const [[chosen], { may }] = [useChosen(text), useSession()];
  return chosen && chosen.kind !== "view" && may("subscribe") ? <RecentEvents of={chosen} /> : null;
}
