//! Refuses rows for a table that its nodes could not hold. Unlike a trigger's state, a table cannot be shed.

use epzilla_catalog::{Holders, Replicas};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_model::Value;

use super::{Service, backlog};
use crate::state_machine::Content;

/// What a row takes in a node besides its values, with its indexes.
const ROW_BYTES: u64 = 56;
/// About the most by which a batch grows in a node.
const GROWTH: u64 = 8;

impl Service {
    /// Why the batch must be refused for good. `Busy` if it may fit once the nodes have taken what is on its way.
    pub fn lack_of_table_room(&self, content: &Content) -> Answer<Option<String>> {
        let (catalog, directory) = (self.catalog(), self.member.directory());
        let Some((_, input)) =
            catalog.get::<Holders>(&content.target).zip(catalog.get::<epzilla_catalog::Input>(&content.target))
        else {
            return Ok(None);
        };
        let holders = catalog.all::<Replicas>().filter(|row| Holders::include(&catalog, &content.target, row.shard));
        let nodes = holders.flat_map(|row| &row.nodes).filter_map(|node| directory.get(node)).filter(|it| it.is_live);
        let room = |seen: epzilla_member::Sighting| {
            let load = seen.beacon.vitals.load;
            Some((if content.replace { load.table_room? + load.table_bytes } else { load.table_room? }, seen.beacon.id))
        };
        let Some((room, node)) = nodes.filter_map(room).min() else { return Ok(None) };
        let needed =
            content.batch.len() as u64 + content.rows * (ROW_BYTES + (input.columns.len() * size_of::<Value>()) as u64);
        if needed > room {
            let (table, help) = (&content.target, "delete rows, or give the nodes more memory");
            return Ok(Some(format!(
                "{node} has {} MiB left for tables, too little for more rows of `{table}`; {help}",
                room >> 20
            )));
        }
        let passed = backlog::in_sync(&catalog, |id| directory.get(id)).into_iter().map(|(position, _)| position).max();
        if passed.is_some_and(|passed| needed + GROWTH * self.applied.past(passed).bytes > room) {
            return Err(
                Cause::Busy.because(format!("{node} has little room for tables, and has yet to take earlier rows"))
            );
        }
        Ok(None)
    }
}
