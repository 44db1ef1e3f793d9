use std::io;

use epzilla_store::{Disk, MemoryDisk, memory_disk};
use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::StoredMembershipOf;
use openraft::{EntryPayload, RaftLogReader, RaftSnapshotBuilder, StorageError, StoredMembership};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::consensus::applier::Snapshot;
use crate::consensus::tests::bulk;
use crate::consensus::types::{Progress, Proposal, Voter, log_id};

type Writer = AbortOnDropHandle<Result<(), Fatal>>;

struct NoRemedy;

#[async_trait::async_trait]
impl Remedy for NoRemedy {
    async fn remedy(&self, error: epzilla_store::Error) -> Result<(), Fatal> {
        Err(error.into())
    }
}

fn open(disk: Arc<dyn Disk>, checkpoint: Option<LogId>) -> Result<(Writer, RaftLog), Fatal> {
    let log = RaftLog::open(Host::os(), Arc::new(NoRemedy), LogFiles::open(disk, 128)?, checkpoint)?;
    Ok((AbortOnDropHandle::new(tokio::spawn(log.clone().keep_writing())), log))
}

async fn append(log: &mut RaftLog, term: u64, indexes: Range<u64>, payload: impl Fn() -> Option<Proposal>) {
    for index in indexes {
        let payload = payload().map_or(EntryPayload::Blank, EntryPayload::Normal);
        log.save_vote(&Vote::new(term, 0.into())).await.unwrap();
        log.blocking_append([Record { log_id: log_id(term, index), payload }]).await.unwrap();
    }
}

impl From<u64> for Voter {
    fn from(folder: u64) -> Self {
        Self { id: "d".into(), folder }
    }
}

/// The suite takes a snapshot at any entry, which the real machine cannot.
#[derive(Clone, Default)]
struct Toy {
    progress: Progress,
    snapshot: Arc<Mutex<Option<Snapshot>>>,
}

impl RaftSnapshotBuilder<Types> for Toy {
    type SnapshotData = ();

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(self.snapshot.lock().insert(Snapshot { meta: self.progress.clone(), snapshot: () }).clone())
    }
}

impl RaftStateMachine<Types> for Toy {
    type SnapshotData = ();
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.progress.last_log_id, self.progress.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut records: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((record, _)) = records.try_next().await? {
            self.progress.last_log_id = Some(record.log_id);
            if let EntryPayload::Membership(membership) = record.payload {
                self.progress.last_membership = StoredMembership::new(Some(record.log_id), membership);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, progress: &Progress, (): ()) -> io::Result<()> {
        self.progress = progress.clone();
        self.build_snapshot().await.map(drop)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.snapshot.lock().clone())
    }
}

impl StoreBuilder<Types, RaftLog, Toy, Writer> for Toy {
    async fn build(&self) -> Result<(Writer, RaftLog, Toy), StorageError<Types>> {
        let (writer, log) = open(memory_disk(), None).unwrap();
        Ok((writer, log, Toy::default()))
    }
}

#[tokio::test]
async fn it_passes_the_suite_of_openraft() {
    Suite::test_all(Toy::default()).await.unwrap();
}

#[tokio::test]
async fn what_was_reported_durable_survives_a_loss_of_power() {
    for seed in 0..20 {
        let disk = MemoryDisk::default();
        let (_writer, mut log) = open(disk.mount(), None).unwrap();
        append(&mut log, 1, 0..30, || None).await;
        log.truncate_after(Some(log_id(1, 24))).await.unwrap();
        append(&mut log, 2, 25..28, || None).await;
        log.save_committed(Some(log_id(2, 26))).await.unwrap();
        log.purge(log_id(1, 20)).await.unwrap();
        log.tidy().await.unwrap();
        disk.crash(seed);

        let (_writer, mut log) = open(disk.mount(), Some(log_id(1, 20))).unwrap();
        assert!(log.range().start <= 21);
        assert_eq!(log.last(), Some(log_id(2, 27)));
        assert_eq!(log.read_committed().await.unwrap(), Some(log_id(2, 26)));
        assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new(2, 0.into())));
    }
}

#[tokio::test]
async fn a_log_that_does_not_lead_on_from_the_checkpoint_starts_anew_there() {
    for checkpoint in [log_id(2, 3), log_id(2, 9)] {
        let disk = memory_disk();
        let (_writer, mut log) = open(disk.clone(), None).unwrap();
        append(&mut log, 1, 0..5, || None).await;
        let (_writer, mut log) = open(disk.clone(), Some(checkpoint)).unwrap();
        let state = log.get_log_state().await.unwrap();
        assert_eq!((state.last_purged_log_id, state.last_log_id), (Some(checkpoint), Some(checkpoint)));
        assert!(open(disk, None).err().unwrap().0.contains("no checkpoint reaches that far"));
    }
}

#[tokio::test]
async fn reads_are_capped_in_bytes_from_memory_and_from_disk() {
    let (_writer, mut log) = open(memory_disk(), None).unwrap();
    let proposal = Proposal::new(bulk(600 << 10));
    append(&mut log, 1, 0..60, || Some(proposal.clone())).await;
    assert!(log.look(|state| state.tail.first()) > Some(2));
    for start in [0, 57] {
        assert!((1..=2).contains(&log.limited_get_log_entries(start, 60).await.unwrap().len()));
    }
    let all = log.try_get_log_entries(..).await.unwrap();
    assert!(all.iter().map(|record| record.log_id.index).eq(0..60));
}
