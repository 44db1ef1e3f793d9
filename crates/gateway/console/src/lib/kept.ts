// What the browser keeps from one visit to the next. All tabs see the same.

import { Store } from "./store";

const stores = new Map<string, Store<unknown>>();

const read = (key: string): unknown => JSON.parse(localStorage.getItem(key) ?? "null") ?? undefined;

addEventListener("storage", ({ key }) => {
  if (key) stores.get(key)?.set(read(key));
});

/** Setting it to `undefined` removes it. */
export function kept<T>(key: string): Store<T | undefined> {
  let store = stores.get(key);
  if (!store) {
    const created = new Store(read(key));
    created.subscribe(() => write(key, created.value));
    stores.set(key, (store = created));
  }
  return store as Store<T | undefined>;
}

export const keptKeys = (prefix: string): string[] => Object.keys(localStorage).filter((key) => key.startsWith(prefix));

function write(key: string, value: unknown): void {
  try {
    if (value === undefined) localStorage.removeItem(key);
    else localStorage.setItem(key, JSON.stringify(value));
  } catch {
    // It is too large, and lasts as long as the page. A reload must not bring back an older one.
    localStorage.removeItem(key);
  }
}
