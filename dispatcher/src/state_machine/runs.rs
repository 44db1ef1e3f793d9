//! What the entries of background runs do: deliver their alerts, and give their definitions back to the shards.

use std::sync::Arc;

use epzilla_catalog::{Commit, Counts, Delivered, Row, Run, RunEnd, Write};
use epzilla_common::RunId;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_protocol::log::Rejoining;
use epzilla_protocol::runs::Deliver;

use super::decision::Effect;
use super::{Outcome, StateMachine, Transition};

impl StateMachine {
    /// `None` if the run has ended, or no longer has so many members.
    pub fn delivered(&self, run: RunId, members: usize) -> Option<Delivered> {
        let run = self.catalog.get::<Run>(run).filter(|run| run.end.is_none() && run.members.len() == members)?;
        Some(run.delivered(&self.catalog))
    }

    /// Of two replicas that deliver the same stretch, the first counts. Only records take a position.
    pub(super) fn deliver(&mut self, delivery: &Deliver) -> (Outcome, Option<Transition>) {
        let Deliver { run, members, from, to, entry, arrival, records } = delivery;
        let mut delivered = match self.delivered(*run, *members) {
            Some(delivered) if delivered.mark == *from => delivered,
            other => return (Outcome::Delivered(other.map(|delivered| delivered.mark)), None),
        };
        (delivered.mark, delivered.entry) = (to.clone(), delivered.entry.max(*entry));
        delivered.arrival = delivered.arrival.max(*arrival);
        for record in records {
            *delivered.counts.entry(record.item.name.clone()).or_default() += Counts::one(record.item.is_reject());
        }
        self.catalog.write(&[Write::Put(delivered.into_record())]);
        let transition = Some(Transition::new(Effect::Delayed, 1)).filter(|_| !records.is_empty());
        (Outcome::Delivered(Some(to.clone())), transition)
    }

    /// The shards give the alerts that the runs have not delivered. The entry takes a position for each that those may
    /// be at, so that they keep their order.
    pub(super) fn rejoin(&mut self, guard: &Commit, ids: &[RunId]) -> Answer<Transition> {
        let rejoining = |id: &RunId| {
            let run = self.catalog.get::<Run>(*id).filter(|run| run.end.is_none())?;
            let delivered = Some(run.delivered(&self.catalog)).filter(|delivered| delivered.mark.seen.is_empty())?;
            let end = Some(RunEnd { at: self.position, rejoins: true });
            Some(Rejoining { run: Run { end, ..run.clone() }, delivered })
        };
        let all = ids.iter().map(rejoining).collect::<Option<Arc<[_]>>>().filter(|_| self.catalog.admits(guard));
        let all = all.ok_or_else(|| Cause::Conflict.because("the runs are no longer ready to rejoin"))?;
        self.catalog.write(&Vec::from_iter(all.iter().map(|it| Write::Put(it.run.clone().into_record()))));
        let undelivered = self.position.0.saturating_sub(Rejoining::first_undelivered(&all).0);
        Ok(Transition::new(Effect::Rejoin(all), 1 + undelivered as usize))
    }
}
