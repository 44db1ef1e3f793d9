//! A replica's task: starts from the latest checkpoint, and computes the log into the replica's buffer.
//!
//! After a panic of the engine it starts again, to find what to quarantine. Anything else halts this replica and no
//! other.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use epzilla_catalog::{Barrier, RunCause};
use epzilla_common::LogIndex;
use epzilla_common::rpc::{Cause, POLL};
use epzilla_member::Fatal;
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::log::{LogPage, ReadLog, Wanted};
use futures::FutureExt;
use futures::future::try_join;
use tokio::time::{Instant, sleep, timeout};

use super::{Replica, preparing};
use crate::audit;
use crate::background::catch_up::catch_up;
use crate::buffer::Buffer;
use crate::compute::{self, Compute, Finding, Next, Portion, Scope, TakeOut, panic_message};
use crate::crossing::{Intake, Outlet};
use crate::digest::OutputDigest;
use crate::fetch::{Lack, Patience};
use crate::memory::{Claim, Holder};
use crate::node::Node;

enum Interruption {
    /// What it needs is gone, and a later checkpoint takes its place.
    Behind,
    /// Its allowance was made for a much higher limit than the node now has.
    ShortOfMemory,
    Panic(LogIndex, String),
    Halt(String),
}

impl From<Lack> for Interruption {
    fn from(lack: Lack) -> Self {
        match lack {
            Lack::Gone => Self::Behind,
            Lack::Unfit(cause) => Self::Halt(cause),
        }
    }
}

impl From<compute::Error> for Interruption {
    fn from(error: compute::Error) -> Self {
        if error.is_cancelled {
            return Self::ShortOfMemory;
        }
        error.panicked_at.map_or_else(|| Self::Halt(error.to_string()), |entry| Self::Panic(entry, error.to_string()))
    }
}

type Outcome<T> = Result<T, Interruption>;

struct Task {
    node: Arc<Node>,
    replica: Arc<Replica>,
    is_saving: AtomicBool,
    claim: Claim,
    intake: tokio::sync::Mutex<Intake>,
}

/// Ends the replica's busy time, however its work ends.
struct Working<'a>(&'a Replica);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.meter.lock().end(Instant::now());
    }
}

fn request_of(compute: &Compute, from: LogIndex) -> ReadLog {
    ReadLog { from, wanted: Wanted::Streams(compute.streams()), selection: compute.selection(), reaches_back: false }
}

pub async fn run(node: Arc<Node>, replica: Arc<Replica>) -> Result<(), Fatal> {
    let (shard, claim) = (replica.shard, node.memory.claim(Holder::Shard));
    let task = Task { node, replica, is_saving: AtomicBool::new(false), claim, intake: Intake::new(shard).into() };
    tokio::select! {
        biased;
        () = task.replica.stop.notified() => tracing::info!(%shard, "stopped the replica"),
        report = audit::until_dissent(&task.node, &task.replica, shard) => task.replica.halt(report),
        never = preparing::keep(&task.node, &task.replica) => match never {},
        ended = AssertUnwindSafe(task.keep_running()).catch_unwind() => {
            task.replica.halt(ended.unwrap_or_else(|panic| format!("it has panicked: {}", panic_message(&*panic))));
        }
    }
    task.discard_state().await;
    Ok(())
}

