//! Gets a checkpoint's parts from whoever has them first. Any copy of a part holds the same state.

use std::future::pending;
use std::time::Duration;

use bytes::Bytes;
use epzilla_catalog::Replicas;
use epzilla_common::rpc::Answer;
use epzilla_common::{Backoff, LogIndex, MemberId, Role, ShardId};
use epzilla_model::codec;
use epzilla_protocol::checkpoint::{Part, PartPage, ReadPart};
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;

use crate::node::Node;

/// After a refusal, a member is asked again this much later, and twice as late each time up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A later checkpoint is complete, so the one that was asked for may be gone. Start from that one.
pub struct Superseded;

impl Node {
    pub async fn fetch_shards(&self, barrier: LogIndex, shards: &[ShardId]) -> Result<Vec<Bytes>, Superseded> {
        try_join_all(shards.iter().map(|&shard| self.fetch(barrier, Part::Shard(shard)))).await
    }

    /// Waits for as long as it takes.
    pub async fn fetch(&self, barrier: LogIndex, part: Part) -> Result<Bytes, Superseded> {
        let (mut topology, mut members) = (self.dispatchers.topology(), self.member.directory().changes());
        let mut replicas = self.replicas.subscribe();
        let request = ReadPart { barrier, part, offset: 0 };
        while self.checkpoint().is_none_or(|latest| latest.index <= barrier) {
            let holders = self.holders(part);
            let mut offers: FuturesUnordered<_> = holders.iter().map(|holder| self.offer(holder, &request)).collect();
            let (holder, page) = tokio::select! {
                biased;
                whole = self.saved_here(barrier, part) => return Ok(whole),
                Some(offer) = offers.next() => offer,
                Ok(()) = topology.changed() => continue,
                Ok(()) = members.changed() => continue,
                Ok(()) = replicas.changed() => continue,
            };
            drop(offers);
            match self.read_rest(holder, request.clone(), page).await {
                Ok(whole) if codec::check(&whole).is_ok() => return Ok(whole),
                _ => tokio::time::sleep(FIRST_PAUSE).await,
            }
        }
        Err(Superseded)
    }

    async fn saved_here(&self, barrier: LogIndex, part: Part) -> Bytes {
        let local = if let Part::Shard(shard) = part { self.replica(shard) } else { None };
        match local {
            Some(replica) => replica.part(barrier).await,
            None => pending().await,
        }
    }

    /// The other members that may have it.
    fn holders(&self, part: Part) -> Vec<MemberId> {
        let topology = self.topology();
        let replicas = if let Part::Shard(shard) = part { topology.get::<Replicas>(shard) } else { None };
        let nodes = replicas.into_iter().flat_map(Replicas::running).filter(|node| *node != self.member.id()).cloned();
        nodes.chain(self.member.directory().live(Role::Dispatcher).into_iter().map(|beacon| beacon.id)).collect()
    }

    /// Waits until the member gives the first page.
    async fn offer<'a>(&self, holder: &'a MemberId, request: &ReadPart) -> (&'a MemberId, PartPage) {
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        loop {
            // A long poll that has run out is renewed at once.
            let again = tokio::time::sleep(backoff.next_pause());
            if let Ok(page) = self.member.call(holder, request).await {
                return (holder, page);
            }
            again.await;
        }
    }

    async fn read_rest(&self, holder: &MemberId, mut request: ReadPart, mut page: PartPage) -> Answer<Bytes> {
        let mut whole = Vec::new();
        loop {
            whole.extend_from_slice(&page.bytes);
            request.offset = whole.len() as u64;
            if page.bytes.is_empty() || request.offset >= page.size {
                return Ok(whole.into());
            }
            page = self.member.call(holder, &request).await?;
        }
    }
}
