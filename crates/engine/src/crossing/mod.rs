//! Rows on their way from one shard to an operator of a later stage in another.
//!
//! A row keeps its position, and the operator takes it there as it would one from its own shard. So a shard may apply a
//! position only once all that feed it have, and then gives what one shard with all slots would.

mod parcel;

use std::collections::hash_map::Entry;

use bytes::Bytes;
use epzilla_model::{Digest, KeyHash, Position, SlotRange, StageSlot};
use epzilla_sql::TwoSteps;
pub use parcel::{Parcel, Unpacking};

use crate::HashMap;
use crate::network::NodeId;
use crate::operator::Aggregated;
use crate::row::{Row, Spares};

/// Which of the work is a shard's.
#[derive(Clone, Copy)]
pub struct Share {
    pub slots: SlotRange,
    /// The others it computes only to feed these.
    pub reported: SlotRange,
    /// Whether rows leave for the shards that have later slots. If not, they are dropped.
    pub is_linked: bool,
    /// Whether rows leave as sums where they can.
    pub sums_up: bool,
    /// Whether an operator that can take sums gets its events through `Stage::SUMS`.
    pub has_sums_stage: bool,
}

impl Share {
    pub fn of(slots: SlotRange) -> Self {
        Self { slots, reported: slots, is_linked: false, sums_up: false, has_sums_stage: false }
    }
}

pub struct Crossing {
    pub position: Position,
    /// Its state identity.
    pub operator: Digest,
    pub port: u32,
    pub row: Row,
    /// Of all rows of its group that the sender has had up to some later position. The operator adds them all at once,
    /// which changes nothing, since the group cannot close before the last of them.
    pub sum: Option<Box<Aggregated>>,
}

/// A sum ends at the next multiple of so many positions, and where the caller says. So all replicas make the same sums, and a
/// reader can go on at another from any position.
const SUM_SPAN: u64 = 1_024;

/// The rows that are to leave.
#[derive(Default)]
pub struct Outflow {
    pub rows: Vec<(StageSlot, Crossing)>,
    /// Those that may still grow, by their operator, span and group.
    sums: HashMap<(NodeId, u64, KeyHash), (StageSlot, Crossing)>,
}

impl Outflow {
    /// Adds the row to the sum of its group, or lets it begin one.
    pub fn sum_up(
        &mut self,
        (node, key, plan): (NodeId, &[usize], &TwoSteps),
        (slot, mut crossing): (StageSlot, Crossing),
        spares: &mut Spares,
    ) {
        let (row, columns) = (&crossing.row, || key.iter().chain(&plan.groups).copied());
        let group = KeyHash::of(columns().map(|column| &row.values[column]));
        match self.sums.entry((node, crossing.position.0 / SUM_SPAN, group)) {
            Entry::Vacant(place) => {
                let sum = crossing.sum.insert(Box::new(Aggregated::new(&plan.aggregates, row.stamp)));
                sum.add_untraced(&plan.aggregates, row);
                place.insert((slot, crossing));
            }
            Entry::Occupied(place) => match place.into_mut() {
                (_, Crossing { row: first, sum: Some(sum), .. })
                    if columns().all(|column| first.values[column] == row.values[column]) =>
                {
                    sum.add_untraced(&plan.aggregates, row);
                    spares.give(crossing.row);
                }
                _ => self.rows.push((slot, crossing)),
            },
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len() + self.sums.len()
    }

    pub fn end_sums(&mut self) {
        self.rows.extend(self.sums.drain().map(|(_, sum)| sum));
    }

    /// Those before the first sum that can still grow at `position`, and up to where that is.
    pub fn take(&mut self, position: Position, spares: &mut Spares) -> (Parcel, Position) {
        let ended = self.sums.extract_if(|(_, span, _), _| *span < position.0 / SUM_SPAN);
        self.rows.extend(ended.map(|(_, sum)| sum));
        if !self.rows.is_sorted_by_key(|(_, it)| it.position) {
            self.rows.sort_by_key(|(_, it)| it.position);
        }
        let until = self.sums.values().map(|(_, sum)| sum.position).fold(position, Position::min);
        let count = self.rows.partition_point(|(_, it)| it.position < until);
        let parcel = Parcel::of(&self.rows[..count]);
        self.rows.drain(..count).for_each(|(_, it)| spares.give(it.row));
        (parcel, until)
    }
}

/// The rows that have come, until their positions are applied.
#[derive(Clone, Default)]
pub struct Inflow(Vec<Unpacking>);

impl Inflow {
    pub fn add(&mut self, rows: Bytes) {
        self.0.extend((!rows.is_empty()).then(|| Unpacking(rows)));
    }

    #[inline]
    pub fn first_position(&self) -> Option<Position> {
        self.0.iter().filter_map(Unpacking::position).min()
    }

    /// In no particular order.
    pub fn take_before(&mut self, end: Position, spares: &mut Spares, rows: &mut Vec<Crossing>) {
        self.0.retain_mut(|unpacking| {
            rows.extend(std::iter::from_fn(|| unpacking.next_before(end, spares)));
            unpacking.position().is_some()
        });
    }
}