impl Task {
    /// Returns why it cannot go on.
    async fn keep_running(&self) -> String {
        let mut suspected = None;
        loop {
            let reason = tokio::select! {
                biased;
                () = self.replica.rewind.notified() => "a reader needs earlier output",
                Err(interruption) = self.follow_log(suspected) => match interruption {
                    Interruption::Behind => "it has fallen behind a complete checkpoint",
                    Interruption::ShortOfMemory => {
                        self.wait_for_memory().await;
                        "its state may fit the node's memory now"
                    }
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

    /// Another replica, where there is memory, will shed state and give a smaller checkpoint.
    async fn wait_for_memory(&self) {
        let (needed, checkpoint) = (self.claim.bytes(), self.node.checkpoint());
        let warning = format!("its state does not fit, with over {} MiB; give the node more memory", needed >> 20);
        tracing::error!(shard = %self.replica.shard, "{warning}");
        self.replica.output.send_replace(None);
        self.discard_state().await;
        self.replica.last_report.lock().warning = Some(warning);
        self.replica.lacks_memory.store(true, Relaxed);
        while self.node.checkpoint() == checkpoint && self.node.memory.budget().is_some_and(|budget| budget < needed) {
            sleep(POLL).await;
        }
        self.replica.lacks_memory.store(false, Relaxed);
    }

    /// Freeing a large state takes long.
    async fn discard_state(&self) {
        self.replica.outlet.send_replace(None);
        *self.intake.lock().await = Intake::new(self.replica.shard);
        let mut compute = self.replica.compute.clone().lock_owned().await;
        self.node.member.host().work(move || *compute = None).await;
        self.claim.set(0);
    }

    async fn follow_log(&self, suspected: Option<LogIndex>) -> Outcome<Infallible> {
        let (barrier, begun) = (self.node.checkpoint(), Instant::now());
        let from = barrier.as_ref().map_or(LogIndex(0), Barrier::next);
        let mut request = self.start(barrier, from, suspected).await?;
        // What could not be restored is reported now, and not only with the next event.
        self.run_on(self.advance(|_| Ok(())).await?).await?;
        // Until it has caught up once, a later checkpoint may be the quicker way.
        let mut start_took = Some(begun.elapsed());
        let mut page = self.read(&request).await?;
        loop {
            let next = page.next;
            if page.steps.iter().any(|step| step.action.is_change()) {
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
        let mut origin = None;
        if let Some(barrier) = barrier {
            let patience = Patience::UntilAfter(barrier.position);
            origin = Some(node.fetch_origin(&scope, barrier, patience).await?);
        }
        let mut slot = self.replica.compute.clone().lock_owned().await;
        let environment = node.environment(self.watch());
        let start = move || -> Outcome<_> {
            let compute = slot.insert(Compute::start_in(environment, scope, origin)?);
            compute.suspect(suspected);
            if let Some(warning) = compute.warning() {
                tracing::error!(%shard, "{warning}");
            }
            Ok((compute.position(), request_of(compute, from)))
        };
        let (position, request) = node.member.host().work(start).await?;
        tracing::info!(%shard, position = position.0, "started a replica");
        *self.replica.digest.lock() = OutputDigest::new(position);
        let most_bytes = node.member.settings().limits.crossing_buffer as usize;
        self.replica.outlet.send_replace(Some(Outlet::new(position, most_bytes)));
        self.replica.output.send_replace(Some(Buffer::new(position)));
        self.is_saving.store(false, Relaxed);
        Ok(request)
    }

    fn watch(&self) -> epzilla_engine::Watch {
        let claim = self.claim.clone();
        Arc::new(move |bytes| {
            claim.set(bytes);
            !claim.must_yield()
        })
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
            self.log(&portion.taken_out).await?;
            self.intake.lock().await.keep_only(&portion.feeders);
            portion = match self.publish(portion) {
                Next::Steps => return Ok(()),
                Next::Advance | Next::Checkpoint(_) | Next::Warm => self.advance(|_| Ok(())).await?,
                Next::Rows(demands) => {
                    let rows = self.intake.lock().await.take(&self.node, demands).await.ok_or(Interruption::Behind)?;
                    let take = move |compute: &mut Compute| {
                        compute.take_rows(rows);
                        Ok(())
                    };
                    self.advance(take).await?
                }
                Next::Quarantine(culprits) => {
                    let all = self.node.quarantine(&culprits).await.map_err(Interruption::Halt)?;
                    let resume = move |compute: &mut Compute| {
                        compute.quarantine(all);
                        Ok(())
                    };
                    self.advance(resume).await?
                }
                Next::Parts { barrier, shards, tables } => {
                    let (wanted, patience) =
                        (shards.into_iter().map(Part::Shard), Patience::UntilAfter(barrier.position));
                    let tables = self.node.fetch_tables(&barrier, tables, patience).await?;
                    let parts = self.node.fetch_all(&barrier, wanted.collect(), patience).await?;
                    self.advance(move |compute| compute.receive(parts, tables)).await?
                }
                Next::Correct => {
                    let findings = self.findings().await?;
                    self.advance(move |compute| compute.correct(Some(findings))).await?
                }
                Next::CatchUp { runs, end } => {
                    let mut outcomes = Vec::new();
                    for wanted in runs {
                        outcomes.push(catch_up(&self.node, wanted, end).await?);
                    }
                    self.advance(move |compute| compute.rejoin(outcomes)).await?
                }
            };
        }
    }

    /// Of the correction at whose handover it stands.
    async fn findings(&self) -> Outcome<Vec<Finding>> {
        let (brief, position) = self.work(|compute| Ok((compute.awaited_brief(), compute.position()))).await?;
        let mut topology = self.node.dispatchers.topology();
        let passed = async {
            while !self.node.has_run_out(Patience::UntilAfter(position)) && topology.changed().await.is_ok() {}
        };
        tokio::select! {
            biased;
            findings = self.replica.preparations.findings(&self.node, brief) => {
                findings.ok_or_else(|| Interruption::Halt("working off late events has failed".into()))
            }
            () = passed => Err(Interruption::Behind),
        }
    }

    /// Before the output passes them.
    async fn log(&self, taken_out: &[TakeOut]) -> Outcome<()> {
        for take_out in taken_out {
            let logged = self.node.dispatchers.transact(|transaction| take_out.open_runs(transaction)).await;
            logged.map_err(|refusal| Interruption::Halt(format!("a background run was refused: {refusal}")))?;
            if take_out.cause == RunCause::History {
                tracing::info!(shard = %take_out.shard, "definitions get their state from the log: {}", take_out.members.len());
                continue;
            }
            for name in take_out.members.keys() {
                let (shard, cause) = (take_out.shard, take_out.cause);
                tracing::warn!(%shard, ?cause, "`{name}` is taken out at position {}", take_out.from.0);
            }
        }
        Ok(())
    }

    /// Computes a portion, after `prepare`, once there is room for it.
    async fn advance(
        &self,
        prepare: impl FnOnce(&mut Compute) -> Result<(), compute::Error> + Send + 'static,
    ) -> Outcome<Portion> {
        let (mut output, mut outlet) = (self.replica.output.subscribe(), self.replica.outlet.subscribe());
        // A position in a beacon wakes nobody, so a paused shard looks again at the beacons' pace.
        let pace = self.node.member.settings().timing.beacon_every;
        loop {
            self.replica.trim(&self.node);
            let room = async {
                _ = output.wait_for(|buffer| !buffer.as_ref().is_some_and(Buffer::is_full)).await.is_ok();
                _ = outlet.wait_for(|outlet| !outlet.as_ref().is_some_and(Outlet::is_full)).await.is_ok();
            };
            if timeout(pace, room).await.is_ok() {
                break;
            }
        }
        let (_thread, replica, claim) = (self.node.threads.acquire().await, self.replica.clone(), self.claim.clone());
        let complete = self.node.checkpoint().map(|barrier| barrier.index);
        let _working = Working(&self.replica);
        let (portion, effort) = self
            .work(move |compute| {
                replica.meter.lock().begin(Instant::now());
                complete.into_iter().for_each(|index| compute.note_complete(index));
                prepare(compute)?;
                // A split would not share that work, so the balancer must not see it.
                if compute.is_at_table_rows() {
                    replica.meter.lock().end(Instant::now());
                }
                let (before, portion) = (compute.effort(), compute.advance()?);
                replica.measure(compute);
                claim.set(compute.state_bytes());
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
        let Portion {
            records,
            frontier,
            is_at_barrier,
            saved,
            saved_tables,
            is_saving,
            is_partial,
            outgoing,
            next,
            ..
        } = portion;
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
        self.replica.outlet.send_modify(|outlet| {
            if let Some(outlet) = outlet {
                outlet.push(outgoing);
            }
        });
        let is_needed = |barrier| self.node.checkpoint().is_none_or(|complete| complete.index < barrier);
        for table in saved_tables.into_iter().filter(|table| is_needed(table.barrier)) {
            self.node.saved.keep_table(self.node.member.host(), table);
        }
        if let Some((barrier, unsealed)) = saved.filter(|(barrier, _)| is_needed(*barrier)) {
            let (node, part) = (self.node.clone(), Part::Shard(self.replica.shard));
            self.node.member.spawn(async move {
                node.saved.keep(barrier, part, node.member.host().work(|| unsealed.seal()).await);
                Ok(())
            });
        }
        self.is_saving.store(is_saving, Relaxed);
        next
    }
}
