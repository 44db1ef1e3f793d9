//! The task of a background run's replica: starts from the run's origins, reads the retained log, and delivers.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use epzilla_catalog::{Barrier, Mark, Run, Table};
use epzilla_common::LogIndex;
use epzilla_common::host::BackgroundThread;
use epzilla_member::Fatal;
use epzilla_model::Time;
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::log::{LogPage, ReadLog, Wanted};
use epzilla_protocol::runs::{Deliver, RunState};
use futures::future::try_join;
use futures::{FutureExt, TryFutureExt};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::RunReplica;
use super::outbox::Outbox;
use super::turns::Turn;
use super::workshop::Workshop;
use crate::compute::{self, Compute, Next, Portion, Scope, Starting, TakeOut, panic_message, work_off};
use crate::consult::SharedCompute;
use crate::fetch::{Lack, Patience};
use crate::memory::{Claim, Holder};
use crate::node::Node;

/// How often it logs its progress while it has no alerts.
const PROGRESS_EVERY: Duration = Duration::from_millis(250);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const REPORT_EVERY: Duration = Duration::from_millis(700);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const MOST_REPORTED: usize = 256;

pub(super) enum Interruption {
    /// The run has ended or changed, as the node will hear.
    Outdated,
    /// It can start again without some members.
    Quarantined,
    ShortOfMemory,
    Panic(LogIndex, String),
    Lost(String),
}

impl From<Lack> for Interruption {
    fn from(lack: Lack) -> Self {
        match lack {
            Lack::Gone => Self::Lost("no dispatcher has the checkpoint and the log that it needs".into()),
            Lack::Unfit(cause) => Self::Lost(cause),
        }
    }
}

impl From<compute::Error> for Interruption {
    fn from(error: compute::Error) -> Self {
        if error.is_cancelled {
            return Self::ShortOfMemory;
        }
        error.panicked_at.map_or_else(|| Self::Lost(error.to_string()), |entry| Self::Panic(entry, error.to_string()))
    }
}

pub(super) type Outcome<T> = Result<T, Interruption>;

pub async fn run(node: Arc<Node>, replica: Arc<RunReplica>) -> Result<(), Fatal> {
    tokio::select! {
        biased;
        () = replica.stop.notified() => tracing::info!(run = %replica.run.id, "stopped a background run"),
        never = keep_running(&node, &replica) => match never {},
    }
    Ok(())
}

async fn keep_running(node: &Arc<Node>, replica: &Arc<RunReplica>) -> Infallible {
    let (id, mut suspected) = (replica.run.id, None);
    loop {
        let mut attempt = Attempt::new(node, replica);
        let claim = attempt.claim.clone();
        let interruption = tokio::select! {
            biased;
            () = until(|| claim.must_yield()) => Interruption::ShortOfMemory,
            ended = AssertUnwindSafe(attempt.follow_log(suspected)).catch_unwind() => match ended {
                Ok(Err(interruption)) => interruption,
                Err(panic) => Interruption::Lost(format!("it has panicked: {}", panic_message(&*panic))),
            },
        };
        let (held, wanted) = (claim.bytes(), claim.bytes() + claim.bytes() / 4);
        drop((attempt, claim));
        let set_state = |state| {
            let mut load = replica.load.lock();
            (load.state, load.state_bytes, load.triggers) = (state, 0, Vec::new());
        };
        match interruption {
            Interruption::Outdated => std::future::pending().await,
            Interruption::Quarantined => {}
            Interruption::ShortOfMemory => {
                tracing::warn!(run = %id, "a background run waits until the node has {} MiB for it", wanted >> 20);
                set_state(RunState::NeedsMemory { held, wanted });
                sleep(LOOK_EVERY).await;
                until(|| node.memory.room_for_runs() >= wanted).await;
            }
            Interruption::Panic(entry, cause) if suspected != Some(entry) => {
                tracing::error!(run = %id, "{cause}");
                suspected = Some(entry);
            }
            Interruption::Panic(_, cause) | Interruption::Lost(cause) => {
                tracing::warn!(run = %id, "a background run cannot go on: {cause}");
                set_state(RunState::Lost(cause));
                sleep(RETRY_AFTER).await;
            }
        }
    }
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(LOOK_EVERY).await;
    }
}

/// One start from the origins. Dropping it ends the work on its thread, and frees its state there.
pub(super) struct Attempt {
    pub node: Arc<Node>,
    pub replica: Arc<RunReplica>,
    thread: BackgroundThread,
    turn: Turn,
    claim: Claim,
    is_abandoned: Arc<AtomicBool>,
    compute: SharedCompute,
    /// Of the step that it computes.
    arrival: Option<Time>,
    outbox: Outbox,
    /// The first entry of the page that it computes.
    entry: LogIndex,
    last_delivery: Instant,
    last_report: Option<Instant>,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Relaxed);
        self.replica.meter.lock().end(Instant::now());
        self.thread.discard((std::mem::take(&mut self.compute), self.claim.clone()));
    }
}

