//! A shard's place in its shard group, and the events that it needs there.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Input, Key, Row, Shard, Table, Write};
use epzilla_common::ShardId;
use epzilla_model::{Name, Route, SlotRange, Stage};
use epzilla_protocol::excerpt::Selection;
use epzilla_sql::Destination;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assignment {
    pub shard: ShardId,
    /// `None` before the shard exists, and after it has been merged away.
    pub shard_group: Option<ShardId>,
    pub slots: SlotRange,
}

impl Assignment {
    pub fn of(shard: ShardId, row: Option<&Shard>) -> Self {
        Self { shard, shard_group: row.map(|row| row.shard_group), slots: row.map_or(SlotRange::ALL, |row| row.slots) }
    }

    #[must_use]
    pub fn after(self, writes: &[Write]) -> Self {
        writes.iter().fold(self, |assignment, write| match write {
            Write::Put(record) => Shard::of(record)
                .filter(|row| row.id == assignment.shard)
                .map_or(assignment, |row| Self::of(row.id, Some(row))),
            Write::Delete(Table::Shard, Key::Shard(shard)) if *shard == assignment.shard => Self::of(*shard, None),
            Write::Delete(..) => assignment,
        })
    }

    /// Whether an engine that has run here can go on there.
    pub fn leads_to(self, next: Self) -> bool {
        self.slots == next.slots && (self.shard_group.is_none() || self.shard_group == next.shard_group)
    }
}

/// Those of all definitions that the shard has had. One too many only costs events that are not needed.
pub type Routes = BTreeSet<(Name, Route<Name>, Destination)>;

pub fn selection(routes: &Routes, (slots, has_sums_stage): (SlotRange, bool), catalog: &Catalog) -> Selection {
    let mut by_stream = BTreeMap::<Name, Vec<_>>::new();
    for (stream, route, Destination { stage, takes_sums }) in routes {
        let columns = catalog.get::<Input>(stream).map_or(&[][..], |input| &input.columns);
        let placed = match has_sums_stage && *takes_sums {
            true => (Stage::SUMS, Route::Event),
            false => (*stage, route.through(|name| columns.iter().position(|(column, _)| column == name))),
        };
        by_stream.entry(stream.clone()).or_default().extend(slots.has_any_of(placed.0).then_some(placed));
    }
    let takes_all = |(stage, route): &(Stage, _)| {
        *route == Route::Everywhere || slots.shared_with(stage.slots()) == Some(stage.slots())
    };
    by_stream.retain(|_, routes| !routes.iter().any(takes_all));
    Selection { slots, routes: by_stream.into_iter().collect() }
}
