// Shows an answer, and says so if it is old.

import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";
import type { Query } from "../api/queries";
import { timeOfDay } from "../lib/format";
import { useNow } from "../lib/store";
import { Failed, Notice, type Parent } from "./basics";

const STALE_AFTER_MS = 8000;

export const Waiting = ({ children }: Parent) => (
  <p class="empty waiting" role="status">
    {children}
  </p>
);

/** Whether it has an answer, and the attempt to renew that has failed or has taken too long. */
export function useIsStale({ data, error, isFetching }: Query<unknown>): boolean {
  const now = useNow();
  const lastIdle = useRef(now);
  if (!isFetching) lastIdle.current = now;
  return data !== undefined && (error !== null || now - lastIdle.current > STALE_AFTER_MS);
}

export function Stale({ query }: { query: Query<unknown> }) {
  if (!useIsStale(query)) return null;
  const when = query.dataUpdatedAt ? `This is from ${timeOfDay(query.dataUpdatedAt)} UTC` : "This is out of date";
  return (
    <div class="stale">
      <Notice tone="warn">
        {when}: {query.error?.message ?? "the dispatcher is slow to answer"}.
      </Notice>
    </div>
  );
}

interface Props<T> {
  query: Query<T>;
  waiting?: string;
  children: (data: T) => ComponentChildren;
}

export function Loaded<T>({ query, waiting = "Loading", children }: Props<T>) {
  // A query without an answer forgets its error each time that it tries again.
  const failure = useRef<Error | null>(null);
  if (!query.isFetching || query.errorUpdateCount === 0) failure.current = query.error;
  if (query.data === undefined)
    return failure.current ? <Failed error={failure.current} /> : <Waiting>{waiting}</Waiting>;
  return (
    <>
      <Stale query={query} />
      {children(query.data)}
    </>
  );
}
