//! Where a shard's work goes. It counts rows and reads no clock, and nothing here changes an alert.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use epzilla_model::{Name, SlotRange, Stage, Value};

use super::Shard;
use crate::HashMap;

/// What a row costs in an operator, where an event that enters costs 1.
const ROW_COST: u64 = 4;
/// What it costs to send a row to another shard, and again to receive it.
const CROSSING_COST: u64 = 2;
/// The meter's units in one of these.
const METERED: u64 = 50;

#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// By `StageSlot`, up to the last that has any.
    pub by_slot: Vec<u64>,
    /// For each stage, the rows that it has had from earlier ones. Those that would come as a few sums are left out.
    pub fed: Vec<(Stage, u64)>,
    /// The heaviest first.
    pub by_definition: Vec<(Name, u64)>,
    /// Of the busiest operator: one of its definitions, and the key that has most of its rows.
    pub hot_key: Option<(Name, Vec<Value>)>,
    /// Whether `Stage::SUMS` could take the first step for that, and does not yet.
    pub takes_sums: bool,
}

impl Shard {
    /// All its work so far.
    pub fn effort(&self) -> u64 {
        let tally = &self.schedule.tally;
        tally.events + ROW_COST * tally.rows + CROSSING_COST * tally.crossed + self.scratch.meter.spent / METERED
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
        let busiest = busy().max_by_key(|it| it.recent_rows);
        let hot_key =
            busiest.and_then(|it| Some((self.network.owners(it.node).min()?.clone(), it.operator.hot_key()?)));
        let mut of_hot_key = 0;
        for (node, units) in self.scratch.meter.recent() {
            let is_hot = hot_key.as_ref().is_some_and(|(name, _)| self.network.owners(node).any(|owner| owner == name));
            *if is_hot { &mut of_hot_key } else { &mut events } += units / METERED;
            share_out(units / METERED, self.network.owners(node).collect());
        }

        let mut by_definition: Vec<_> = by_definition.into_iter().map(|(name, cost)| (name.clone(), cost)).collect();
        by_definition.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        let mut fed = BTreeMap::<_, u64>::new();
        for (scheduled, staging) in busy().map(|it| (it, self.network.staging(it.node))) {
            if staging.is_fed
                && (self.network.two_steps(scheduled.node).is_none() || scheduled.operator.hot_key().is_none())
            {
                *fed.entry(staging.stage).or_default() += scheduled.recent_rows;
            }
        }
        let can_sum = |node| self.network.staging(node).reads_events && self.network.two_steps(node).is_some();
        let takes_sums = !self.share.has_sums_stage && busiest.is_some_and(|it| can_sum(it.node));
        Usage {
            by_slot: self.cost_by_slot(events, of_hot_key),
            fed: fed.into_iter().collect(),
            by_definition,
            hot_key,
            takes_sums,
        }
    }

    /// The cost of `events` follows the rows where there are any, and else spreads evenly.
    fn cost_by_slot(&self, events: u64, of_hot_key: u64) -> Vec<u64> {
        let tally = &self.schedule.tally;
        let mut costs = Vec::from_iter(tally.recent_by_slot.iter().map(|rows| ROW_COST * rows));
        let summed = ROW_COST * tally.recent_summed;
        let rest = events.saturating_sub(summed + costs.iter().sum::<u64>());
        costs.iter_mut().max().into_iter().for_each(|hottest| *hottest += of_hot_key);
        let own = |stage: Stage| self.share.slots.shared_with(stage.slots());
        let (sums, first) = (own(Stage::SUMS), own(Stage::FIRST));
        for (slots, cost) in [(sums, summed), (first.or(sums), rest)] {
            let each = cost.div_ceil(slots.map_or(1, SlotRange::count) as u64);
            slots.into_iter().flat_map(SlotRange::iter).for_each(|slot| costs[usize::from(slot.0)] += each);
        }
        costs.truncate(costs.iter().rposition(|cost| *cost > 0).map_or(0, |last| last + 1));
        costs
    }

    pub fn reset_usage(&mut self) {
        self.schedule.reset_recent();
        self.meter().reset_recent();
    }
}
