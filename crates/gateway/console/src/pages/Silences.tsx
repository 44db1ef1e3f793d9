import { call, route } from "../api/client";
import { useAction, usePolled } from "../api/queries";
import type { Schemas } from "../api/types";
import { NameLink, Values } from "../parts/values";
import { Card, Failed, Heading, Time } from "../ui/basics";
import { Loaded } from "../ui/Loaded";
import { Table } from "../ui/Table";

const Conditions = ({ of: { triggers, labels, columns, owner } }: { of: Schemas["Silence"] }) => (
  <span class="row">
    {triggers.map((name) => (
      <NameLink key={name} kind="trigger" name={name} />
    ))}
    {[columns, labels, owner ? { owner } : {}].map((it, nth) => (
      <Values key={nth} of={it} />
    ))}
  </span>
);

export function Silences() {
  const silences = usePolled<Schemas["Silences"]>(route("silences"), {}, { every: 5 });
  const end = useAction((id: string) => call(route("silences", id), { method: "DELETE" }));
  return (
    <>
      <Heading
        title="Silences"
        lead="Each keeps some alerts from every sink for a while. To add one, open an alert and choose Silence."
      />
      <Failed error={end.error} />
      <Card>
        <Loaded query={silences}>
          {({ silences }) => (
            <Table
              rows={silences}
              rowKey={(it) => it.id}
              empty="Nothing is silenced."
              columns={[
                { title: "Alerts", kind: "main", cell: (it) => <Conditions of={it} /> },
                { title: "Reason", kind: "main", cell: (it) => it.reason },
                { title: "From (UTC)", cell: (it) => <Time of={it.from} /> },
                { title: "Until (UTC)", cell: (it) => <Time of={it.until} /> },
                { title: "Action", kind: "bare", cell: (it) => <button onClick={() => end.mutate(it.id)}>End</button> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </>
  );
}
