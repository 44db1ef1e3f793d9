//! This dispatcher's copy of the replicated log.
//!
//! An append only goes to memory, so Raft's one task, which also sends the heartbeats, never waits for it. A writer
//! makes all that has gathered durable with one sync, and only then tells Raft.

mod files;
mod storage;
mod tail;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use epzilla_common::host::Host;
use epzilla_member::Fatal;
use epzilla_store::{Result as Stored, Segment};
pub use files::LogFiles;
use openraft::LogIdOptionExt;
use openraft::storage::IOFlushed;
use parking_lot::Mutex;
use tail::Tail;
use tokio::sync::Notify;

use super::types::{LogId, Record, Types, Vote};
use crate::disk_guard::{RecordCopy, Remedy, persist};

/// These hold a scrub to about 50 MB a second.
const SCRUB_BYTES: usize = 1 << 20;
const SCRUB_PAUSE: Duration = Duration::from_millis(20);
const TIDY_GAP: Duration = Duration::from_secs(1);

/// A cheap handle.
#[derive(Clone)]
pub struct RaftLog(Arc<Shared>);

struct Shared {
    host: Host,
    remedy: Arc<dyn Remedy>,
    files: LogFiles,
    /// Held during each change to the files, and taken before `state`.
    writer: Mutex<Tidied>,
    state: Mutex<State>,
    has_appended: Notify,
    is_untidy: Notify,
}

#[derive(Default)]
struct State {
    tail: Tail,
    /// To be told when the tail's unwritten entries are durable.
    waiting: Vec<IOFlushed<Types>>,
    vote: Option<Vote>,
    purged: Option<LogId>,
    committed: Option<LogId>,
    last: Option<LogId>,
}

/// What the files show of the fields of `State` that are written lazily.
struct Tidied {
    purged: Option<LogId>,
    committed: Option<LogId>,
}

impl RaftLog {
    /// `checkpoint` is where the state machine starts. It blocks.
    pub fn open(host: Host, remedy: Arc<dyn Remedy>, files: LogFiles, checkpoint: Option<LogId>) -> Stored<Self> {
        files.check_is_whole(checkpoint)?;
        if let (false, Some(id)) = (files.leads_on_from(checkpoint)?, checkpoint) {
            files.restart_after(id)?;
        }
        let Range { start, end } = files.range();
        let purged = if start > 0 { files.id_at(start)? } else { None };
        let (committed, last) = (files.hint()?, files.id_at(end.saturating_sub(1))?);
        let state = Mutex::new(State { vote: files.vote()?, purged, committed, last, ..State::default() });
        let writer = Mutex::new(Tidied { purged, committed });
        Ok(Self(Arc::new(Shared {
            host,
            remedy,
            files,
            writer,
            state,
            has_appended: Notify::new(),
            is_untidy: Notify::new(),
        })))
    }

    pub async fn keep_writing(self) -> Result<(), Fatal> {
        loop {
            self.0.has_appended.notified().await;
            self.after_flush(|_, _| Ok(())).await?;
        }
    }

    pub async fn keep_tidy(self) -> Result<(), Fatal> {
        loop {
            self.0.is_untidy.notified().await;
            self.tidy().await?;
            tokio::time::sleep(TIDY_GAP).await;
        }
    }

    /// Writes down how far the log is committed, and deletes what Raft has purged.
    pub async fn tidy(&self) -> Result<(), Fatal> {
        // Taken before the flush, which then covers these entries.
        let (purged, committed) = self.look(|state| (state.purged, state.committed));
        self.after_flush(move |shared, tidied| {
            if let Some(id) = committed.filter(|_| committed > tidied.committed) {
                shared.files.write_hint(id)?;
                tidied.committed = committed;
            }
            if let Some(id) = purged.filter(|_| purged > tidied.purged) {
                shared.files.cut(id)?;
                tidied.purged = purged;
            }
            Ok(())
        })
        .await
    }

    /// The entries that Raft has not purged.
    pub fn range(&self) -> Range<u64> {
        self.look(|state| state.purged.next_index()..state.last.next_index())
    }

    pub fn last(&self) -> Option<LogId> {
        self.look(|state| state.last)
    }

    pub fn segments(&self) -> Vec<Segment> {
        self.0.files.segments()
    }

    /// From the start of `range` on, until `most_bytes` are reached. None if the first is not held.
    pub async fn read(&self, range: Range<u64>, most_bytes: usize) -> Result<Vec<Record>, Fatal> {
        if range.is_empty() || !self.range().contains(&range.start) {
            return Ok(Vec::new());
        }
        if let Some(records) = self.look(|state| state.tail.read(&range, most_bytes)) {
            return Ok(records);
        }
        self.read_files(range, most_bytes).await
    }

    /// Reads every entry from the disk, which mends what is damaged.
    pub async fn scrub(&self) -> Result<(), Fatal> {
        let Range { mut start, end } = self.0.files.range();
        while start < end {
            let read = self.read_files(start..end, SCRUB_BYTES).await?.len() as u64;
            start = self.0.files.range().start.max(start + read.max(1));
            tokio::time::sleep(SCRUB_PAUSE).await;
        }
        Ok(())
    }

    /// For a peer. It mends nothing, or two damaged logs would wait for each other.
    pub async fn copy(&self, index: u64) -> Option<RecordCopy> {
        let (shared, is_committed) =
            (self.0.clone(), self.look(|state| state.committed.is_some_and(|id| id.index >= index)));
        let bytes = self.0.host.work(move || shared.files.copy(index)).await.ok().flatten()?;
        // The first of a cut log may be a blank that only stands for its entry.
        Some(RecordCopy { bytes, is_committed: is_committed && self.range().start <= index })
    }

    async fn read_files(&self, range: Range<u64>, most_bytes: usize) -> Result<Vec<Record>, Fatal> {
        let shared = self.0.clone();
        persist(&self.0.host, &*self.0.remedy, move || shared.files.read(range.clone(), most_bytes)).await
    }

    fn look<T>(&self, at: impl FnOnce(&State) -> T) -> T {
        at(&self.0.state.lock())
    }

    /// Changes the files once all earlier appends are durable: Raft relies on its writes taking effect in order.
    /// While the disk is full it tries again and again, so `change` must be safe to repeat.
    async fn after_flush(
        &self,
        change: impl Fn(&Shared, &mut Tidied) -> Stored<()> + Send + Sync + 'static,
    ) -> Result<(), Fatal> {
        let shared = self.0.clone();
        let work = move || {
            let mut writer = shared.writer.lock();
            shared.flush()?;
            change(&shared, &mut writer)
        };
        persist(&self.0.host, &*self.0.remedy, work).await
    }
}

impl Shared {
    fn flush(&self) -> Stored<()> {
        let (records, callbacks) = {
            let state = self.state.lock();
            (state.tail.unwritten(), state.waiting.len())
        };
        self.files.append(&records)?;
        let mut state = self.state.lock();
        state.tail.written(records.len());
        let durable: Vec<_> = state.waiting.drain(..callbacks).collect();
        drop(state);
        durable.into_iter().for_each(|callback| callback.io_completed(Ok(())));
        Ok(())
    }
}
