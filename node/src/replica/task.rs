//! A replica's task: starts from the latest checkpoint, and computes the log into the replica's buffer.
//!
//! After a panic of the engine it starts again, to find what to quarantine. Anything else halts this replica and no
//! other.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use epzilla_catalog::{Barrier, Catalog, Key, Quarantine};
use epzilla_common::LogIndex;
use epzilla_common::rpc::{Cause, POLL};
use epzilla_member::Fatal;
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::log::{Action, LogPage, ReadLog, Wanted};
use futures::FutureExt;
use futures::future::try_join;
use tokio::time::{Instant, sleep, timeout};

use super::Replica;
use crate::audit;
use crate::buffer::Buffer;
use crate::compute::{self, Compute, Next, Origin, Portion, Scope, panic_message};
use crate::digest::OutputDigest;
use crate::fetch::Superseded;
use crate::node::Node;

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
    is_saving: AtomicBool,
}

/// Ends the replica's busy time, however its work ends.
struct Working<'a>(&'a Replica);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.meter.lock().end(Instant::now());
    }
}

fn request_of(compute: &Compute, from: LogIndex) -> ReadLog {
    ReadLog { from, wanted: Wanted::Streams(compute.streams()), selection: compute.selection() }
}

pub async fn run(node: Arc<Node>, replica: Arc<Replica>) -> Result<(), Fatal> {
    let (shard, task) = (replica.shard, Task { node, replica, is_saving: AtomicBool::new(false) });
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

fn open(barrier: Barrier, catalog: &[u8], parts: Vec<Bytes>) -> Outcome<Origin> {
    let unfit = |cause| Interruption::Halt(format!("the checkpoint's catalog does not load: {cause}"));
    Ok(Origin { catalog: Catalog::open(catalog).map_err(unfit)?, barrier, parts })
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
        let (barrier, begun) = (self.node.checkpoint(), Instant::now());
        let from = barrier.as_ref().map_or(LogIndex(0), |barrier| LogIndex(barrier.index.0 + 1));
        let mut request = self.start(barrier, from, suspected).await?;
        // What could not be restored is reported now, and not only with the next event.
        self.run_on(self.advance(|_| Ok(())).await?).await?;
        // Until it has caught up once, a later checkpoint may be the quicker way.
        let mut start_took = Some(begun.elapsed());
        let mut page = self.read(&request).await?;
        loop {
            let next = page.next;
            if page.steps.iter().any(|step| matches!(step.action, Action::Change(_))) {
                self.compute(page).await?;
                request = self.work(move |compute| Ok(request_of(compute, next))).await?;
            } else {
                request.from = next;
                let (following, had_to_wait) = self.compute_while_reading(page, &request).await?;
                start_took.take_if(|_| had_to_wait);
                let is_overtaken = self.node.checkpoint().is_some_and(|barrier| barrier.index >= following.next);
                if is_overtaken && start_took.is_some_and(|took| begun.elapsed() > 3 * took) {
                    return Err(Interruption::Behind);
                }
                page = following;
                continue;
            }
            page = self.compute_while_reading(LogPage::default(), &request).await?.0;
        }
    }

    /// Returns the next page, and whether it has had to wait for that. A save goes on in that time.
    async fn compute_while_reading(&self, page: LogPage, request: &ReadLog) -> Outcome<(LogPage, bool)> {
        let has_next = AtomicBool::new(false);
        let reading = self.read(request).inspect(|_| has_next.store(true, Relaxed));
        let computing = async {
            self.compute(page).await?;
            let (has_to_wait, meter) = (!has_next.load(Relaxed), || self.replica.meter.lock());
            let behind_since = meter().behind_since.unwrap_or_else(Instant::now);
            meter().behind_since = (!has_to_wait).then_some(behind_since);
            while self.is_saving.load(Relaxed) && !has_next.load(Relaxed) {
                self.run_on(self.advance(|_| Ok(())).await?).await?;
            }
            Ok(has_to_wait)
        };
        try_join(reading, computing).await
    }

    /// Returns what the shard wants of the log.
    async fn start(&self, barrier: Option<Barrier>, from: LogIndex, suspected: Option<LogIndex>) -> Outcome<ReadLog> {
        let (shard, node) = (self.replica.shard, &self.node);
        let scope = Scope::Shard(shard);
        let mut fetched = None;
        if let Some(barrier) = barrier {
            let shards = scope.parts(&barrier);
            let (catalog, parts) =
                try_join(node.fetch(barrier.index, Part::Catalog), node.fetch_shards(barrier.index, &shards)).await?;
            fetched = Some((barrier, catalog, parts));
        }
        let mut slot = self.replica.compute.clone().lock_owned().await;
        let quarantines = node.topology().all().cloned().collect();
        let start = move || -> Outcome<_> {
            let origin = fetched.map(|(barrier, catalog, parts)| open(barrier, &catalog, parts)).transpose()?;
            let compute = slot.insert(Compute::start_without(quarantines, scope, origin)?);
            compute.suspect(suspected);
            if let Some(warning) = compute.warning() {
                tracing::error!(%shard, "{warning}");
            }
            Ok((compute.position(), request_of(compute, from)))
        };
        let (position, request) = node.member.host().work(start).await?;
        tracing::info!(%shard, position = position.0, "started a replica");
        *self.replica.digest.lock() = OutputDigest::new(position);
        self.replica.output.send_replace(Some(Buffer::new(position)));
        self.is_saving.store(false, Relaxed);
        Ok(request)
    }

    async fn read(&self, request: &ReadLog) -> Outcome<LogPage> {
        let from = request.from;
        loop {
            match self.node.read_log(request).await {
                Ok(page) => return Ok(page),
                Err(refusal) if refusal.cause != Cause::Gone => {
                    return Err(Interruption::Halt(format!("the log cannot be read from entry {from}: {refusal}")));
                }
                Err(_) if self.node.checkpoint().is_some_and(|barrier| barrier.index >= from) => {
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
        self.run_on(self.advance(feed).await?).await
    }

    /// Until it needs more steps.
    async fn run_on(&self, mut portion: Portion) -> Outcome<()> {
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
                Next::Parts { barrier, shards } => {
                    let parts = self.node.fetch_shards(barrier, &shards).await?;
                    self.advance(move |compute| compute.receive(&parts)).await?
                }
            };
        }
    }

    /// Returns all of the catalog's rows. Another replica's may be there first.
    async fn quarantine(&self, culprits: &[Quarantine]) -> Outcome<Vec<Quarantine>> {
        let logged = self.node.dispatchers.transact(|transaction| {
            for row in culprits {
                if transaction.get::<Quarantine>(Key::Version(row.name.clone(), row.created, row.shard)).is_none() {
                    transaction.put(row.clone());
                }
            }
        });
        logged.await.map_err(|refusal| Interruption::Halt(format!("a quarantine was refused: {refusal}")))?;
        for Quarantine { name, at, cause, .. } in culprits {
            tracing::error!("`{name}` is quarantined at position {}: {cause}", at.0);
        }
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
        let (_thread, replica) = (self.node.threads.acquire().await, self.replica.clone());
        let _working = Working(&self.replica);
        let (portion, effort) = self
            .work(move |compute| {
                replica.meter.lock().begin(Instant::now());
                prepare(compute)?;
                let (before, portion) = (compute.effort(), compute.advance()?);
                replica.measure(compute);
                Ok((portion, compute.effort().saturating_sub(before)))
            })
            .await?;
        self.node.member.host().pay_for(effort).await;
        Ok(portion)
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

    fn publish(&self, portion: Portion) -> Next {
        let Portion { records, frontier, is_at_barrier, saved, is_saving, is_partial, next } = portion;
        let mut digest = self.replica.digest.lock();
        if is_partial {
            // No other replica's range starts here, so none is compared with what came before.
            *digest = OutputDigest::new(frontier);
        } else {
            digest.push(&records, frontier);
        }
        if is_at_barrier {
            digest.close();
        }
        drop(digest);
        self.replica.output.send_modify(|buffer| {
            if let Some(buffer) = buffer {
                buffer.push(records, frontier);
            }
        });
        if let Some((barrier, part)) = saved
            && self.node.checkpoint().is_none_or(|complete| complete.index < barrier)
        {
            let (host, replica) = (self.node.member.host().clone(), self.replica.clone());
            self.node.member.spawn(async move {
                replica.keep_part(barrier, host.work(|| part.seal()).await);
                Ok(())
            });
        }
        self.is_saving.store(is_saving, Relaxed);
        next
    }
}
