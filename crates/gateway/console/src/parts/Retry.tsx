// Sends an alert that was set aside once more.

import { RotateCw } from "lucide-preact";
import { call, route } from "../api/client";
import { useAction } from "../api/queries";
import { Failed } from "../ui/basics";

export const resend = (sink: string, id: string) =>
  call(route("sinks", sink, "refused", id, "resend"), { method: "POST", seconds: 45 });

export function Retry({ sink, id }: { sink: string; id: string }) {
  const retry = useAction(() => resend(sink, id));
  return (
    <>
      <button aria-busy={retry.isPending} onClick={() => retry.isPending || retry.mutate()}>
        <RotateCw /> Retry
      </button>
      <Failed error={retry.error} />
    </>
  );
}
