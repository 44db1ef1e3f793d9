//! Sends Raft's messages.
//!
//! Entries have a connection to themselves, and heartbeats and votes another, so that those never wait behind a
//! backlog. The time limits that openraft suggests are a heartbeat's, and are ignored: an append gets time by its size.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Caller, Cause, PATIENCE, Refusal, Request};
use epzilla_member::Member;
use epzilla_model::codec::tagged;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt, future};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, VoteRequest, VoteResponse};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::sync::Mutex;

use super::applier::Snapshot;
use super::messages::{Append, Ballot, Fragment, Heartbeat, Offer, Turn};
use super::types::{Types, Vote, Voter, bytes_of};
use crate::checkpoint::Checkpoints;
use crate::disk_guard::DiskGuard;

const APPENDS_UNDER_WAY: usize = 8;
/// A call is encoded and decoded on the threads that also carry heartbeats, so none is much larger than this.
const FRAGMENT_BYTES: usize = 2 << 20;
/// A large append is given up if the follower's disk is slower than this.
const LEAST_BYTES_A_SECOND: usize = 2 << 20;

type Sent<T> = Result<T, RPCError<Types>>;

#[derive(Clone)]
pub struct Network {
    member: Member,
    disk_guard: DiskGuard,
    checkpoints: Checkpoints,
    urgent: Caller,
    bulky: Caller,
}

impl Network {
    pub fn new(member: &Member, disk_guard: &DiskGuard, checkpoints: Checkpoints) -> Self {
        Self {
            member: member.clone(),
            disk_guard: disk_guard.clone(),
            checkpoints,
            urgent: member.caller().apart(),
            bulky: member.caller().apart(),
        }
    }

    /// For a small request. The call goes on when its caller gives up, as openraft soon does: a late heartbeat is still
    /// a sign of life, and only a call that runs out of patience gets a dead connection replaced.
    pub async fn call<R: Request>(&self, to: &Voter, request: R) -> Answer<R::Reply> {
        let (caller, address) = (self.urgent.clone(), self.address_of(to)?);
        let call = tokio::spawn(async move { caller.call(address, &request).await });
        call.await.map_err(|error| Cause::Unreachable.because(error))?
    }

    fn address_of(&self, voter: &Voter) -> Answer<SocketAddr> {
        let unheard = || Cause::Unreachable.because(format!("{voter} has not been heard"));
        Ok(self.member.directory().get(&voter.id).ok_or_else(unheard)?.beacon.address)
    }

    fn peer(&self, to: Voter, is_for_heartbeats: bool) -> Peer {
        Peer { network: self.clone(), to, is_for_heartbeats, in_order: Mutex::new(()) }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, to: Voter, (): &()) -> Peer {
        self.peer(to, false)
    }

    async fn new_heartbeat_client(&mut self, to: Voter, (): &()) -> Peer {
        self.peer(to, true)
    }
}

pub struct Peer {
    network: Network,
    to: Voter,
    is_for_heartbeats: bool,
    /// Keeps later appends behind one that goes in fragments.
    in_order: Mutex<()>,
}

impl Peer {
    async fn append(&self, turn: Turn, request: AppendEntriesRequest<Types>) -> Answer<AppendResult<Types>> {
        let to = self.to.clone();
        if self.network.disk_guard.should_yield() {
            // Unlike a transfer, silence cannot block on a successor that is out of reach.
            return Err(Cause::Unavailable.because("this leader is full or draining, so it lets the others elect"));
        } else if self.is_for_heartbeats {
            return Ok(self.network.call(&self.to, Heartbeat { to, request }).await?.0);
        }
        let (address, bytes) = (self.network.address_of(&to)?, request.entries.iter().map(bytes_of).sum::<usize>());
        let (append, in_order) = (Append { to, turn, request }, self.in_order.lock().await);
        if bytes > FRAGMENT_BYTES {
            return self.append_in_fragments(address, append).await;
        }
        drop(in_order);
        Ok(self.network.bulky.call(address, &append).await?.0)
    }

    async fn append_in_fragments(&self, address: SocketAddr, append: Append) -> Answer<AppendResult<Types>> {
        let (turn, mut response) = (append.turn, None);
        let whole = Bytes::from(self.network.member.host().work(move || tagged::encode(&append)).await);
        for offset in (0..whole.len()).step_by(FRAGMENT_BYTES) {
            let end = whole.len().min(offset + FRAGMENT_BYTES);
            let (is_last, bytes) = (end == whole.len(), whole.slice(offset..end));
            let storing = Duration::from_secs(if is_last { (end / LEAST_BYTES_A_SECOND) as u64 } else { 0 });
            let fragment = Fragment { to: self.to.clone(), turn, offset, is_last, bytes };
            response = self.network.bulky.call_within(address, &fragment, PATIENCE + storing).await?;
        }
        response.map(|reply| reply.0).ok_or_else(|| Cause::Foreign.because("it has not answered the last fragment"))
    }

    async fn ballot(&self, request: VoteRequest<Types>, is_pre_vote: bool) -> Sent<VoteResponse<Types>> {
        let ballot = Ballot { to: self.to.clone(), is_pre_vote, request };
        Ok(self.network.call(&self.to, ballot).await.map_err(unreachable)?.0)
    }

    /// Goes on for as long as the follower is fetching and the checkpoint is kept.
    async fn offer(&self, vote: Vote, index: LogIndex) -> Answer<SnapshotResponse<Types>> {
        while let Some(manifest) = self.network.checkpoints.held(index) {
            let offer = Offer { to: self.to.clone(), vote: vote.clone(), manifest: (*manifest).clone() };
            if let Some(response) = self.network.call(&self.to, offer).await? {
                return Ok(response.0);
            }
        }
        Err(Cause::Gone.because("a later checkpoint has taken its place"))
    }

    fn first_turn(&self) -> Turn {
        Turn { stream: self.network.member.host().random(), number: 0 }
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = ();

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Sent<AppendResult<Types>> {
        Ok(self.append(self.first_turn(), request).await.map_err(unreachable)?)
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Sent<BoxStream<'s, Sent<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let (peer, first) = (&*self, self.first_turn());
        let calls = requests.enumerate().map(move |(number, request)| async move {
            let before = request.prev_log_id;
            match peer.append(Turn { number, ..first }, request).await.map_err(unreachable)? {
                Err(AppendError::Conflict { .. }) if before.is_none() => {
                    Err(unreachable(Cause::Foreign.because("it reports a conflict before the first entry")).into())
                }
                // It counts only if all before it succeed, so it was taken out of turn. Raft would see a lost entry.
                Err(AppendError::Conflict { .. }) if number > 0 => {
                    Err(unreachable(Cause::Conflict.because("an append has overtaken the one before it")).into())
                }
                response => Ok(response),
            }
        });
        future::ready(Ok(calls.buffered(APPENDS_UNDER_WAY).boxed())).boxed()
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Sent<VoteResponse<Types>> {
        self.ballot(request, false).await
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Sent<VoteResponse<Types>> {
        self.ballot(request, true).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let index = LogIndex(snapshot.meta.last_log_id.map_or(0, |id| id.index));
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            response = self.offer(vote, index) => Ok(response.map_err(unreachable)?),
        }
    }
}

/// The one error after which openraft pauses before it tries again.
fn unreachable(refusal: Refusal) -> Unreachable<Types> {
    Unreachable::new(&refusal)
}
