// What the browser keeps from one visit to the next.
//
// Each tab has a copy of its own, so that two drafts do not overwrite each other. A tab without one starts from the
// last that any tab has written.

import { Store } from "./store";

const STORAGES = [sessionStorage, localStorage];
const stores = new Map<string, Store<unknown>>();

/** Setting it to `undefined` removes it. */
export function kept<T>(key: string): Store<T | undefined> {
  let store = stores.get(key);
  if (!store) {
    const created = new Store<unknown>(
      JSON.parse(sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? "null") ?? undefined,
    );
    created.subscribe(() => STORAGES.forEach((storage) => write(storage, key, created.value)));
    stores.set(key, (store = created));
  }
  return store as Store<T | undefined>;
}

export const keptKeys = (prefix: string): string[] =>
  STORAGES.flatMap(Object.keys).filter((key) => key.startsWith(prefix));

function write(storage: Storage, key: string, value: unknown): void {
  try {
    if (value === undefined) storage.removeItem(key);
    else storage.setItem(key, JSON.stringify(value));
  } catch {
    // It is too large, and lasts as long as the page. A reload must not bring back an older one.
    storage.removeItem(key);
  }
}
