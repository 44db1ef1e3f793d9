//! The replicated log: openraft on this dispatcher's folder, with its voters, elections and checkpoints.

use std::sync::Arc;

use epzilla_common::member::{Fatal, Member};
use epzilla_common::rpc::{Answer, Router};
use epzilla_common::{Epoch, LogIndex, MemberId};
use futures::future::BoxFuture;
use tokio::sync::watch;

use crate::ledger::{Applied, Entry, Outcome};

/// A cheap handle.
#[derive(Clone)]
pub struct Consensus {}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// One that has lately been heard from, or that has lately heard from a majority if it is this dispatcher.
    pub leader: Option<MemberId>,
    pub epoch: Epoch,
    /// This dispatcher is `leader`, and has applied an entry of its own epoch.
    pub leads: bool,
    pub voters: Vec<MemberId>,
}

impl Consensus {
    /// Keeps the vitals `is_serving`, `leads` and `holds`.
    pub async fn start(_member: &Member, _router: &mut Router, _applied: Arc<Applied>) -> Result<Self, Fatal> {
        todo!()
    }

    pub async fn stop(&self) {
        todo!()
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        todo!()
    }

    /// Returns once the entry has its place in the leader's queue, so that the next call's entry comes after it. The
    /// future that it returns ends when the entry is applied, or with `Unavailable` soon after the majority is lost.
    pub async fn propose(&self, _entry: Entry) -> BoxFuture<'static, Answer<Outcome>> {
        todo!()
    }

    /// On the leader: confirms with a majority that it leads, and waits until all that is committed is applied.
    pub async fn barrier(&self) -> Answer<()> {
        todo!()
    }

    /// Applied entries from the start of `range` on, until `most_bytes` are reached. `None` for Raft's own.
    pub async fn read(&self, _range: std::ops::Range<LogIndex>, _most_bytes: usize) -> Answer<Vec<Option<Entry>>> {
        todo!()
    }
}
