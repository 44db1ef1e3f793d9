//! How far the accumulators that are in sync have the shards' output durably.
//!
//! An accumulator may read only a shard's other replica, so its beacon counts as well as what it says when it reads.

use std::collections::BTreeMap;

use epzilla_catalog::InSync;
use epzilla_common::MemberId;
use epzilla_model::Position;
use parking_lot::Mutex;

use crate::node::Node;

/// By accumulator and folder. Holds only those that are in sync.
#[derive(Default)]
pub struct Readers(Mutex<BTreeMap<(MemberId, u64), Position>>);

impl Node {
    /// Notes what a reader says that it has. If it is in sync, returns the most that it is known to have.
    pub fn note_durable(&self, reader: &MemberId, durable: Position) -> Option<Position> {
        let topology = self.topology();
        let row = topology.get::<InSync>(reader)?;
        // One that has come back without its folder is not the one that the row names.
        if self.member.directory().get(reader).is_some_and(|seen| seen.beacon.folder != row.folder) {
            return None;
        }
        {
            let mut said = self.readers.0.lock();
            said.retain(|(id, folder), _| InSync::holds(&topology, id, *folder));
            let known = said.entry((reader.clone(), row.folder)).or_default();
            *known = durable.max(*known);
        }
        Some(self.durable_at(row))
    }

    /// All who are in sync have the output before it. While there is none, all output is still needed.
    pub fn durable(&self) -> Position {
        self.topology().all::<InSync>().map(|row| self.durable_at(row)).min().unwrap_or_default()
    }

    fn durable_at(&self, InSync { accumulator, folder }: &InSync) -> Position {
        let beacon = self.member.directory().get(accumulator).map(|seen| seen.beacon);
        let announced = beacon.filter(|beacon| beacon.folder == *folder).map(|beacon| beacon.vitals.position);
        let said = self.readers.0.lock().get(&(accumulator.clone(), *folder)).copied();
        said.max(announced).unwrap_or_default()
    }
}
