// Which of some alerts have been withdrawn. A withdrawal is a reject that comes after its alert in the alert log.

import { keepPreviousData, useQuery } from "@tanstack/preact-query";
import { call, route } from "./client";
import { cache } from "./queries";
import type { Alert, Page, Reject } from "./types";

interface Found extends Pick<Page<Reject>, "next" | "more"> {
  ids: string[];
}

/** The alerts have the newest first. Each look goes on where the last one ended. */
export function useWithdrawn(alerts: Alert[]): string[] {
  const [oldest, trigger] = [alerts.at(-1)?.cursor, [...new Set(alerts.map((it) => it.trigger))].sort()];
  const queryKey = ["withdrawn", oldest, trigger];
  const { data } = useQuery({
    queryKey,
    async queryFn({ signal }): Promise<Found> {
      const known = cache.getQueryData<Found>(queryKey);
      const parameters = { rejects: true, text: "withdrawn", trigger, from: known?.next ?? oldest };
      const { alerts: rejects, next, more } = await call<Page<Reject>>(route("alerts"), { parameters, signal });
      return { ids: [...(known?.ids ?? []), ...rejects.flatMap((it) => it.id ?? [])], next, more };
    },
    enabled: oldest !== undefined,
    refetchInterval: ({ state }) => (state.data?.more && !state.error ? 50 : 3000),
    placeholderData: keepPreviousData,
    gcTime: 10_000,
  });
  return data?.ids ?? [];
}
