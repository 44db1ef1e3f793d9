//! Receives Raft's messages.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use bytes::Bytes;
use epzilla_common::rpc::{Answer, Cause, Context, MAX_FRAME_BYTES, POLL, Refusal, Router, Serve};
use epzilla_model::codec::tagged;
use openraft::LogIdOptionExt;
use openraft::raft::{AppendEntriesRequest, AppendResult, SnapshotResponse, VoteResponse};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::Core;
use super::applier::Snapshot;
use super::encoding::Reply;
use super::messages::{Append, Ballot, Fragment, Heartbeat, Offer, RaftService, Reach, Turn};
use super::types::{Types, Voter};
use crate::checkpoint::{LatestManifest, Manifest};
use crate::disk_guard::{CopyRecord, RecordCopy};

pub fn serve(core: &Arc<Core>, router: &mut Router) {
    let (next, fragments, has_warned) = Default::default();
    let inbox = Arc::new(Inbox { core: core.clone(), next, fragments, has_warned });
    router.add(Server(inbox).serve(), Serve::serve);
}

#[derive(Clone)]
struct Server(Arc<Inbox>);

impl RaftService for Server {
    async fn append(self, _: Context, request: Append) -> Answer<Reply<AppendResult<Types>>> {
        self.0.append(request).await.map(Reply)
    }

    async fn fragment(self, _: Context, request: Fragment) -> Answer<Option<Reply<AppendResult<Types>>>> {
        Ok(self.0.fragment(request).await?.map(Reply))
    }

    async fn heartbeat(self, _: Context, request: Heartbeat) -> Answer<Reply<AppendResult<Types>>> {
        self.0.heartbeat(request).await.map(Reply)
    }

    async fn ballot(self, _: Context, request: Ballot) -> Answer<Reply<VoteResponse<Types>>> {
        self.0.ballot(request).await.map(Reply)
    }

    async fn offer(self, _: Context, request: Offer) -> Answer<Option<Reply<SnapshotResponse<Types>>>> {
        Ok(self.0.offer(request).await?.map(Reply))
    }

    async fn reach(self, _: Context, request: Reach) -> Answer<()> {
        self.0.admit(&request.to)
    }

    async fn copy_record(self, _: Context, request: CopyRecord) -> Answer<Option<RecordCopy>> {
        Ok(self.0.core.log.copy(request.index).await)
    }

    async fn latest_manifest(self, _: Context, _: LatestManifest) -> Answer<Option<Manifest>> {
        Ok(self.0.core.checkpoints.latest_complete().map(Arc::unwrap_or_clone))
    }
}

struct Inbox {
    core: Arc<Core>,
    next: watch::Sender<Turn>,
    fragments: Mutex<Fragments>,
    has_warned: AtomicBool,
}

/// Of the one large append that is arriving.
#[derive(Default)]
struct Fragments {
    turn: Turn,
    all: Vec<Bytes>,
    bytes: usize,
}

impl Fragments {
    /// Gives them all after the last.
    fn add(&mut self, fragment: Fragment) -> Answer<Option<Vec<Bytes>>> {
        if fragment.offset == 0 {
            *self = Self { turn: fragment.turn, ..Self::default() };
        }
        if (fragment.turn, fragment.offset) != (self.turn, self.bytes) || self.bytes > MAX_FRAME_BYTES {
            return Err(Cause::Conflict.because("the fragment does not continue the append that is arriving"));
        }
        self.bytes += fragment.bytes.len();
        self.all.extend(Some(fragment.bytes).filter(|bytes| !bytes.is_empty()));
        Ok(fragment.is_last.then(|| std::mem::take(self).all))
    }
}

impl Inbox {
    fn admit(&self, to: &Voter) -> Answer<()> {
        let Core { me, member, .. } = &*self.core;
        if to.id == me.id && to != me && !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::error!(
                "{me} votes in this system with another data folder than {}. Without that folder it has forgotten its \
                 votes and its log, so it takes no part. Start it on the folder that it had or, if that is gone, \
                 run `epzilla replace {me}`",
                member.disk().describe("")
            );
        }
        if to != me {
            return Err(Cause::Foreign.because(format!("this is not the folder with which {to} votes")));
        }
        // Until it has a system, nothing keeps another system's calls out.
        member.system().map(drop).ok_or_else(|| unavailable(format!("{me} has not joined the system yet")))
    }

    fn hear(&self, to: &Voter, request: &AppendEntriesRequest<Types>) -> Answer<()> {
        self.admit(to)?;
        let indexes = request.entries.iter().map(|record| record.log_id.index);
        if indexes.zip(request.prev_log_id.next_index()..).any(|(index, expected)| index != expected) {
            return Err(Cause::Invalid.because("the entries are not consecutive"));
        }
        self.core.hearing.note(&request.vote, request.leader_commit);
        Ok(())
    }

    async fn append(self: Arc<Self>, Append { to, turn, request }: Append) -> Answer<AppendResult<Types>> {
        self.hear(&to, &request)?;
        if turn.number > 0 {
            // Out of turn an append only meets a conflict, so there is no need to wait for ever.
            _ = timeout(POLL, self.next.subscribe().wait_for(|next| *next == turn)).await;
        }
        let mut response = pin!(self.core.raft.append_entries(request));
        // The first poll puts it in Raft's queue.
        let early = futures::poll!(&mut response);
        self.next.send_replace(Turn { number: turn.number.wrapping_add(1), ..turn });
        if let Poll::Ready(response) = early { response } else { response.await }.map_err(unavailable)
    }

    async fn fragment(self: Arc<Self>, fragment: Fragment) -> Answer<Option<AppendResult<Types>>> {
        self.admit(&fragment.to)?;
        let Some(fragments) = self.fragments.lock().add(fragment)? else { return Ok(None) };
        let append = self.core.member.host().work(move || tagged::decode(&fragments.concat())).await;
        self.append(append.map_err(|error| Cause::Invalid.because(error))?).await.map(Some)
    }

    /// Raft would answer only when all earlier appends are durable, and so a slow disk would cost the leader its lease.
    async fn heartbeat(self: Arc<Self>, Heartbeat { to, request }: Heartbeat) -> Answer<AppendResult<Types>> {
        self.hear(&to, &request)?;
        let (raft, vote, previous) = (&self.core.raft, request.vote.clone(), request.prev_log_id);
        tokio::select! {
            biased;
            response = raft.append_entries(request) => response.map_err(unavailable),
            Ok(true) = raft.with_raft_state(move |state| *state.vote_ref() == vote) => Ok(Ok(previous)),
        }
    }

    async fn ballot(self: Arc<Self>, Ballot { to, is_pre_vote, request }: Ballot) -> Answer<VoteResponse<Types>> {
        self.admit(&to)?;
        let raft = &self.core.raft;
        if is_pre_vote { raft.pre_vote(request).await } else { raft.vote(request).await }.map_err(unavailable)
    }

    async fn offer(self: Arc<Self>, Offer { to, vote, manifest }: Offer) -> Answer<Option<SnapshotResponse<Types>>> {
        self.admit(&to)?;
        let snapshot = Snapshot { meta: manifest.progress.clone(), snapshot: () };
        let applied = self.core.look(|metrics| metrics.last_applied);
        if snapshot.meta.last_log_id > applied && !self.core.checkpoints.fetch(manifest).await {
            return Ok(None);
        }
        self.core.raft.install_full_snapshot(vote, snapshot).await.map(Some).map_err(unavailable)
    }
}

pub fn unavailable(cause: impl Display) -> Refusal {
    Cause::Unavailable.because(cause)
}
