// Values that live outside the components, which draw again when those change.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";

export class Store<T> {
  readonly #listeners = new Set<() => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of [...this.#listeners]) listener();
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, draw] = useState<unknown>(store.value);
  useLayoutEffect(() => {
    draw(store.value);
    return store.subscribe(() => draw(store.value));
  }, [store]);
  return store.value;
}

const clock = new Store(Date.now());
setInterval(() => clock.set(Date.now()), 1000);

/** The time of day, to a second. */
export const useNow = (): number => useStore(clock);

/** The value once it has stopped changing. */
export function useSettled<T>(value: T, milliseconds = 350): T {
  const [settled, settle] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => settle(value), milliseconds);
    return () => clearTimeout(timer);
  }, [value, milliseconds]);
  return settled;
}