impl Attempt {
    fn new(node: &Arc<Node>, replica: &Arc<RunReplica>) -> Self {
        let (host, compute) = (node.member.host(), SharedCompute::default());
        *replica.compute.lock() = Arc::downgrade(&compute);
        Self {
            node: node.clone(),
            replica: replica.clone(),
            thread: host.background_thread(),
            turn: node.turns.claim(host.is_real()),
            claim: node.memory.claim(Holder::Run),
            is_abandoned: Arc::default(),
            compute,
            arrival: None,
            outbox: Outbox::new(Mark::default()),
            entry: LogIndex(0),
            last_delivery: Instant::now(),
            last_report: None,
        }
    }

    async fn follow_log(&mut self, suspected: Option<LogIndex>) -> Outcome<Infallible> {
        self.start(suspected).await?;
        let mut page = LogPage { next: self.entry, ..LogPage::default() };
        loop {
            let next = page.next;
            self.compute(page).await?;
            self.entry = next;
            page = self.read_on().await?;
        }
    }

    /// Meanwhile it logs its progress. The two calls share a connection, so neither may be left standing for the other.
    async fn read_on(&mut self) -> Outcome<LogPage> {
        let wanted = Wanted::Streams(self.with(|compute| compute.streams()).await);
        let request = ReadLog { from: self.entry, wanted, selection: None, reaches_back: true };
        let (node, has_page) = (self.node.clone(), Notify::new());
        let reading = node.read_retained(&request, Patience::None).inspect(|_| has_page.notify_one()).err_into();
        let progress = async {
            tokio::select! {
                biased;
                () = sleep_until(self.last_delivery + PROGRESS_EVERY), if self.outbox.has_news() => self.deliver().await,
                () = has_page.notified() => Ok(()),
            }
        };
        Ok(try_join(reading, progress).await?.0)
    }

    async fn start(&mut self, suspected: Option<LogIndex>) -> Outcome<()> {
        // A delivery of nothing is a question.
        self.deliver().await?;
        let topology = self.node.topology();
        let origins = topology.get::<Run>(self.replica.run.id).ok_or(Interruption::Outdated)?.origins.clone();
        let (first, from) = (origins[0].clone(), self.outbox.delivered().position);
        let scope = Scope::Run(Run { origins, from, ..self.replica.run.clone() });
        self.entry = first.as_ref().map_or(LogIndex(0), Barrier::next);
        let origin = match first {
            Some(barrier) => Some(self.node.fetch_origin(&scope, barrier, Patience::None).await?),
            None => None,
        };
        let environment = self.node.environment(self.watch(0));
        let start = move || Compute::start_in(environment, scope, origin);
        let mut compute = self.on_thread(start).await?;
        compute.suspect(suspected);
        let (run, position) = (&self.replica.run, compute.position());
        tracing::info!(run = %run.id, position = position.0, "started a background run of {}", names(run));
        self.replica.begin_at(position);
        *self.compute.lock().await = Some(compute);
        Ok(())
    }

    /// For what takes no time.
    pub async fn with<T>(&self, work: impl FnOnce(&mut Compute) -> T) -> T {
        work(self.compute.lock().await.as_mut().expect("a run computes only after it has started"))
    }

    /// `besides` is what the run holds apart from the state that is watched.
    pub fn watch(&self, besides: u64) -> epzilla_engine::Watch {
        let (turn, claim, is_abandoned) = (self.turn.clone(), self.claim.clone(), self.is_abandoned.clone());
        Arc::new(move |bytes| {
            turn.let_others_go();
            claim.set(bytes + besides);
            !is_abandoned.load(Relaxed) && !claim.must_yield()
        })
    }

    async fn compute(&mut self, LogPage { steps, frontier, .. }: LogPage) -> Outcome<()> {
        self.with(|compute| compute.feed(steps, frontier)).await;
        loop {
            let Portion { records, frontier, saved, is_saving, taken_out, next, .. } = self.advance().await?;
            self.split(&taken_out).await?;
            // The log must not take the apply for done before its warm-up is.
            let undecided = self.with(|compute| compute.warm_up_ahead()).await;
            let last = records.last().map(|record| record.position);
            self.outbox.push(records, undecided.map_or(frontier, |at| last.map_or(at, |last| last.max(at))));
            // A part may be served only once the log has all alerts before it.
            while self.outbox.has_records()
                || self.outbox.has_news() && (saved.is_some() || self.last_delivery.elapsed() >= PROGRESS_EVERY)
            {
                self.deliver().await?;
            }
            self.replica.reach(frontier);
            if let Some((barrier, part)) = saved {
                let part = self.on_thread(|| Ok(part.seal())).await?;
                self.node.saved.keep(barrier, Part::Run(self.replica.run.id), part);
            }
            match next {
                Next::Steps if !is_saving => return Ok(()),
                Next::Quarantine(rows) => {
                    let all = self.node.quarantine(&rows).await.map_err(Interruption::Lost)?;
                    self.with(|compute| compute.quarantine(all)).await;
                }
                Next::Checkpoint(barrier) => {
                    let scope = Scope::Run(self.replica.run.clone());
                    let wanted = scope.parts(&barrier, &self.node.fetch_catalog(&barrier, Patience::None).await?);
                    let parts = self.node.fetch_all(&barrier, wanted, Patience::None).await?;
                    self.work(move |compute| compute.recover(parts)).await?;
                }
                Next::Warm => self.warm_up().await?,
                Next::Correct => {
                    let brief = self.with(|compute| compute.awaited_brief()).await;
                    let findings = work_off(&brief, &Workshop::new(&self.node, Arc::default(), true)).await?;
                    let findings = findings.ok_or(Lack::Gone)?;
                    self.work(move |compute| compute.correct(Some(findings))).await?;
                }
                _ => {}
            }
        }
    }

