// Who is signed in, what they may do, and their drafts.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { kept, keptKeys } from "../lib/kept";
import { useStore } from "../lib/store";
import { token } from "./client";
import type { Schemas } from "./types";

export type Right = "send" | "tables" | "subscribe" | "apply" | "admin";

export const Session = createContext<Schemas["Token"]>({ rights: [] });

export function useSession(): Schemas["Token"] & { may: (...rights: Right[]) => boolean } {
  const session = useContext(Session);
  return { ...session, may: (...rights) => rights.every((right) => session.rights.includes(right)) };
}

const draftsOf = (name: string | null | undefined): string => `draft/${name ?? ""}/`;

/** It outlives the page, the tab and the token's expiry. Only a token of the same name sees it. */
export function useDraft<T>(name: string): [T | undefined, (draft: T | undefined) => void] {
  const store = kept<T>(draftsOf(useSession().name) + name.toLowerCase());
  return [useStore(store), (draft) => store.set(draft)];
}

/** The page starts anew, so that nothing of an earlier token's is left in its memory. */
export function signIn(text: string): void {
  token.set(text);
  location.reload();
}

/** Leaves nothing of the team's in the browser, in storage or in memory. */
export function signOut(name: string): void {
  const drafts = keptKeys(draftsOf(name));
  if (drafts.length && !confirm("Signing out discards the drafts that you have not applied.")) return;
  for (const key of drafts) kept(key).set(undefined);
  token.set(null);
  location.reload();
}
