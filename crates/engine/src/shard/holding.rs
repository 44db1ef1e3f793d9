//! How much state a shard and its definitions hold, and what they wait for.

use std::iter::Sum;

use epzilla_model::Name;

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

/// Of one definition, with all that it reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub size: StateSize,
    /// Of the streams on which its rows wait, the one with the least watermark.
    pub held_by: Option<Name>,
}

impl Shard {
    pub fn state_size(&self) -> StateSize {
        self.schedule.operators.iter().map(|(_, scheduled)| scheduled.operator.size()).sum()
    }

    pub fn holding(&self, definition: &Name) -> Holding {
        let operators =
            self.network.operators_of(definition).into_iter().map(|id| &self.schedule.operators[id as usize]);
        let sizes: Vec<_> = operators.map(|scheduled| (scheduled.operator.size(), &scheduled.streams)).collect();
        let waits = sizes.iter().filter(|(size, _)| size.rows > 0).flat_map(|(_, streams)| streams.iter());
        let slowest = waits.map(|&stream| (self.schedule.watermark(stream), self.schedule.name(stream))).min();
        Holding { size: sizes.iter().map(|(size, _)| *size).sum(), held_by: slowest.map(|(_, name)| name.clone()) }
    }
}
