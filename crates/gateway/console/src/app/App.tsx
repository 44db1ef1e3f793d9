// Asks for a token if the system wants one, and else shows the page of the address.

import { useQuery } from "@tanstack/preact-query";
import { call, Failure, route, token } from "../api/client";
import { Session } from "../api/session";
import type { Schemas } from "../api/types";
import { useStore } from "../lib/store";
import { Waiting } from "../ui/Loaded";
import { Connection } from "./Connection";
import { Frame } from "./Frame";
import { SignIn } from "./SignIn";

const isRefusal = (error: Error | null): error is Failure => error instanceof Failure && error.status === 401;

export function App() {
  const offered = useStore(token);
  const session = useQuery({
    queryKey: ["token"],
    // A refusal is an answer, so that the form stays while it is asked again.
    queryFn: () =>
      call<Schemas["Token"]>(route("token"), { seconds: 5 }).catch((error: Error) => {
        if (isRefusal(error)) return error.message;
        throw error;
      }),
    refetchInterval: ({ state }) => (state.error ? 2000 : false),
  });
  if (typeof session.data === "string") return <SignIn refusal={offered ? session.data : undefined} />;
  if (!session.data) {
    return (
      <main class="alone">
        <Connection />
        <Waiting>{session.error ? `Trying again: ${session.error.message}` : "Connecting"}</Waiting>
      </main>
    );
  }
  return (
    <Session.Provider value={session.data}>
      <Frame />
    </Session.Provider>
  );
}
