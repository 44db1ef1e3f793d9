// epzilla's SQL for CodeMirror, and SQL and diffs to read.

import { SQLDialect, StandardSQL } from "@codemirror/lang-sql";
import { classHighlighter, highlightCode } from "@lezer/highlight";
import type { ComponentChild } from "preact";
import { useMemo } from "preact/hooks";

const KEYWORDS = `all alter and as asc asof between by case cast create cross current define delete desc distinct drop else end
  escape exclude exists fill filter following for format from full function group groups having ilike in inner insert interval
  into is join key left like match_recognize measures metadata not null on or order outer over partition pattern pause preceding
  primary qualify range resume right row rows select sink stream suppress table then trigger unbounded union unnest using values
  view watermark when where window with within second minute hour day`;
const FUNCTIONS = `abs approx_count_distinct arg_max arg_min array_agg avg coalesce concat contains count cumulate date_trunc epoch
  first great_circle_distance greatest hop lag last lead least length lower max median min nullif rank regexp_extract regexp_matches
  round row_number session split_part starts_with stddev string_agg strftime substring sum trim try_cast tumble upper`;
const TYPES = "bigint boolean date decimal double inet int integer json timestamp varchar";

const words = (list: string): string => list.split(/\s+/).join(" ");

export const dialect = SQLDialect.define({
  ...StandardSQL.spec,
  keywords: words(KEYWORDS),
  builtin: words(FUNCTIONS),
  types: TYPES,
  caseInsensitiveIdentifiers: true,
});

/** A longer text is shown without colours. */
const MOST_HIGHLIGHTED = 50_000;

export function Sql({ text }: { text: string }) {
  const parts = useMemo(() => {
    if (text.length > MOST_HIGHLIGHTED) return [text];
    const parts: ComponentChild[] = [];
    const add = (piece: string, classes: string) => parts.push(classes ? <span class={classes}>{piece}</span> : piece);
    highlightCode(text, dialect.language.parser.parse(text), classHighlighter, add, () => parts.push("\n"));
    return parts;
  }, [text]);
  return <pre class="code">{parts}</pre>;
}

/** A unified one. */
export function Diff({ text }: { text: string }) {
  const lines = text.trimEnd().split("\n");
  return (
    <pre class="code diff">
      {lines.map((line, nth) => {
        if (line.startsWith("+")) return <ins key={nth}>{line}</ins>;
        if (line.startsWith("-")) return <del key={nth}>{line}</del>;
        if (line.startsWith("@@"))
          return (
            nth > 0 && (
              <span key={nth} class="muted">
                …
              </span>
            )
          );
        return <span key={nth}>{line}</span>;
      })}
    </pre>
  );
}
