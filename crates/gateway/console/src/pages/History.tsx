import { useAddress } from "../lib/address";
import { Revisions } from "../parts/Revisions";
import { Card, Heading } from "../ui/basics";
import { Filter } from "../ui/Filter";

export function History() {
  return (
    <>
      <Heading
        title="History"
        lead="Each apply that has changed something. Rolling one back makes its definitions what they were before it."
      />
      <div class="filters" role="search">
        <Filter name="name" label="Definition" placeholder="A whole name, also of one that was dropped" />
      </div>
      <Card>
        <Revisions name={useAddress().parameters.get("name")?.trim()} />
      </Card>
    </>
  );
}
