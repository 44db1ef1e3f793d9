// The editor, with the live definitions to complete from and to check against.

import { keepPreviousData, useQuery } from "@tanstack/preact-query";
import { call, route } from "../api/client";
import { useDefinitions } from "../api/queries";
import type { Definition, Schemas } from "../api/types";
import { useSettled } from "../lib/store";
import { SqlEditor } from "../ui/SqlEditor";

const MOST_COMPLETED = 2000;

/** Streams and tables come first. */
export const useReadable = (): Definition[] =>
  useDefinitions({ kind: ["stream", "table", "view"], columns: true, limit: MOST_COMPLETED }, { every: 30 }).data
    ?.definitions ?? [];

/** What the compiler has said of the text, or of the last that someone has paused at. */
export function useChecked(typed: string) {
  const text = useSettled(typed);
  const { data } = useQuery({
    queryKey: ["polled", "check", text],
    async queryFn({ signal }) {
      if (!text.trim()) return { text, remarks: [], is_query: false };
      return {
        text,
        ...(await call<Schemas["Checked"]>(route("definitions", "check"), { method: "POST", body: text, signal })),
      };
    },
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  return data;
}

export function RuleEditor(props: { text: string; onChange: (text: string) => void; onRun?: () => void }) {
  return <SqlEditor {...props} readable={useReadable()} checked={useChecked(props.text)} />;
}
