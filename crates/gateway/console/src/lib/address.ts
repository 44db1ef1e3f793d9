// The address after the `#` says which page is shown and how it is filtered, as in `#/alerts?trigger=too_hot`.
//
// So a link, Back and a reload all lead to the same view, also behind a proxy that adds a path of its own.

import { Store, useStore } from "./store";

export type Parameters = Record<string, string | number | boolean | readonly string[] | null | undefined>;

export interface Address {
  /** Decoded, such as `["rules", "too_hot"]`. */
  path: string[];
  parameters: URLSearchParams;
  /** Of its entry in the browser's history. */
  entry: number;
}

/** Leaves out what is empty or false. */
export function queryString(parameters: Parameters): string {
  const pairs = Object.entries(parameters).flatMap(([name, value]) =>
    [value].flat().flatMap((it) => (it || it === 0 ? [[name, String(it)]] : [])),
  );
  return pairs.length ? `?${new URLSearchParams(pairs).toString()}` : "";
}

export const link = (path: string | string[], parameters: Parameters = {}): string =>
  `#/${[path].flat().map(encodeURIComponent).join("/")}${queryString(parameters)}`;

function read(): Address {
  const [, path = "", search = ""] = /^#?\/?([^?]*)(.*)$/s.exec(location.hash) ?? [];
  const entry = typeof history.state === "number" ? history.state : Math.random();
  if (entry !== history.state) history.replaceState(entry, "");
  // Unlike decodeURIComponent, this takes a stray `%`.
  const decode = (part: string) => new URLSearchParams(`=${part.replace(/[+&]/g, encodeURIComponent)}`).get("") ?? "";
  return { path: path.split("/").map(decode), parameters: new URLSearchParams(search), entry };
}

const address = new Store(read());
/** How far each entry was scrolled when it was left. */
export const scrolled = new Map<number, number>();

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  scrolled.set(address.value.entry, scrollY);
  address.set(read());
});

export const useAddress = (): Address => useStore(address);

/** The present address with other parameters. */
export function linkWith(changes: Parameters): string {
  const { path, parameters } = address.value;
  const present = Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name)]));
  return link(path, { ...present, ...changes });
}

export function go(target: string): void {
  location.hash = target;
}

/** Without a new entry in the history, as while someone types. */
export function amend(changes: Parameters): void {
  history.replaceState(history.state, "", linkWith(changes));
  address.set(read());
}
