//! How much state a shard and its definitions hold, and what they wait for.

use std::iter::Sum;

use epzilla_model::{Name, Time};

use super::Shard;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateSize {
    pub keys: usize,
    /// Those that wait for the watermark, and those that are kept.
    pub rows: usize,
}

impl Sum for StateSize {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |all, one| Self { keys: all.keys + one.keys, rows: all.rows + one.rows })
    }
}

/// What could still give rows without another event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pending {
    /// Absences, windows and patterns that time has yet to decide.
    pub deadlines: u64,
    /// The other rows that wait for the watermark.
    pub waiting_rows: u64,
}

/// Of one definition, with all that it reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub size: StateSize,
    /// An estimate.
    pub bytes: u64,
    /// Of the streams on which its rows wait, the one with the least watermark.
    pub held_by: Option<Name>,
    /// The watermark must pass this time for the first of its waiting rows and deadlines.
    pub due: Option<Time>,
}

impl Shard {
    pub fn state_size(&self) -> StateSize {
        self.schedule.operators.iter().map(|(_, scheduled)| scheduled.operator.size()).sum()
    }

    /// Of one definition, with all that it reads. It takes a pass over their keys.
    pub fn pending(&self, definition: &Name) -> Pending {
        let mut all = Pending::default();
        for id in self.network.operators_of(definition) {
            let Pending { deadlines, waiting_rows } = self.schedule.operators[id as usize].operator.pending();
            (all.deadlines, all.waiting_rows) = (all.deadlines + deadlines, all.waiting_rows + waiting_rows);
        }
        all
    }

    pub fn holding(&self, definition: &Name) -> Holding {
        let ids = self.network.operators_of(definition);
        let operators = ids.iter().map(|&id| &self.schedule.operators[id as usize]);
        let bytes = operators.clone().map(|scheduled| scheduled.operator.bytes()).sum();
        let due = operators.clone().filter_map(|it| Some(it.operator.next_due()?.plus(it.lag))).min();
        let sizes: Vec<_> = operators.map(|scheduled| (scheduled.operator.size(), &scheduled.streams)).collect();
        let waits = sizes.iter().filter(|(size, _)| size.rows > 0).flat_map(|(_, streams)| streams.iter());
        let slowest = waits.map(|&stream| (self.schedule.watermark(stream), self.schedule.name(stream))).min();
        Holding {
            size: sizes.iter().map(|(size, _)| *size).sum(),
            bytes,
            due,
            held_by: slowest.map(|(_, name)| name.clone()),
        }
    }
}
