//! The log as openraft sees it.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};

use futures::{Stream, TryStreamExt, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};

use super::{RaftLog, Tail};
use crate::consensus::types::{LogId, Record, Types, Vote};

/// What is read at a time, to send it or to apply it. The entry that crosses the limit is included.
const PAGE_BYTES: usize = 1 << 20;

impl RaftLog {
    fn held_part_of(&self, range: &impl RangeBounds<u64>) -> Range<u64> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        let held = self.range();
        let first = self.look(|state| state.tail.first()).unwrap_or(u64::MAX).min(self.0.files.range().start);
        start.max(held.start).max(first)..end.min(held.end)
    }

    /// Holds one page in memory at a time.
    fn stream(&self, range: Range<u64>) -> impl Stream<Item = io::Result<Record>> + Send + use<> {
        let pages = stream::try_unfold((self.clone(), range), |(log, range)| async move {
            let page = log.read(range.clone(), PAGE_BYTES).await.map_err(io::Error::other)?;
            let rest = range.start + page.len() as u64..range.end;
            io::Result::Ok((!page.is_empty()).then(|| (stream::iter(page.into_iter().map(Ok)), (log, rest))))
        });
        pages.try_flatten()
    }
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Record>> {
        self.stream(self.held_part_of(&range)).try_collect().await
    }

    async fn entries_stream<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> impl Stream<Item = io::Result<Record>> + Send {
        self.stream(self.held_part_of(&range))
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Record>> {
        self.read(start..end, PAGE_BYTES).await.map_err(io::Error::other)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.look(|state| state.vote.clone()))
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        Ok(self.look(|state| LogState { last_purged_log_id: state.purged, last_log_id: state.last }))
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let vote = vote.clone();
        let saved = self.after_flush(move |shared, _| {
            shared.files.write_vote(&vote)?;
            shared.state.lock().vote = Some(vote.clone());
            Ok(())
        });
        saved.await.map_err(io::Error::other)
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.0.state.lock().committed = committed;
        self.0.is_untidy.notify_one();
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.look(|state| state.committed))
    }

    async fn append<I>(&mut self, records: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Record, IntoIter: Send> + Send,
    {
        let mut state = self.0.state.lock();
        for record in records {
            state.last = Some(record.log_id);
            state.tail.push(record);
        }
        state.waiting.push(callback);
        self.0.has_appended.notify_one();
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let truncated = self.after_flush(move |shared, _| {
            if last.next_index() < shared.files.range().end {
                shared.files.truncate(last.next_index())?;
                let mut state = shared.state.lock();
                state.tail.truncate(last.next_index());
                state.last = last;
            }
            Ok(())
        });
        truncated.await.map_err(io::Error::other)
    }

    async fn purge(&mut self, id: LogId) -> io::Result<()> {
        if id.index < self.range().end {
            self.0.state.lock().purged = Some(id);
            self.0.is_untidy.notify_one();
            return Ok(());
        }
        let restarted = self.after_flush(move |shared, _| {
            shared.files.restart_after(id)?;
            let mut state = shared.state.lock();
            (state.tail, state.purged, state.last) = (Tail::default(), Some(id), Some(id));
            Ok(())
        });
        restarted.await.map_err(io::Error::other)
    }
}
