// What the pages ask for, and how often.
//
// Everything is polled with short requests. A browser gives all tabs together six connections to a dispatcher, so six
// streams of server-sent events would leave none for anything else.

import { QueryCache, QueryClient, useMutation, useQuery, type UseQueryResult } from "@tanstack/preact-query";
import type { Parameters } from "../lib/address";
import { type Call, call, Failure, route } from "./client";
import type { Schemas, Status } from "./types";

export type Query<T> = UseQueryResult<T>;

export const cache: QueryClient = new QueryClient({
  defaultOptions: {
    // A dispatcher on loopback answers also while the machine is offline. Sharing would copy a number's exact digits
    // into a plain object.
    queries: { retry: false, networkMode: "always", structuralSharing: false },
    mutations: { networkMode: "always" },
  },
  queryCache: new QueryCache({
    onError(error, { queryKey }) {
      const isRefused = error instanceof Failure && error.status === 401;
      if (isRefused && queryKey[0] !== "token") void cache.invalidateQueries({ queryKey: ["token"] });
    },
  }),
});

/** Asking the same again would not help. */
const isMistake = (error: Error): boolean => error instanceof Failure && [400, 403, 404].includes(error.status);

export interface Polling {
  /** In seconds. With 0 it is asked for only when it is shown anew, and after a change. */
  every?: number;
  enabled?: boolean;
  /** Shows the answer for other parameters until this one has come. */
  keepsPrevious?: boolean;
}

export function usePolled<T>(path: string, parameters: Parameters = {}, polling: Polling = {}): Query<T> {
  const { every = 2, enabled, keepsPrevious } = polling;
  return useQuery<T>({
    queryKey: ["polled", path, parameters],
    queryFn: ({ signal }) => call<T>(path, { parameters, signal }),
    refetchInterval: ({ state: { error } }) => (error ? !isMistake(error) && 3000 : 1000 * every || false),
    placeholderData: keepsPrevious ? (previous) => previous : undefined,
    enabled,
  });
}

/** For a question that costs a pass over the log, or a compilation. It is asked once, and leaving the page cancels it. */
export function useComputed<T>(path: string, options: Call | undefined, ...besides: unknown[]): Query<T> {
  return useQuery<T>({
    queryKey: ["computed", path, options, besides],
    queryFn: ({ signal }) => call<T>(path, { seconds: 30 * 60, ...options, signal }),
    enabled: options !== undefined,
    refetchOnWindowFocus: false,
    refetchOnReconnect: false,
    staleTime: 60_000,
    gcTime: 60_000,
  });
}

/** Something that changes the system. What is polled is then asked for again. */
export function useAction<T, Argument = void>(act: (argument: Argument) => Promise<T>) {
  return useMutation({ mutationFn: act, onSettled: () => void cache.invalidateQueries({ queryKey: ["polled"] }) });
}

/** With the triggers that cost most. All pages share it. */
export const useStatus = (enabled = true): Query<Status> =>
  usePolled(route("status"), { order: "busy", limit: 6 }, { enabled });

export const useDefinitions = (parameters: Parameters, polling?: Polling): Query<Schemas["Definitions"]> =>
  usePolled(route("definitions"), parameters, { every: 10, ...polling });
