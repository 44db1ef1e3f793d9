// Keeps the counts of a filter's alerts current, without going through the alert log again each time.

import { useQuery } from "@tanstack/preact-query";
import type { Parameters } from "../lib/address";
import { call, route } from "./client";
import { cache, type Query } from "./queries";
import type { Schemas } from "./types";

export interface Counts extends Omit<Schemas["Counts"], "triggers"> {
  triggers: Schemas["Share"][];
  /** When the counting from the oldest alert last came to the end. */
  completed?: number;
}

/** Then it counts anew, since alerts expire, and a range such as "the last hour" moves. */
const RECOUNT_AFTER_MS = 60_000;

function sum<T extends { count: number }>(all: T[], key: (item: T) => string): T[] {
  const sums = new Map<string, T>();
  for (const item of all) sums.set(key(item), { ...item, count: item.count + (sums.get(key(item))?.count ?? 0) });
  return [...sums.values()];
}

/** The later buckets are at least as long as the earlier ones, and a multiple of them. */
function join(earlier: Counts, later: Counts): Counts {
  const step = 1000 * later.step_seconds;
  const align = ({ start, count }: Schemas["Bucket"]) => ({
    start: new Date(Math.floor(Date.parse(start) / step) * step).toISOString(),
    count,
  });
  return {
    ...later,
    completed: earlier.completed,
    total: earlier.total + later.total,
    buckets: sum([...earlier.buckets, ...later.buckets].map(align), (it) => it.start),
    triggers: sum([...earlier.triggers, ...later.triggers], (it) => it.name).sort((a, b) => b.count - a.count),
  };
}

export function useCounts(filter: Parameters): Query<Counts> {
  const queryKey = ["polled", "counts", filter];
  async function count(signal: AbortSignal): Promise<Counts> {
    const known = cache.getQueryData<Counts>(queryKey);
    const earlier = Date.now() - (known?.completed ?? Date.now()) < RECOUNT_AFTER_MS ? known : undefined;
    const parameters = { ...filter, from: earlier?.next, step: earlier && `${earlier.step_seconds}s` };
    const later = await call<Counts>(route("alerts", "counts"), { parameters, signal });
    const counts = earlier ? join(earlier, later) : later;
    return { ...counts, completed: counts.completed ?? (counts.more ? undefined : Date.now()) };
  }
  return useQuery({
    queryKey,
    queryFn: ({ signal }) => count(signal),
    refetchInterval: ({ state }) => (state.data?.more && !state.error ? 50 : 1500),
  });
}
