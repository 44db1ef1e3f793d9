//! What openraft applies entries to. It hands them to the state machine, and barriers to the checkpoints.
//!
//! The state machine lives in memory. Raft's snapshot is the latest complete checkpoint that this dispatcher holds, so
//! none is ever built on demand, and a snapshot carries no data: its parts are in the folder.

use std::io;
use std::sync::Arc;

use epzilla_catalog::Barrier;
use epzilla_common::LogIndex;
use epzilla_common::host::Host;
use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};

use super::timing::work_on;
use super::types::{LogId, Progress, Record, Types, Undecodable, bytes_of, entry_of};
use crate::checkpoint::Checkpoints;
use crate::state_machine::{Applied, Outcome, StateMachine};

pub type Snapshot = SnapshotOf<Types, ()>;

pub struct Applier {
    host: Host,
    applied: Arc<Applied>,
    checkpoints: Checkpoints,
    progress: Progress,
}

impl Applier {
    /// It is empty. Raft installs the latest checkpoint when it starts.
    pub fn new(host: Host, applied: Arc<Applied>, checkpoints: Checkpoints) -> Self {
        Self { host, applied, checkpoints, progress: Progress::default() }
    }

    async fn run(&self, record: Record) -> Result<(Outcome, Option<(Barrier, StateMachine)>), Undecodable> {
        let (applied, bytes) = (self.applied.clone(), bytes_of(&record));
        let work = move || Ok(applied.apply(LogIndex(record.log_id.index), entry_of(&record)?));
        work_on(&self.host, bytes, work).await
    }
}

impl RaftStateMachine<Types> for Applier {
    type SnapshotData = ();
    type SnapshotBuilder = Checkpoints;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.progress.last_log_id, self.progress.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut records: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((record, responder)) = records.try_next().await? {
            self.progress.last_log_id = Some(record.log_id);
            if let EntryPayload::Membership(membership) = &record.payload {
                self.progress.last_membership = StoredMembership::new(Some(record.log_id), membership.clone());
            }
            let (outcome, at_barrier) = self.run(record).await.map_err(io::Error::other)?;
            if let Some((barrier, state_machine)) = at_barrier {
                self.checkpoints.save(barrier, self.progress.clone(), state_machine);
            }
            if let Some(responder) = responder {
                responder.send(outcome);
            }
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Checkpoints {
        self.checkpoints.clone()
    }

    async fn install_snapshot(&mut self, progress: &Progress, (): ()) -> io::Result<()> {
        let index = LogIndex(progress.last_log_id.map_or(0, |id| id.index));
        let (barrier, state_machine) = self.checkpoints.resume_from(index).await.map_err(io::Error::other)?;
        self.applied.reset(&barrier, state_machine);
        self.progress = progress.clone();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(current_snapshot(&self.checkpoints))
    }
}

impl RaftSnapshotBuilder<Types> for Checkpoints {
    type SnapshotData = ();

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        current_snapshot(self).ok_or_else(|| io::Error::other("this dispatcher holds no complete checkpoint"))
    }
}

fn current_snapshot(checkpoints: &Checkpoints) -> Option<Snapshot> {
    checkpoints.latest_complete().map(|manifest| Snapshot { meta: manifest.progress.clone(), snapshot: () })
}
