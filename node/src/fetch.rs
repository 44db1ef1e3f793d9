//! Gets a checkpoint's parts from whoever has them first. Any copy of a part holds the same state.

use std::future::{pending, ready};
use std::time::Duration;

use bytes::Bytes;
use epzilla_catalog::{Barrier, Catalog, TableVersion};
use epzilla_common::rpc::Cause;
use epzilla_common::{Backoff, MemberId, Role};
use epzilla_engine::TableRows;
use epzilla_model::{Position, codec};
use epzilla_protocol::checkpoint::{Part, PartPage, ReadPart, read_rest};
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;

use crate::compute::{self, GivenTable, Origin, Starting};
use crate::node::Node;

/// After a refusal, a member is asked again this much later, and twice as late each time up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub enum Lack {
    /// What was asked for is no longer to be had, or no longer needed.
    Gone,
    /// It cannot be used, for this reason.
    Unfit(String),
}

impl Lack {
    fn unfit(cause: codec::Error) -> Self {
        Self::Unfit(compute::unfit(cause).to_string())
    }
}

/// How long something is waited for.
#[derive(Clone, Copy)]
pub enum Patience {
    /// Until a checkpoint after this position is complete, which is then the better place to start.
    UntilAfter(Position),
    /// Until all dispatchers that are up say that it is gone.
    None,
}

impl Node {
    pub fn has_run_out(&self, patience: Patience) -> bool {
        let Patience::UntilAfter(position) = patience else { return false };
        self.checkpoint().is_some_and(|latest| latest.position > position)
    }

    pub async fn fetch_origin(
        &self,
        scope: &(impl Starting + Sync),
        barrier: Barrier,
        patience: Patience,
    ) -> Result<Origin, Lack> {
        let catalog = self.fetch_catalog(&barrier, patience).await?;
        let tables = self.fetch_tables(&barrier, scope.tables(&barrier, &catalog), patience).await?;
        let parts = self.fetch_all(&barrier, scope.parts(&barrier, &catalog), patience).await?;
        Ok(Origin { catalog, barrier, parts, tables })
    }

    pub async fn fetch_catalog(&self, barrier: &Barrier, patience: Patience) -> Result<Catalog, Lack> {
        let layers = self.fetch(barrier, Part::Catalog, patience).await?;
        self.member.host().work(move || Catalog::open(&layers[0])).await.map_err(Lack::unfit)
    }

    pub async fn fetch_all(
        &self,
        barrier: &Barrier,
        parts: Vec<Part>,
        patience: Patience,
    ) -> Result<Vec<Vec<Bytes>>, Lack> {
        try_join_all(parts.into_iter().map(|part| self.fetch(barrier, part, patience))).await
    }

    /// It loads only those that no shard of this node has in that state.
    pub async fn fetch_tables(
        &self,
        barrier: &Barrier,
        versions: Vec<TableVersion>,
        patience: Patience,
    ) -> Result<Vec<GivenTable>, Lack> {
        let mut tables = Vec::new();
        for version in versions {
            let (part, digest) = (Part::Table(version.table_id()), version.digest());
            let from_afar = async {
                let layers = self.fetch_elsewhere(barrier, part, patience).await?;
                let _turn = self.loading.lock().await;
                let (store, open) = (self.tables.clone(), || TableRows::open(layers));
                let load = move || store.get(digest).map_or_else(|| open().map(|rows| store.offer(digest, rows)), Ok);
                self.member.host().work(load).await.map_err(Lack::unfit)
            };
            let rows = tokio::select! {
                biased;
                Some(rows) = ready(self.tables.get(digest)) => rows,
                Some(rows) = async { self.saved.get(barrier.index, part).await.rows.clone() } => rows,
                rows = from_afar => rows?,
            };
            tables.push((version, rows));
        }
        Ok(tables)
    }

    async fn fetch(&self, barrier: &Barrier, part: Part, patience: Patience) -> Result<Vec<Bytes>, Lack> {
        tokio::select! {
            biased;
            Some((whole, _)) = async { self.saved.get(barrier.index, part).await.layer(None).await } => Ok(vec![whole]),
            layers = self.fetch_elsewhere(barrier, part, patience) => layers,
        }
    }

    async fn fetch_elsewhere(&self, barrier: &Barrier, part: Part, patience: Patience) -> Result<Vec<Bytes>, Lack> {
        let (mut topology, mut members) = (self.dispatchers.topology(), self.member.directory().changes());
        let request = ReadPart::whole(barrier.index, part);
        while !self.has_run_out(patience) {
            let holders = self.holders(barrier, part);
            let mut offers: FuturesUnordered<_> = holders.iter().map(|holder| self.offer(holder, &request)).collect();
            let first_offer = async {
                while let Some(offer) = offers.next().await {
                    if offer.is_some() {
                        return offer;
                    }
                }
                if holders.is_empty() { pending().await } else { None }
            };
            let offer = tokio::select! {
                biased;
                offer = first_offer => offer,
                Ok(()) = topology.changed() => continue,
                Ok(()) = members.changed() => continue,
            };
            drop(offers);
            let whole = match offer {
                Some((holder, page)) => {
                    let call = |request: ReadPart| async move { self.member.call(holder, &request).await };
                    read_rest(request.clone(), page, call).await.ok()
                }
                None if matches!(patience, Patience::None) => break,
                None => None,
            };
            match whole.filter(|whole| whole.check().is_ok()) {
                Some(whole) => return Ok(whole.layers),
                None => tokio::time::sleep(FIRST_PAUSE).await,
            }
        }
        Err(Lack::Gone)
    }

    /// The other members that may have it. Nodes let go of the parts of a complete checkpoint.
    fn holders(&self, barrier: &Barrier, part: Part) -> Vec<MemberId> {
        let (topology, is_pending) =
            (self.topology(), self.checkpoint().is_none_or(|latest| latest.index < barrier.index));
        let makers = part.makers(barrier, &topology).into_iter().filter(|_| is_pending);
        let nodes = makers.filter(|node| *node != self.member.id()).cloned();
        nodes.chain(self.member.directory().live(Role::Dispatcher).into_iter().map(|beacon| beacon.id)).collect()
    }

    /// Waits until the member gives the first page, or says that it is gone.
    async fn offer<'a>(&self, holder: &'a MemberId, request: &ReadPart) -> Option<(&'a MemberId, PartPage)> {
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        loop {
            // A long poll that has run out is renewed at once.
            let again = tokio::time::sleep(backoff.next_pause());
            match self.member.call(holder, request).await {
                Ok(page) => return Some((holder, page)),
                Err(refusal) if refusal.cause == Cause::Gone => return None,
                Err(_) => again.await,
            }
        }
    }
}
