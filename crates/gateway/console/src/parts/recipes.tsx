// Rules from the cookbook, fitted to the columns of a user's own stream.

import type { Column } from "../api/types";
import { Select } from "../ui/basics";
import { spelled } from "../ui/SqlEditor";

export interface Subject {
  name: string;
  sql: string;
  columns?: Column[] | null;
  time_column?: string | null;
  /** A column of numbers, and a value that it is known to reach. */
  measure?: string | null;
  threshold?: number | null;
}

/** What someone has chosen. The rest is guessed. */
export interface Choice {
  recipe?: string;
  key?: string;
  measure?: string;
}

type Slot = "ts" | "key" | "measure";

interface Recipe {
  name: string;
  title: string;
  needs: Slot[];
  query: (slots: Record<Slot | "stream" | "threshold", string>) => string;
}

const RECIPES: Recipe[] = [
  {
    name: "high",
    title: "A value over a threshold",
    needs: ["measure"],
    query: ({ stream, measure, threshold }) => `AS
SELECT * FROM ${stream}
WHERE ${measure} >= ${threshold};`,
  },
  {
    name: "burst",
    title: "A burst from one key, as in card testing",
    needs: ["ts", "key"],
    query: ({ stream, ts, key }) => `AS
SELECT ${key}, count(*) OVER recent AS in_10_minutes
FROM ${stream}
WINDOW recent AS (PARTITION BY ${key} ORDER BY ${ts} RANGE INTERVAL '10' MINUTE PRECEDING)
QUALIFY in_10_minutes >= 3
SUPPRESS BY ${key} FOR INTERVAL '1' HOUR;`,
  },
  {
    name: "unusual",
    title: "A value against its key's own baseline",
    needs: ["ts", "key", "measure"],
    query: ({ stream, ts, key, measure }) => `AS
SELECT ${key}, ${measure}, avg(${measure}) OVER earlier AS usual
FROM ${stream}
WINDOW earlier AS (PARTITION BY ${key} ORDER BY ${ts} RANGE INTERVAL '1' DAY PRECEDING EXCLUDE CURRENT ROW)
QUALIFY count(${measure}) OVER earlier >= 3 AND ${measure} > 5 * usual;`,
  },
  {
    name: "silent",
    title: "A key that falls silent",
    needs: ["ts", "key"],
    query: ({ stream, ts, key }) => `AS
SELECT ${key}, max(${ts}) AS last_seen
FROM SESSION(${stream} PARTITION BY ${key}, ${ts}, INTERVAL '5' MINUTE)
GROUP BY ${key}, window_start, window_end;`,
  },
  {
    name: "first",
    title: "The first event of each key",
    needs: ["ts", "key"],
    query: ({ stream, ts, key }) => `WITH (state_ttl = '1 day') AS
SELECT * FROM ${stream}
QUALIFY row_number() OVER (PARTITION BY ${key} ORDER BY ${ts}) = 1;`,
  },
  { name: "any", title: "Every event", needs: [], query: ({ stream }) => `AS\nSELECT * FROM ${stream};` },
];

function fit(subject: Subject, choice: Choice) {
  const names = (type: RegExp) => subject.columns?.filter((it) => type.test(it.type)).map((it) => it.name) ?? [];
  const [keys, measures] = [
    [...names(/^(VARCHAR|INET)$/), ...names(/^(BIG)?INT/)],
    [...names(/^(DECIMAL|DOUBLE)(\(.*\))?$/), ...names(/^(BIG)?INT(EGER)?$/)],
  ];
  const among = (all: string[], wanted: string | null | undefined) => all.find((it) => it === wanted) ?? all[0];
  const slots = {
    ts: subject.time_column,
    key: among(keys, choice.key),
    measure: among(measures, choice.measure ?? subject.measure),
  };
  const recipes = RECIPES.filter((it) => it.needs.every((slot) => slots[slot]));
  return { keys, measures, slots, recipes, recipe: recipes.find((it) => it.name === choice.recipe) ?? recipes[0] };
}

export function triggerFor(subject: Subject, choice: Choice): string {
  const { slots, recipe } = fit(subject, choice);
  const spell = (name: string | null | undefined) => spelled(name ?? "", subject.sql);
  const threshold = String((slots.measure === subject.measure ? subject.threshold : null) ?? 100);
  const query = recipe?.query({
    stream: spell(subject.name),
    ts: spell(slots.ts),
    key: spell(slots.key),
    measure: spell(slots.measure),
    threshold,
  });
  return `CREATE TRIGGER ${spell(`${subject.name}_${recipe?.name}`)} ${query}\n`;
}

export function RecipePicker({
  subject,
  choice,
  onChange,
}: {
  subject: Subject;
  choice: Choice;
  onChange: (choice: Choice) => void;
}) {
  const { keys, measures, slots, recipes, recipe } = fit(subject, choice);
  const column = (slot: "key" | "measure", label: string, all: string[]) =>
    recipe?.needs.includes(slot) && (
      <Select
        label={label}
        choices={all.map((it) => [it, it])}
        value={slots[slot] ?? ""}
        onChange={(name) => onChange({ ...choice, [slot]: name })}
      />
    );
  return (
    <>
      <Select
        label="Alert on"
        choices={recipes.map((it) => [it.name, it.title])}
        value={recipe?.name ?? ""}
        onChange={(recipe) => onChange({ ...choice, recipe })}
      />
      {column("key", "Key", keys)}
      {column("measure", "Value", measures)}
    </>
  );
}
