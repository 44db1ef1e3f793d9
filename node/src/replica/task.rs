//! A replica's task: starts from the latest checkpoint, and computes the log into the replica's buffer.
//!
//! After a panic of the engine it starts again, to find what to quarantine. Anything else halts this replica and no other.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_common::LogIndex;
use epzilla_common::catalog::{Key, Mark, Quarantine};
use epzilla_common::member::Fatal;
use epzilla_common::protocol::checkpoint::{CATALOG, Part};
use epzilla_common::protocol::log::{Action, LogPage, ReadLog, Wanted};
use epzilla_common::rpc::{Cause, POLL};
use epzilla_model::Name;
use futures::FutureExt;
use futures::future::try_join;
use tokio::time::{sleep, timeout};

use super::Replica;
use crate::audit;
use crate::buffer::Buffer;
use crate::compute::{self, Compute, Next, Origin, Portion, Scope, panic_message};
use crate::fetch::Superseded;
use crate::node::Node;
use crate::trail::Trail;

enum Interruption {
    /// What it needs is gone, and a later checkpoint takes its place.
    Behind,
    Panic(LogIndex, String),
    Halt(String),
}

impl From<Superseded> for Interruption {
    fn from(_: Superseded) -> Self {
        Self::Behind
    }
}

impl From<compute::Error> for Interruption {
    fn from(error: compute::Error) -> Self {
        error.panicked_at.map_or_else(|| Self::Halt(error.to_string()), |entry| Self::Panic(entry, error.to_string()))
    }
}

type Outcome<T> = Result<T, Interruption>;

struct Task {
    node: Arc<Node>,
    replica: Arc<Replica>,
}

pub async fn run(node: Arc<Node>, replica: Arc<Replica>) -> Result<(), Fatal> {
    let (shard, task) = (replica.shard, Task { node, replica });
    tokio::select! {
        biased;
        () = task.replica.stop.notified() => tracing::info!(%shard, "stopped the replica"),
        report = audit::until_dissent(&task.node, &task.replica, shard) => task.replica.halt(report),
        ended = AssertUnwindSafe(task.keep_running()).catch_unwind() => {
            task.replica.halt(ended.unwrap_or_else(|panic| format!("it has panicked: {}", panic_message(&*panic))));
        }
    }
    task.discard_state().await;
    Ok(())
}

fn open(mark: Mark, catalog: &[u8], parts: Vec<Bytes>) -> Outcome<Origin> {
    let unfit = |cause| Interruption::Halt(format!("the checkpoint's catalog does not load: {cause}"));
    Ok(Origin { catalog: CATALOG.open(catalog).map_err(unfit)?, mark, parts })
}

impl Task {
    /// Returns why it cannot go on.
    async fn keep_running(&self) -> String {
        let mut suspected = None;
        loop {
            let reason = tokio::select! {
                biased;
                () = self.replica.rewind.notified() => "an accumulator needs earlier output",
                Err(interruption) = self.follow_log(suspected) => match interruption {
                    Interruption::Behind => "it has fallen behind a complete checkpoint",
                    Interruption::Panic(entry, cause) if suspected != Some(entry) => {
                        tracing::error!(shard = %self.replica.shard, "{cause}");
                        suspected = Some(entry);
                        "it looks for the definition that panics"
                    }
                    Interruption::Panic(_, cause) | Interruption::Halt(cause) => return cause,
                },
            };
            tracing::info!(shard = %self.replica.shard, "the replica starts again: {reason}");
            self.replica.output.send_replace(None);
            self.discard_state().await;
        }
    }

    /// Freeing a large state takes long.
    async fn discard_state(&self) {
        let mut compute = self.replica.compute.clone().lock_owned().await;
        self.node.member.host().work(move || *compute = None).await;
    }

    async fn follow_log(&self, suspected: Option<LogIndex>) -> Outcome<Infallible> {
        let mark = self.node.checkpoint();
        let from = mark.as_ref().map_or(LogIndex(0), |mark| LogIndex(mark.index.0 + 1));
        let mut streams = self.start(mark, suspected).await?;
        let mut page = self.read(from, &streams).await?;
        loop {
            let next = page.next;
            page = if page.steps.iter().any(|step| matches!(step.action, Action::Change(_))) {
                self.compute(page).await?;
                streams = self.work(|compute| Ok(compute.streams())).await?;
                self.read(next, &streams).await?
            } else {
                try_join(self.read(next, &streams), self.compute(page)).await?.0
            };
        }
    }

    /// Returns the streams that the shard wants.
    async fn start(&self, mark: Option<Mark>, suspected: Option<LogIndex>) -> Outcome<Vec<Name>> {
        let (shard, node) = (self.replica.shard, &self.node);
        let scope = Scope::Shard(shard);
        let mut fetched = None;
        if let Some(mark) = mark {
            let shards = scope.parts(&mark);
            let (catalog, parts) =
                try_join(node.fetch(mark.index, Part::Catalog), node.fetch_shards(mark.index, &shards)).await?;
            fetched = Some((mark, catalog, parts));
        }
        let mut slot = self.replica.compute.clone().lock_owned().await;
        let quarantines = node.topology().all().cloned().collect();
        let start = move || -> Outcome<_> {
            let origin = fetched.map(|(mark, catalog, parts)| open(mark, &catalog, parts)).transpose()?;
            let compute = slot.insert(Compute::start_without(quarantines, scope, origin)?);
            compute.suspect(suspected);
            Ok((compute.position(), compute.streams()))
        };
        let (position, streams) = node.member.host().work(start).await?;
        tracing::info!(%shard, position = position.0, "started a replica");
        *self.replica.trail.lock() = Trail::new(position);
        self.replica.output.send_replace(Some(Buffer::new(position)));
        Ok(streams)
    }

