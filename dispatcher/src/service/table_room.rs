//! Refuses rows for a table that its nodes could not hold. Unlike a trigger's state, a table cannot be shed.

use std::collections::BTreeMap;

use epzilla_catalog::{Catalog, Holders, Input, Replicas};
use epzilla_common::Role;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_definitions::{Inserted, Plan};
use epzilla_model::{Name, Value};
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::definitions::{Applied, Effect, Kind};

use super::{Service, backlog};
use crate::state_machine::Content;

/// What a row takes in a node besides its values, with its indexes.
const ROW_BYTES: u64 = 56;
/// About the most by which a batch grows in a node.
const GROWTH: u64 = 8;

impl Service {
    /// Why the batch must be refused for good. `Busy` if it may fit once the nodes have taken what is on its way.
    pub fn lack_of_table_room(&self, content: &Content) -> Answer<Option<String>> {
        let inserted =
            Inserted { table: content.target.clone(), rows: content.rows, bytes: content.batch.len() as u64 };
        self.lack_of_room_for(&self.catalog(), &[inserted], content.replace)
    }

    /// The same, for the rows that an apply inserts.
    pub fn check_table_room(&self, plan: &Plan, report: &Applied) -> Answer<()> {
        if plan.inserted.is_empty() {
            return Ok(());
        }
        let mut after = self.catalog();
        after.write(&plan.commit.writes);
        let mut tables = report.outcomes.iter().filter(|it| it.kind == Kind::Table);
        let replaces =
            report.retracted_rows > 0 || tables.any(|it| matches!(it.effect, Effect::Dropped | Effect::Replaced));
        self.lack_of_room_for(&after, &plan.inserted, replaces)?.map_or(Ok(()), |why| Err(Cause::Invalid.because(why)))
    }

    /// Where it `replaces` rows, it is not known how much that frees, so all that the tables hold counts as room.
    fn lack_of_room_for(&self, catalog: &Catalog, all: &[Inserted], replaces: bool) -> Answer<Option<String>> {
        let mut tables = BTreeMap::<&Name, u64>::new();
        for Inserted { table, rows, bytes } in all {
            if let Some((_, input)) = catalog.get::<Holders>(table).zip(catalog.get::<Input>(table)) {
                let each = ROW_BYTES + (input.columns.len() * size_of::<Value>()) as u64;
                *tables.entry(table).or_default() += bytes + rows * each;
            }
        }
        if tables.is_empty() {
            return Ok(None);
        }
        let (directory, mut is_tight) = (self.member.directory(), None);
        let nodes = directory.live(Role::Node);
        let room_of = |node: &Beacon| {
            let load = &node.vitals.load;
            load.table_room.map_or(u64::MAX, |room| if replaces { room + load.table_bytes } else { room })
        };
        let passed = backlog::in_sync(catalog, |id| directory.get(id)).into_iter().map(|(position, _)| position).max();
        let on_its_way = passed.map_or(0, |passed| GROWTH * self.applied.past(passed).bytes);
        let roomiest = nodes.iter().max_by_key(|node| room_of(node)).map(|node| &node.id);
        // A shard that has no nodes yet can get no better than that one.
        let holds = |node: &Beacon, table: &Name| {
            let mut rows =
                catalog.all::<Replicas>().filter(|row| Holders::include(catalog, table, row.shard)).peekable();
            if rows.peek().is_some() {
                rows.any(|row| row.nodes.contains(&node.id))
            } else {
                Some(&node.id) == roomiest
            }
        };
        for node in &nodes {
            let own = Vec::from_iter(tables.iter().filter(|(table, _)| holds(node, table)));
            let Some((table, _)) = own.iter().max_by_key(|(_, bytes)| *bytes) else { continue };
            let (id, room, needed) = (&node.id, room_of(node), own.iter().map(|(_, bytes)| *bytes).sum::<u64>());
            if needed > room {
                let (left, help) = (room >> 20, "delete rows, or give the nodes more memory");
                return Ok(Some(format!(
                    "{id} has {left} MiB left for tables, too little for more rows of `{table}`; {help}"
                )));
            } else if needed + on_its_way > room {
                is_tight = Some(id);
            }
        }
        is_tight.map_or(Ok(None), |id| {
            Err(Cause::Busy.because(format!("{id} has little room for tables, and has yet to take earlier rows")))
        })
    }
}
