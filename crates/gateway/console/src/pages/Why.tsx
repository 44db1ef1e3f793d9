// Why did nothing fire for this key?

import { useState } from "preact/hooks";
import { route } from "../api/client";
import { useComputed, usePolled } from "../api/queries";
import type { Explanation as Answer, Status } from "../api/types";
import { go, link, useAddress } from "../lib/address";
import { useSettled } from "../lib/store";
import { Explanation } from "../parts/Explanation";
import { Card, Field, Heading, Notice } from "../ui/basics";
import { Loaded } from "../ui/Loaded";
import { Sql } from "../ui/sql";

const FIELDS = [
  { name: "trigger", label: "Trigger", placeholder: "" },
  { name: "key", label: "Key", placeholder: "column=value" },
  { name: "at", label: "At (UTC)", placeholder: "2026-03-01 08:05" },
  { name: "within", label: "Within", placeholder: "As far as the rule reaches" },
] as const;

type Question = Partial<Record<(typeof FIELDS)[number]["name"], string>>;

/** The system's hints name the command's flags. */
const inFormsWords = (text: string): string =>
  text
    .replace(
      /(?:--|the parameter `)(key|at|within)\b`?/g,
      (flag, name) => FIELDS.find((it) => it.name === name)?.label ?? flag,
    )
    .replace(/; [^;]*a FORMAT.*/, "");

function Form({ asked, onAsk }: { asked: Question; onAsk: (question: Question) => void }) {
  const [question, setQuestion] = useState(asked);
  const near = usePolled<Status>(
    route("status"),
    { text: useSettled(question.trigger), limit: 20 },
    { every: 0, keepsPrevious: true },
  );
  function submit(event: Event) {
    event.preventDefault();
    onAsk(question);
  }
  return (
    <form class="filters" onSubmit={submit}>
      {FIELDS.map(({ name, label, placeholder }) => (
        <Field key={name} label={label}>
          <input
            value={question[name] ?? ""}
            placeholder={placeholder}
            required={name === "trigger" || (name === "key" && !question.at)}
            list={name === "trigger" ? "triggers" : undefined}
            spellcheck={false}
            autoCapitalize="off"
            onInput={(event) => setQuestion({ ...question, [name]: event.currentTarget.value })}
          />
        </Field>
      ))}
      <datalist id="triggers">
        {near.data?.triggers.map((it) => (
          <option key={it.name} value={it.name} />
        ))}
      </datalist>
      <button class="primary">Explain</button>
    </form>
  );
}

export function Why() {
  const { parameters, entry } = useAddress();
  const asked: Question = Object.fromEntries(FIELDS.map(({ name }) => [name, parameters.get(name)?.trim()]));
  const { trigger = "", key, at, within } = asked;
  const isAsked = Boolean(trigger) && Boolean(key ?? at);
  const why = useComputed<Answer>(
    route("triggers", trigger, "why"),
    isAsked ? { parameters: { key, at, within } } : undefined,
    entry,
  );
  function ask(question: Question) {
    const target = link("why", question);
    if (target === link("why", asked)) void why.refetch();
    else go(target);
  }
  return (
    <>
      <Heading
        title="Why no alert?"
        lead="Shows what a trigger did with each of a key's events: the last 20, or those nearest to a time."
      />
      <Form key={entry} asked={asked} onAsk={ask} />
      {why.error && <Notice tone="bad">{inFormsWords(why.error.message)}</Notice>}
      {isAsked && !why.error && (
        <Loaded query={why} waiting="Going through the retained events">
          {(answer) => (
            <div class="columns">
              <Card title={answer.lines[0]}>
                {answer.lines.slice(1, answer.lines.includes("") ? answer.lines.indexOf("") : undefined).map((line) => (
                  <p key={line}>{inFormsWords(line)}</p>
                ))}
                <Explanation answer={answer} />
              </Card>
              <Card title="The rule">
                <Sql text={answer.sql ?? ""} />
              </Card>
            </div>
          )}
        </Loaded>
      )}
    </>
  );
}