    async fn read(&self, from: LogIndex, streams: &[Name]) -> Outcome<LogPage> {
        let request = ReadLog { from, wanted: Wanted::Streams(streams.to_vec()) };
        loop {
            match self.node.dispatchers.call(&request).await {
                Ok(page) => return Ok(page),
                Err(refusal) if refusal.cause != Cause::Gone => {
                    return Err(Interruption::Halt(format!("the log cannot be read from entry {from}: {refusal}")));
                }
                Err(_) if self.node.checkpoint().is_some_and(|mark| mark.index >= from) => {
                    return Err(Interruption::Behind);
                }
                // This node has yet to hear of the checkpoint.
                Err(_) => {
                    let mut topology = self.node.dispatchers.topology();
                    tokio::select! {
                        biased;
                        Ok(()) = topology.changed() => {}
                        () = sleep(POLL / 4) => {}
                    }
                }
            }
        }
    }

    async fn compute(&self, LogPage { steps, frontier, .. }: LogPage) -> Outcome<()> {
        if steps.is_empty() && self.replica.output.borrow().as_ref().is_some_and(|buffer| buffer.frontier() >= frontier)
        {
            return Ok(());
        }
        let feed = move |compute: &mut Compute| {
            compute.feed(steps, frontier);
            Ok(())
        };
        let mut portion = self.advance(feed).await?;
        loop {
            portion = match self.publish(portion) {
                Next::Steps => return Ok(()),
                Next::Advance => self.advance(|_| Ok(())).await?,
                Next::Quarantine(culprits) => {
                    let all = self.quarantine(&culprits).await?;
                    let resume = move |compute: &mut Compute| {
                        compute.quarantine(all);
                        Ok(())
                    };
                    self.advance(resume).await?
                }
                Next::Parts { mark, shards } => {
                    let parts = self.node.fetch_shards(mark, &shards).await?;
                    self.advance(move |compute| compute.receive(&parts)).await?
                }
            };
        }
    }

    /// Returns all of the catalog's rows. Another replica's may be there first.
    async fn quarantine(&self, culprits: &[Quarantine]) -> Outcome<Vec<Quarantine>> {
        let logged = self.node.dispatchers.transact(|transaction| {
            for row in culprits {
                if transaction.get::<Quarantine>(Key::Version(row.name.clone(), row.created)).is_none() {
                    transaction.put(row.clone());
                }
            }
        });
        logged.await.map_err(|refusal| Interruption::Halt(format!("a quarantine was refused: {refusal}")))?;
        culprits.iter().for_each(|row| tracing::error!("`{}` is quarantined at position {}", row.name, row.at.0));
        Ok(self.node.topology().all().cloned().collect())
    }

    /// Computes a portion, after `prepare`, once there is room for it.
    async fn advance(
        &self,
        prepare: impl FnOnce(&mut Compute) -> Result<(), compute::Error> + Send + 'static,
    ) -> Outcome<Portion> {
        let mut output = self.replica.output.subscribe();
        let has_room = |buffer: &Option<Buffer>| !buffer.as_ref().is_some_and(Buffer::is_full);
        // A position in a beacon wakes nobody, so a paused shard looks again at the beacons' pace.
        let pace = self.node.member.settings().timing.beacon_every;
        loop {
            self.replica.trim(self.node.durable());
            if timeout(pace, output.wait_for(has_room)).await.is_ok() {
                break;
            }
        }
        self.work(|compute| prepare(compute).and_then(|()| compute.advance())).await
    }

    /// A state in which `work` has failed or panicked is dropped, so that no report reads it.
    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Compute) -> Result<T, compute::Error> + Send + 'static,
    ) -> Outcome<T> {
        let mut slot = self.replica.compute.clone().lock_owned().await;
        let guarded = move || {
            let mut compute = slot.take().expect("a replica computes only after it has started");
            let outcome = work(&mut compute)?;
            *slot = Some(compute);
            Ok(outcome)
        };
        self.node.member.host().work(guarded).await
    }

    fn publish(&self, Portion { records, frontier, saved, next }: Portion) -> Next {
        let mut trail = self.replica.trail.lock();
        trail.push(&records, frontier);
        saved.as_ref().inspect(|_| trail.close());
        drop(trail);
        self.replica.output.send_modify(|buffer| {
            if let Some(buffer) = buffer {
                buffer.push(records, frontier);
            }
        });
        if let Some((mark, part)) = saved
            && self.node.checkpoint().is_none_or(|complete| complete.index < mark)
        {
            self.replica.keep_part(mark, part);
        }
        next
    }
}
