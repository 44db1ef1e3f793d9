//! Moves work from busy nodes to idle ones, and merges shards that have gone quiet. It owns no clock and no socket.
//!
//! Load is counted in threads that are kept busy. A round works on a model of the shards, one step after the other, and
//! its outcome is one transaction. Before that, the same steps are tried with state as the load, for nodes that are
//! running out of memory.

mod cut;
mod model;
mod quiet;
mod spread;
mod stages;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use epzilla_catalog::Commit;
use epzilla_common::{MemberId, ShardId};
use epzilla_member::Sighting;
use model::{Measure, Model};
use quiet::Quiet;
use spread::{FULL_OF_STATE, FULL_THREAD};
use tokio::time::Instant;

use super::PlacementFacts;
use super::loads::Loads;

/// After a change, the nodes' figures take this long to show only the new state.
const SETTLE: Duration = Duration::from_millis(1_100);
const BUSY_LOOK_EVERY: Duration = Duration::from_millis(500);
const QUIET_LOOK_EVERY: Duration = Duration::from_secs(2);

pub struct Balancer {
    paused: Instant,
    looked: Instant,
    /// The nodes that were overloaded at the last look, if that has called for a move. One look alone may see a burst,
    /// and among many nodes there is always one.
    suspects: Option<BTreeSet<MemberId>>,
    quiet: Quiet,
}

impl Balancer {
    pub fn new(now: Instant) -> Self {
        Self { paused: now, looked: now, suspects: None, quiet: Quiet::default() }
    }

    /// Something is on the move.
    pub fn pause(&mut self, now: Instant) {
        (self.paused, self.suspects) = (now, None);
    }

    /// Whether the nodes are worth asking, judging by their beacons.
    pub fn is_due(&mut self, facts: &PlacementFacts) -> bool {
        let (limits, now) = (&facts.settings.balance, facts.listening.now);
        let is_busy = |seen: &Sighting| {
            let load = seen.beacon.vitals.load;
            seen.is_live
                && (load.busy >= limits.above
                    || load.state >= FULL_OF_STATE
                    || f64::from(load.busiest_shard) >= 100.0 * FULL_THREAD)
        };
        let is_busy = facts.sightings.iter().any(is_busy);
        if !is_busy && !quiet::has_candidates(facts) {
            self.quiet = Quiet::default();
            return false;
        }
        let every = if is_busy { BUSY_LOOK_EVERY } else { QUIET_LOOK_EVERY };
        let is_due = limits.enabled && now - self.paused >= SETTLE && now - self.looked >= every;
        self.looked = if is_due { now } else { self.looked };
        is_due
    }

    /// The transaction, and the moves of state for which it must be a barrier.
    pub fn review(&mut self, facts: &PlacementFacts, loads: &Loads) -> Option<(Commit, Vec<(ShardId, ShardId)>)> {
        let mut model = Model::new(facts, loads, Measure::Memory)?;
        let full = spread::overloaded(&model);
        spread::spread(&mut model, &full);
        if !model.history.is_empty() {
            self.pause(facts.listening.now);
            return Some(model.finish());
        }
        let mut model = Model::new(facts, loads, Measure::Time)?;
        self.quiet.observe(&model);
        let (overloaded, suspects) = (spread::overloaded(&model), self.suspects.take());
        spread::spread(&mut model, &suspects.as_ref().map_or(overloaded.clone(), |suspects| suspects & &overloaded));
        if model.history.is_empty() {
            self.quiet.merge(&mut model);
        } else if suspects.is_none() {
            self.suspects = Some(overloaded);
            return None;
        }
        (!model.history.is_empty()).then(|| {
            self.pause(facts.listening.now);
            model.finish()
        })
    }
}
