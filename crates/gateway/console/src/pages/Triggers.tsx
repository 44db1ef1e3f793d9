import { Plus } from "lucide-preact";
import { route } from "../api/client";
import { usePolled } from "../api/queries";
import type { Status } from "../api/types";
import { amend, link, linkWith, useAddress } from "../lib/address";
import { number } from "../lib/format";
import { TRIGGER_COLUMNS } from "../parts/triggers";
import { Card, type Choices, Heading, Select } from "../ui/basics";
import { Filter, FIRST_PAGE } from "../ui/Filter";
import { Loaded } from "../ui/Loaded";
import { LiveTable, Pager } from "../ui/Table";

const PAGE_ROWS = 50;
const ORDERS: Choices = [
  ["", "Name"],
  ["alerts", "Most alerts"],
  ["rejects", "Most rejects"],
  ["busy", "Most CPU"],
  ["memory", "Most memory"],
];

export function Triggers() {
  const { parameters } = useAddress();
  const [text, order, offset] = [
    parameters.get("text"),
    parameters.get("order") ?? "",
    Number(parameters.get("offset")) || 0,
  ];
  const status = usePolled<Status>(
    route("status"),
    { text, order, offset, limit: PAGE_ROWS },
    { every: 3, keepsPrevious: true },
  );
  return (
    <>
      <Heading title="Triggers" lead="Counts are of each one's live version.">
        <a class="button primary" href={link("editor")}>
          <Plus /> New trigger
        </a>
      </Heading>
      <div class="filters" role="search">
        <Filter name="text" label="Search" placeholder="A name, an owner, or a state such as paused" />
        <Select label="Order" choices={ORDERS} value={order} onChange={(order) => amend({ ...FIRST_PAGE, order })} />
      </div>
      <Card>
        <Loaded query={status}>
          {({ triggers, trigger_count }) => (
            <>
              <LiveTable
                view={JSON.stringify([text, order, offset, status.isPlaceholderData])}
                rows={triggers}
                rowKey={(it) => it.name}
                columns={Object.values(TRIGGER_COLUMNS)}
                empty={
                  text || offset ? (
                    "No trigger matches."
                  ) : (
                    <>
                      There are no triggers yet. <a href={link("start")}>Get started</a>
                    </>
                  )
                }
              />
              <Pager
                links={[
                  ["Previous", offset > 0 && linkWith({ offset: Math.max(0, offset - PAGE_ROWS) || null })],
                  ["Next", offset + PAGE_ROWS < trigger_count && linkWith({ offset: offset + PAGE_ROWS })],
                ]}
              >
                {triggers.length > 0 &&
                  `${number(offset + 1)}–${number(offset + triggers.length)} of ${number(trigger_count)}`}
              </Pager>
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}
