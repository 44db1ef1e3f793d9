// CodeMirror, with completion of the system's names and the compiler's remarks in their places.
//
// Tab is left to the browser, so the keyboard is never trapped.

import {
  autocompletion,
  closeBrackets,
  closeBracketsKeymap,
  type Completion,
  type CompletionContext,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { keywordCompletionSource } from "@codemirror/lang-sql";
import { bracketMatching, syntaxHighlighting, syntaxTree } from "@codemirror/language";
import { type Diagnostic, lintGutter, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { EditorView, highlightSpecialChars, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Definition, Schemas } from "../api/types";
import { HIDDEN, isSameName, quoted, visible } from "../lib/text";
import { dialect } from "./sql";

type Remark = Schemas["Remark"];

interface Props {
  text: string;
  onChange: (text: string) => void;
  /** On Ctrl-Enter. */
  onRun?: () => void;
  /** What can be read, with its columns. */
  readable: Definition[];
  /** With the text that they are about. */
  checked?: { text: string; remarks: Remark[] };
}

/** As its definition spells it, which knows best whether it needs quotes. */
export const spelled = (name: string, sql: string): string =>
  /^[a-z_]\w*$/i.test(name) && !sql.includes(quoted(name)) ? name : quoted(name);

function complete(context: CompletionContext, readable: Definition[]) {
  const word = context.matchBefore(/[\p{L}\d_]*/u);
  if (!word || /String|Comment/.test(syntaxTree(context.state).resolveInner(context.pos, -1).name)) return null;
  const text = context.state.doc.toString();
  const before = text.slice(Math.max(0, word.from - 200), word.from);
  const qualifier = /(\w+)\.$/.exec(before)?.[1];
  if (!word.text && !qualifier && !context.explicit) return null;

  const option = (name: string, detail: string, sql: string): Completion => ({
    label: visible(name),
    detail,
    apply: spelled(name, sql),
    boost: 5,
  });
  const sources = readable.map((it) => option(it.name, it.kind, it.sql));
  if (/\b(from|join)\s+$/i.test(before)) return { from: word.from, options: sources };
  const mentioned = new Set(text.toLowerCase().match(/[\p{L}\d_]+/gu));
  let inScope = readable.filter((it) => mentioned.has(it.name.toLowerCase()));
  if (qualifier) {
    const aliased =
      new RegExp(`\\b(?:from|join)\\s+(\\w+)\\s+(?:as\\s+)?${qualifier}\\b`, "i").exec(text)?.[1] ?? qualifier;
    const named = inScope.filter((it) => isSameName(it.name, aliased));
    if (named.length) inScope = named;
  }
  // People write the select list before FROM.
  const columns = (inScope.length ? inScope : readable).flatMap(
    (it) => it.columns?.map(({ name, type }) => option(name, type, it.sql)) ?? [],
  );
  return { from: word.from, options: qualifier ? columns : [...columns, ...sources] };
}

/** The compiler counts bytes of UTF-8, and the editor units of UTF-16. */
function diagnostics(text: string, remarks: Remark[]): Diagnostic[] {
  const [encoded, decoder] = [new TextEncoder().encode(text), new TextDecoder()];
  const place = (bytes: number) => decoder.decode(encoded.subarray(0, bytes)).length;
  return remarks.map(({ start, end, is_error, message, help }) => ({
    from: place(start ?? 0),
    to: place(end ?? 0),
    severity: is_error ? "error" : "warning",
    message: visible(help ? `${message}\n${help}` : message),
  }));
}

/** More would bury the editor, and most follow from the first. */
const MOST_REMARKS = 20;

export function SqlEditor(props: Props) {
  const [box, view, latest] = [useRef<HTMLDivElement>(null), useRef<EditorView | null>(null), useRef(props)];
  latest.current = props;
  const { text, checked } = props;
  const remarks = checked?.text === text ? checked.remarks : undefined;

  useLayoutEffect(() => {
    const keywords = keywordCompletionSource(dialect, true);
    const run = () => (latest.current.onRun?.(), true);
    const editor = new EditorView({
      parent: box.current ?? undefined,
      doc: latest.current.text,
      extensions: [
        lineNumbers(),
        lintGutter(),
        history(),
        bracketMatching(),
        closeBrackets(),
        highlightSpecialChars({ addSpecialChars: HIDDEN }),
        placeholder("CREATE TRIGGER name AS SELECT … FROM … WHERE …"),
        dialect.language,
        syntaxHighlighting(classHighlighter),
        autocompletion({ icons: false, override: [(context) => complete(context, latest.current.readable), keywords] }),
        keymap.of([
          { key: "Mod-Enter", run },
          ...closeBracketsKeymap,
          ...defaultKeymap,
          ...historyKeymap,
          ...searchKeymap,
        ]),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": "SQL" }),
        EditorView.updateListener.of(({ docChanged, state }) => {
          if (docChanged && state.doc.toString() !== latest.current.text) latest.current.onChange(state.doc.toString());
        }),
      ],
    });
    view.current = editor;
    return () => editor.destroy();
  }, [box, view, latest]);

  useLayoutEffect(() => {
    const editor = view.current;
    if (editor && editor.state.doc.toString() !== text)
      editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: text } });
  }, [view, text]);

  useEffect(() => {
    const editor = view.current;
    if (remarks && editor?.state.doc.toString() === text)
      editor.dispatch(setDiagnostics(editor.state, diagnostics(text, remarks.slice(0, MOST_REMARKS))));
  }, [view, text, remarks]);

  function goTo({ from, to }: Diagnostic) {
    const length = view.current?.state.doc.length ?? 0;
    view.current?.dispatch({
      selection: { anchor: Math.min(from, length), head: Math.min(to, length) },
      scrollIntoView: true,
    });
    view.current?.focus();
  }
  const listed = checked ? diagnostics(checked.text, checked.remarks.slice(0, MOST_REMARKS)) : [];
  return (
    <div class="editor">
      <div ref={box} />
      <ul class="remarks" aria-label="Mistakes and warnings" aria-live="polite">
        {listed.map((it, nth) => (
          <li key={nth}>
            <button class={it.severity === "error" ? "bad" : "warn"} onClick={() => goTo(it)}>
              {it.to > 0 && <strong>Line {checked?.text.slice(0, it.from).split("\n").length} </strong>}
              {it.message}
            </button>
          </li>
        ))}
      </ul>
    </div>
  );
}
