//! Where a shard's work goes. It counts rows and reads no clock, and nothing here changes an alert.

use std::cell::LazyCell;

use epzilla_model::{Name, Slot, Value};

use super::Shard;
use crate::HashMap;

/// What a row costs in an operator, where an event that enters costs 1.
const ROW_COST: u64 = 4;
/// The meter's units in one of these.
const METERED: u64 = 50;

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub by_slot: Vec<u64>,
    /// The heaviest first.
    pub by_definition: Vec<(Name, u64)>,
    /// Of the busiest operator: one of its definitions, and the key that has most of its rows.
    pub hot_key: Option<(Name, Vec<Value>)>,
}

impl Shard {
    /// All its work so far.
    pub fn effort(&self) -> u64 {
        self.schedule.tally.events + ROW_COST * self.schedule.tally.rows + self.scratch.meter.spent / METERED
    }

    /// Since the counts were last reset.
    pub fn usage(&self) -> Usage {
        let mut by_definition = HashMap::<&Name, u64>::default();
        let mut share_out = |cost: u64, owners: Vec<_>| {
            let each = cost.div_ceil(owners.len().max(1) as u64);
            owners.into_iter().for_each(|owner| *by_definition.entry(owner).or_default() += each);
        };
        let (mut events, mut readers) = (0, LazyCell::new(|| self.network.readers_of_sources()));
        for source in self.network.sources.values().filter(|source| self.schedule.recent_events(source.clock) > 0) {
            events += self.schedule.recent_events(source.clock);
            share_out(
                self.schedule.recent_events(source.clock),
                LazyCell::force_mut(&mut readers).remove(&source.node).unwrap_or_default(),
            );
        }
        let busy = || self.schedule.operators.iter().map(|(_, it)| it).filter(|it| it.recent_rows > 0);
        busy().for_each(|it| share_out(ROW_COST * it.recent_rows, self.network.owners(it.node).collect()));
        for (node, units) in self.scratch.meter.recent() {
            events += units / METERED;
            share_out(units / METERED, self.network.owners(node).collect());
        }

        let busiest = busy().max_by_key(|it| it.recent_rows);
        let hot_key =
            busiest.and_then(|it| Some((self.network.owners(it.node).min()?.clone(), it.operator.hot_key()?)));
        let mut by_definition: Vec<_> = by_definition.into_iter().map(|(name, cost)| (name.clone(), cost)).collect();
        by_definition.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        // Events follow the rows where there are any, and else spread evenly.
        let rows = self.schedule.tally.recent_by_slot.iter().sum::<u64>() * ROW_COST;
        let even = events.saturating_sub(rows).div_ceil(self.slots.count() as u64);
        let cost =
            |(slot, rows): (usize, &u64)| ROW_COST * rows + u64::from(self.slots.contains(Slot(slot as u8))) * even;
        Usage {
            by_slot: self.schedule.tally.recent_by_slot.iter().enumerate().map(cost).collect(),
            by_definition,
            hot_key,
        }
    }

    pub fn reset_usage(&mut self) {
        self.schedule.reset_recent();
        self.meter().reset_recent();
    }
}
