//! On the leader: proposes each producer's batches in their order, without waiting for one to commit before the next.
//!
//! Pipelined batches overtake each other while they are decoded and relayed. The order here only saves them a refusal:
//! it is the state machine that decides.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::Act;
use epzilla_common::ProducerId;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_protocol::ingest::ALONE;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Service;
use super::relay::ForLeader;
use crate::state_machine::{Applied, Command, Outcome, Submission, Turn};

/// How long a batch waits for those before it.
const TURN_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AppendBatch {
    pub submission: Arc<Submission>,
    pub act: Option<Act>,
}

impl ForLeader for AppendBatch {
    async fn serve(self, service: Arc<Service>) -> Answer<Outcome> {
        let Submission { producer, sequence, .. } = *self.submission;
        let sequence = if sequence == ALONE { 0 } else { sequence };
        let turn = || service.applied.with(|state_machine| state_machine.turn(&self.submission));
        if let Turn::Past(receipt) = turn() {
            return Ok(Outcome::Acknowledged(receipt));
        }
        service.lack_of_room().map_or(Ok(()), |why| Err(Cause::Unavailable.because(why)))?;
        let lane = service.lanes.join(producer);
        service.wait_for_backlog().await?;
        if timeout(TURN_WAIT, lane.reach(sequence, &service.applied)).await.is_err() {
            // A deposed leader must not tell a producer that it is forgotten.
            service.consensus.read_index().await?;
            if let Turn::Refused(refusal) = turn() {
                return Err(refusal);
            }
        }
        let _room = service.queue.take(self.submission.bytes()).await?;
        let submission = match self.submission.content.as_ref().map_or(Ok(None), |it| service.lack_of_table_room(it))? {
            Some(why) => Arc::new(Submission { producer, sequence: self.submission.sequence, content: Err(why) }),
            None => self.submission,
        };
        let (submission, turn_to_stamp) = service.with_arrival_time(submission).await?;
        let entry = service.stamp(Command::Submit(submission)).on_record(self.act);
        let applied = service.consensus.propose(entry).await;
        drop(turn_to_stamp);
        lane.pass(sequence);
        let outcome = applied.await;
        if !matches!(outcome, Ok(Outcome::Acknowledged(_))) {
            lane.return_to(sequence);
        }
        outcome?.accepted()
    }

    fn bulk_bytes(&self) -> Option<usize> {
        Some(self.submission.bytes())
    }
}

/// For each producer with a batch at the leader, the number after the last that was proposed.
#[derive(Default)]
pub struct Lanes(Mutex<BTreeMap<ProducerId, watch::Sender<u64>>>);

/// One batch's share in its producer's lane, which goes with the last of them.
struct Lane<'a> {
    lanes: &'a Lanes,
    producer: ProducerId,
    next: watch::Sender<u64>,
}

impl Lanes {
    fn join(&self, producer: ProducerId) -> Lane<'_> {
        Lane { lanes: self, producer, next: self.0.lock().entry(producer).or_default().clone() }
    }
}

impl Lane<'_> {
    /// Waits until all batches before this one are proposed or applied.
    async fn reach(&self, sequence: u64, applied: &Applied) {
        let mut next = self.next.subscribe();
        tokio::select! {
            biased;
            () = async { _ = next.wait_for(|next| *next >= sequence).await } => {}
            () = applied.until(|state_machine| (state_machine.next_sequence(self.producer) >= sequence).then_some(())) => {}
        }
    }

    fn pass(&self, sequence: u64) {
        self.next.send_modify(|next| *next = sequence.saturating_add(1).max(*next));
    }

    /// The batch has not used its number, so those after it wait for it again.
    fn return_to(&self, sequence: u64) {
        self.next.send_modify(|next| *next = sequence.min(*next));
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        let mut lanes = self.lanes.0.lock();
        // Under the lock, so that of two that leave at once, one is the last.
        drop(std::mem::take(&mut self.next));
        if lanes.get(&self.producer).is_some_and(|next| next.sender_count() == 1) {
            lanes.remove(&self.producer);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::state_machine::tests::{PRODUCER, Rig, stream};

    #[test]
    fn a_batch_goes_once_the_one_before_is_proposed_or_applied() {
        let (mut rig, lanes) = (Rig::with([stream("s")]), Lanes::default());
        let (first, second) = (lanes.join(PRODUCER), lanes.join(PRODUCER));
        let may_go = |sequence, rig: &Rig| second.reach(sequence, &rig.applied).now_or_never().is_some();
        assert!(may_go(0, &rig) && !may_go(1, &rig));
        first.pass(0);
        assert!(may_go(1, &rig) && !may_go(2, &rig));
        first.return_to(0);
        assert!(!may_go(1, &rig));
        rig.send("s", &[1]);
        assert!(may_go(1, &rig));

        drop(first);
        assert_eq!(lanes.0.lock().len(), 1);
        drop(second);
        assert!(lanes.0.lock().is_empty());
    }
}
