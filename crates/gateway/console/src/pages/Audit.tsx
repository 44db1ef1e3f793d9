import { route } from "../api/client";
import { usePolled } from "../api/queries";
import type { Schemas } from "../api/types";
import { linkWith, useAddress } from "../lib/address";
import { Card, Heading, Time } from "../ui/basics";
import { Filter } from "../ui/Filter";
import { Loaded } from "../ui/Loaded";
import { LiveTable, Pager } from "../ui/Table";

const PAGE_ROWS = 100;

export function Audit() {
  const { parameters } = useAddress();
  const [from, token] = [parameters.get("from"), parameters.get("token")?.trim()];
  const trail = usePolled<Schemas["Acts"]>(route("audit"), { order: "newest", after: from, token }, { every: 10 });
  return (
    <>
      <Heading title="Audit" lead="Who has changed what, the newest first. Without credentials, acts have no token." />
      <div class="filters" role="search">
        <Filter name="token" label="Token" placeholder="A holder's whole name" />
      </div>
      <Card>
        <Loaded query={trail}>
          {({ acts }) => (
            <>
              <LiveTable
                view={JSON.stringify([from, token])}
                rows={acts.slice(0, PAGE_ROWS)}
                rowKey={(it) => it.number}
                empty="Nothing has been recorded."
                columns={[
                  { title: "Time (UTC)", kind: "bare", cell: (it) => <Time of={it.time} /> },
                  { title: "Token", cell: (it) => it.token },
                  { title: "Action", kind: "bare", cell: (it) => it.action },
                  { title: "Detail", kind: "main", cell: (it) => it.detail },
                ]}
              />
              <Pager
                links={[
                  ["Newest", from && linkWith({ from: null })],
                  ["Older", acts.length > PAGE_ROWS && linkWith({ from: acts[PAGE_ROWS - 1]?.number })],
                ]}
              />
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}