    /// Members that exceed its allowance go on in a run of their own.
    async fn split(&self, taken_out: &[TakeOut]) -> Outcome<()> {
        let run = &self.replica.run;
        let Some(take_out) = taken_out.iter().find(|it| it.members.keys().any(|name| run.members.contains_key(name)))
        else {
            return Ok(());
        };
        let logged = self
            .node
            .dispatchers
            .transact_over(&[Table::Delivered], |transaction| take_out.split_off(run.id, transaction))
            .await;
        logged.map_err(|refusal| Interruption::Lost(format!("a background run was refused: {refusal}")))?;
        tracing::warn!(run = %run.id, cause = ?take_out.cause, "definitions leave a run that warms up: {}", take_out.members.len());
        Err(Interruption::Outdated)
    }

    async fn advance(&mut self) -> Outcome<Portion> {
        let is_to_report = self.last_report.is_none_or(|last| last.elapsed() >= REPORT_EVERY);
        self.last_report = if is_to_report { Some(Instant::now()) } else { self.last_report };
        let (replica, claim) = (self.replica.clone(), self.claim.clone());
        self.work(move |compute| {
            let portion = compute.advance()?;
            claim.set(compute.state_bytes());
            let triggers = is_to_report.then(|| compute.report_of_run(MOST_REPORTED));
            let mut load = replica.load.lock();
            load.feeding_bytes = if is_to_report { compute.feeding_bytes() } else { load.feeding_bytes };
            (load.state_bytes, load.last_overdraft) = (claim.bytes(), compute.last_overdraft());
            triggers.into_iter().for_each(|triggers| load.triggers = triggers);
            Ok(portion)
        })
        .await
    }

    pub async fn work<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Compute) -> Result<T, compute::Error> + Send + 'static,
    ) -> Outcome<T> {
        let (mut slot, claim) = (self.compute.clone().lock_owned().await, self.claim.clone());
        // The claim lasts for as long as the state does. One in which the work has failed is dropped.
        let guarded = move || {
            let mut compute = slot.take().expect("a run computes only after it has started");
            let (before, outcome) = (compute.effort(), work(&mut compute)?);
            let compute = slot.insert(compute);
            Ok((outcome, compute.effort().saturating_sub(before), compute.arrival(), claim))
        };
        let (outcome, effort, arrival, _) = self.on_thread(guarded).await?;
        self.arrival = arrival;
        self.pay_for(effort).await;
        Ok(outcome)
    }

    pub async fn pay_for(&self, effort: u64) {
        self.replica.meter.lock().begin(Instant::now());
        self.node.member.host().pay_for(effort).await;
        self.replica.meter.lock().end(Instant::now());
    }

    pub async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, compute::Error> + Send + 'static,
    ) -> Outcome<T> {
        self.turn.take().await;
        self.replica.meter.lock().begin(Instant::now());
        let outcome = self.thread.work(work).await;
        self.replica.meter.lock().end(Instant::now());
        self.turn.give_up();
        Ok(outcome?)
    }

    async fn deliver(&mut self) -> Outcome<()> {
        let ((records, to), Run { id, members, .. }) = (self.outbox.page(), &self.replica.run);
        let (from, arrival) = (self.outbox.delivered().clone(), self.arrival);
        let request = Deliver { run: *id, members: members.len(), from, to, entry: self.entry, arrival, records };
        let answer = self.node.dispatchers.call(&request).await;
        let mark = answer.map_err(|refusal| Interruption::Lost(format!("its alerts are refused: {refusal}")))?;
        self.outbox.confirm(mark.ok_or(Interruption::Outdated)?);
        self.last_delivery = Instant::now();
        Ok(())
    }
}

fn names(run: &Run) -> String {
    let first = run.members.keys().next().map_or(String::new(), |name| format!("`{name}`"));
    if run.members.len() > 1 { format!("{first} and {} more", run.members.len() - 1) } else { first }
}
