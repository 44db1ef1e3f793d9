// The small parts from which every page is made.

import type { ComponentChildren } from "preact";
import { useEffect, useId, useLayoutEffect, useRef } from "preact/hooks";
import { time } from "../lib/format";
import { visible } from "../lib/text";

export type Tone = "plain" | "good" | "warn" | "bad" | "info";

export interface Parent {
  children?: ComponentChildren;
}

/** A page's title, with its actions as children. */
export function Heading({
  title,
  badges,
  lead,
  children,
}: Parent & { title: string; badges?: ComponentChildren; lead?: ComponentChildren }) {
  useEffect(() => {
    document.title = `${visible(title)} · epzilla`;
  }, [title]);
  return (
    <div class="heading">
      <div>
        <div class="row">
          <h1>{title}</h1>
          {badges}
        </div>
        {lead && <p class="muted">{lead}</p>}
      </div>
      {children && <div class="row">{children}</div>}
    </div>
  );
}

export function Card({ title, actions, children }: Parent & { title?: string; actions?: ComponentChildren }) {
  const id = useId();
  return (
    <section class="card" aria-labelledby={title && id}>
      {title && (
        <div class="card-head">
          <h2 id={id}>{title}</h2>
          <div class="row">{actions}</div>
        </div>
      )}
      {children}
    </section>
  );
}

export const Badge = ({ tone = "plain", children }: Parent & { tone?: Tone }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

export const Notice = ({ tone, children }: Parent & { tone: Tone }) => (
  <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
    {children}
  </div>
);

/** A message of the compiler has several lines, which point at the place. */
export const Message = ({ tone, text }: { tone: Tone; text: string }) => (
  <Notice tone={tone}>
    {text.includes("\n") ? <pre tabIndex={0}>{text.trimEnd()}</pre> : <Sentence text={text} />}
  </Notice>
);

export const Failed = ({ error }: { error: Error | null }) => error && <Message tone="bad" text={error.message} />;

/** One of the system's, which puts names and commands between backquotes. */
export const Sentence = ({ text }: { text: string }) => (
  <>{text.split(/`([^`]+)`/).map((part, nth) => (nth % 2 ? <code key={nth}>{part}</code> : part))}</>
);

export const Empty = ({ children }: Parent) => <p class="empty">{children}</p>;

export const Time = ({ of }: { of: string | null | undefined }) =>
  of ? (
    <time dateTime={of} title={`${of}, which is ${new Date(of).toLocaleString()} here`}>
      {time(of)}
    </time>
  ) : (
    <span class="muted">–</span>
  );

export function Field({ label, hint, children }: Parent & { label: string; hint?: string }) {
  return (
    <div class="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && (
        <small class="muted">
          <Sentence text={hint} />
        </small>
      )}
    </div>
  );
}

export type Choices = readonly (readonly [value: string, label: string])[];

export function Select({
  label,
  choices,
  value,
  onChange,
}: {
  label: string;
  choices: Choices;
  value: string;
  onChange: (value: string) => void;
}) {
  return (
    <Field label={label}>
      <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {choices.map(([choice, text]) => (
          <option key={choice} value={choice}>
            {text}
          </option>
        ))}
      </select>
    </Field>
  );
}

/** Figures with their names. One without a value is left out. */
export const Facts = ({ of }: { of: [name: string, value: ComponentChildren][] }) => (
  <dl class="facts">
    {of.map(
      ([name, value]) =>
        value != null &&
        value !== false && (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ),
    )}
  </dl>
);

/** It is open for as long as it is drawn. The browser keeps the focus in it, and Escape closes it unless it `isBusy`. */
export function Dialog({
  title,
  isBusy,
  onClose,
  children,
}: Parent & { title: string; isBusy?: boolean; onClose: () => void }) {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()];
  useLayoutEffect(() => {
    const [element, opener] = [dialog.current, document.activeElement];
    element?.showModal();
    return () => {
      element?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, [dialog]);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={() => (isBusy ? dialog.current?.showModal() : onClose())}>
      <div class="stack">
        <h2 id={id}>{title}</h2>
        {children}
      </div>
    </dialog>
  );
}
