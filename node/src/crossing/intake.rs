//! Fetches a replica's rows from each of its feeders, a little ahead of their use.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::Replicas;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::{Backoff, MemberId, ShardId};
use epzilla_model::{Position, SlotRange};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::time::{Instant, sleep};

use super::outlet::LEASE;
use super::{Plea, ReadRows, read_rows};
use crate::compute::{Demand, Incoming};
use crate::node::Node;

const PAGES_AHEAD: usize = 3;
/// Each further replica is asked this much later, unless one has answered.
const SECOND_SOURCE_AFTER: Duration = Duration::from_millis(150);
/// One that has stood in is asked first for so long.
const STANDS_IN_FOR: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub struct Intake {
    shard: ShardId,
    taps: BTreeMap<ShardId, Tap>,
}

/// It closes once the rows are gone for good.
struct Tap {
    /// What its next page is for.
    next: (SlotRange, Position),
    pages: Receiver<Incoming>,
}

impl Intake {
    pub fn new(shard: ShardId) -> Self {
        Self { shard, taps: BTreeMap::new() }
    }

    /// A tap that is not used would hold up its feeder.
    pub fn keep_only(&mut self, feeders: &[ShardId]) {
        self.taps.retain(|feeder, _| feeders.contains(feeder));
    }

    /// Waits for those that are urgent. `None` if a later checkpoint has taken their place.
    pub async fn take(&mut self, node: &Arc<Node>, mut demands: Vec<Demand>) -> Option<Vec<(ShardId, Incoming)>> {
        for &Demand { feeder, slots, from, .. } in &demands {
            if self.taps.get(&feeder).is_none_or(|tap| tap.next != (slots, from)) {
                let ((sender, pages), reader) = (channel(PAGES_AHEAD), (node.member.id().clone(), self.shard));
                let request = ReadRows { shard: feeder, slots, from, reader, plea: Plea::Give };
                node.member.spawn(pump(node.clone(), request, sender));
                self.taps.insert(feeder, Tap { next: (slots, from), pages });
            }
        }
        demands.sort_by_key(|demand| !demand.is_urgent);
        let mut all = Vec::new();
        for Demand { feeder, is_urgent, .. } in demands {
            let tap = self.taps.get_mut(&feeder).expect("each has been opened");
            let page = if is_urgent { Some(tap.pages.recv().await?) } else { tap.pages.try_recv().ok() };
            if let Some(page) = page {
                tap.next.1 = page.frontier;
                all.push((feeder, page));
            }
        }
        Some(all)
    }
}

async fn pump(node: Arc<Node>, mut request: ReadRows, pages: Sender<Incoming>) -> Result<(), epzilla_member::Fatal> {
    let mut source = Source { node, stand_in: None };
    loop {
        let place = tokio::select! {
            biased;
            place = pages.reserve() => place,
            never = source.keep_lease(&request) => match never {},
        };
        let Ok(place) = place else { break };
        let page = tokio::select! {
            biased;
            () = pages.closed() => None,
            page = source.next_page(&request) => page,
        };
        let Some(page) = page else { break };
        request.from = page.frontier;
        place.send(page);
    }
    Ok(())
}

/// The replicas of one feeder.
struct Source {
    node: Arc<Node>,
    stand_in: Option<(MemberId, Instant)>,
}

impl Source {
    async fn keep_lease(&mut self, request: &ReadRows) -> Infallible {
        loop {
            sleep(LEASE / 4).await;
            if let Some(id) = self.replicas(request).first() {
                _ = ask(&self.node, id, ReadRows { plea: Plea::Keep, ..request.clone() }).await;
            }
        }
    }

    async fn next_page(&mut self, request: &ReadRows) -> Option<Incoming> {
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        loop {
            let replicas = self.replicas(request);
            let ask = async |(nth, id): (u32, MemberId)| {
                if nth > 0 {
                    sleep(SECOND_SOURCE_AFTER * nth).await;
                }
                (nth, ask(&self.node, &id, request.clone()).await, id)
            };
            let mut answers = FuturesUnordered::from_iter((0..).zip(replicas).map(ask));
            let (mut forgetful, mut may_come) = (Vec::new(), false);
            while let Some((nth, answer, id)) = answers.next().await {
                match answer {
                    Ok(page) if page.frontier > request.from => {
                        drop(answers);
                        self.stand_in = if nth > 0 { Some((id, Instant::now())) } else { self.stand_in.take() };
                        return Some(page);
                    }
                    Ok(_) => may_come = true,
                    Err(refusal) => forgetful.extend((refusal.cause == Cause::Gone).then_some(id)),
                }
            }
            if may_come {
                continue;
            } else if self.node.checkpoint().is_some_and(|barrier| barrier.position > request.from) {
                return None;
            }
            // All readers choose the same one, so that the others go on.
            if let Some(id) = forgetful.into_iter().min()
                && let Ok(page) = self::ask(&self.node, &id, ReadRows { plea: Plea::Insist, ..request.clone() }).await
                && page.frontier > request.from
            {
                self.stand_in = Some((id, Instant::now()));
                return Some(page);
            }
            sleep(backoff.next_pause()).await;
        }
    }

    /// Those that are up, the best first. The replicas of the reader prefer different ones, so that a slow one holds up only one.
    fn replicas(&mut self, ReadRows { shard, reader: (own, reading), .. }: &ReadRows) -> Vec<MemberId> {
        let (topology, directory) = (self.node.topology(), self.node.member.directory());
        let running = |shard: ShardId| topology.get::<Replicas>(shard).into_iter().flat_map(Replicas::running);
        let is_up = |id: &&MemberId| *id == own || directory.get(id).is_some_and(|seen| seen.is_live);
        let mut all = Vec::from_iter(running(*shard).filter(is_up).cloned());
        let turn = running(*reading).position(|id| id == own).unwrap_or(0) % all.len().max(1);
        all.rotate_left(turn);
        self.stand_in.take_if(|(_, since)| since.elapsed() >= STANDS_IN_FOR);
        all.sort_by_key(|id| (self.stand_in.as_ref().is_none_or(|(stand_in, _)| stand_in != id), id != own));
        all
    }
}

async fn ask(node: &Arc<Node>, id: &MemberId, request: ReadRows) -> Answer<Incoming> {
    if id == node.member.id() { read_rows(node, request).await } else { node.member.call(id, &request).await }
}
