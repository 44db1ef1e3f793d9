// Tells a dispatcher that does not answer from a system that does not work, and offers the other dispatchers.

import { useQuery } from "@tanstack/preact-query";
import { useEffect } from "preact/hooks";
import { call, Failure } from "../api/client";
import { useStatus } from "../api/queries";
import { useSession } from "../api/session";
import { link, useAddress } from "../lib/address";
import { timeOfDay } from "../lib/format";
import { kept } from "../lib/kept";
import { useStore } from "../lib/store";
import { Badge, Notice } from "../ui/basics";
import { useIsStale } from "../ui/Loaded";

interface Peer {
  id: string;
  http: string;
}

/** From the last status, also of an earlier visit. */
const peers = kept<Peer[]>("dispatchers");

/** A dispatcher answers this by itself and at once, whatever state the others are in. */
function useContact() {
  const { data, error, dataUpdatedAt } = useQuery({
    queryKey: ["contact"],
    queryFn: () =>
      call("healthz", { seconds: 3 }).then(
        () => "serving" as const,
        (error: Error) => {
          if (error instanceof Failure && error.status === 503) return "apart" as const;
          throw error;
        },
      ),
    refetchInterval: 1500,
  });
  return { state: error ? "lost" : data, lastAnswer: dataUpdatedAt };
}

export function Connection() {
  useAddress();
  const [{ state, lastAnswer }, others] = [useContact(), useStore(peers) ?? []];
  if (state !== "lost" && state !== "apart") return null;
  return (
    <div class={`connection ${state}`}>
      <Notice tone="bad">
        <p>
          {state === "lost" ? (
            <>
              <strong>This dispatcher does not answer.</strong> The system may well be working.
              {lastAnswer > 0 && ` What you see is from ${timeOfDay(lastAnswer)} UTC.`}
            </>
          ) : (
            <>
              <strong>This dispatcher has no leader, is behind or is draining.</strong> What it shows may be out of
              date.
            </>
          )}
        </p>
        <p class="row">
          {others.map(({ id, http }) => (
            <a class="button" key={id} href={`${http}/${location.hash}`}>
              Go on at {id}
            </a>
          ))}
        </p>
      </Notice>
    </div>
  );
}

/** The system's health, or that it is not known. */
export function Health() {
  const maySee = useSession().may("apply");
  const [status, { state }] = [useStatus(maySee), useContact()];
  const { data } = status;
  useEffect(() => {
    if (!data) return;
    const others = data.members.flatMap(({ id, http, state }) =>
      http && state !== "down" && id !== data.answered_by ? [{ id, http }] : [],
    );
    if (JSON.stringify(others) !== JSON.stringify(peers.value)) peers.set(others);
  }, [data]);
  const isUnknown = useIsStale(status) || state === "lost";
  if (!maySee || !data) return null;
  const tone = ({ healthy: "good", degraded: "warn" } as const)[data.health] ?? "bad";
  return (
    <a class="health" href={link("")}>
      <span class="muted">{data.name}</span>{" "}
      <Badge tone={isUnknown ? "plain" : tone}>{isUnknown ? "unknown" : data.health}</Badge>
    </a>
  );
}
