// Inputs whose value is a parameter of the address.

import { useEffect, useId, useRef, useState } from "preact/hooks";
import { amend, type Parameters, useAddress } from "../lib/address";
import { Field } from "./basics";

const TYPING_MS = 300;

/** Another filter starts at its first page. */
export const FIRST_PAGE: Parameters = { from: null, offset: null };

interface Props {
  name: string;
  label: string;
  placeholder?: string;
  suggestions?: string[];
}

export function Filter({ name, label, placeholder, suggestions }: Props) {
  const { parameters, entry } = useAddress();
  const value = parameters.get(name) ?? "";
  const [typed, setTyped] = useState(value);
  const [timer, list] = [useRef(0), useId()];
  useEffect(() => setTyped(value), [value, entry]);
  useEffect(() => () => clearTimeout(timer.current), [timer, entry]);
  function change(text: string, afterMs: number) {
    setTyped(text);
    clearTimeout(timer.current);
    const commit = () => amend({ ...FIRST_PAGE, [name]: text });
    if (afterMs) timer.current = window.setTimeout(commit, afterMs);
    else commit();
  }
  return (
    <Field label={label}>
      <input
        type="search"
        value={typed}
        placeholder={placeholder}
        list={suggestions && list}
        spellcheck={false}
        autoCapitalize="off"
        onInput={(event) => change(event.currentTarget.value, TYPING_MS)}
        onKeyDown={(event) => event.key === "Enter" && change(event.currentTarget.value, 0)}
      />
      {suggestions && (
        <datalist id={list}>
          {suggestions.map((it) => (
            <option key={it} value={it} />
          ))}
        </datalist>
      )}
    </Field>
  );
}
