//! Applies, one at a time on the leader. Each runs in a task of its own, which a caller who asks again finds by its id.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::Derived;
use epzilla_common::rpc::{Answer, Cause, POLL, Refusal};
use epzilla_common::security::{Access, Grant};
use epzilla_definitions::{Facts, Plan, check_permission, lacks_plans, plan_with};
use epzilla_protocol::decide::Matter;
use epzilla_protocol::definitions::{Applied, Apply, Effect, Kind, Pending};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::relay::ForLeader;
use super::{Service, audit, past, placement, runs};
use crate::state_machine::{Command, DefinitionChange, StateMachine};

/// Then the caller is told to ask again, and the apply goes on.
const ANSWER_WAIT: Duration = Duration::from_millis(1_500);
/// An apply that cannot be a barrier this soon gives up its turn, and is planned again when its caller asks again.
const BARRIER_WAIT: Duration = Duration::from_secs(1);
/// Those that run, and those whose answers are kept.
const MAX_JOBS: usize = 16;
/// A checkpoint, a quarantine or an earlier leader's apply can get in between planning and appending.
const MAX_PLANS: usize = 3;
/// Of the triggers that one apply drops.
const MOST_COUNTED: usize = 1_000;
const COUNT_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunApply {
    pub apply: Arc<Apply>,
    pub grant: Arc<Grant>,
}

#[derive(Default)]
pub struct Applies {
    /// Held by the one whose turn it is. It has the time of the last that moved state.
    pub turn: tokio::sync::Mutex<Option<Instant>>,
    /// Oldest first.
    jobs: Mutex<VecDeque<Job>>,
}

#[derive(Clone)]
struct Job {
    id: u128,
    dry_run: bool,
    answer: watch::Receiver<Option<Answer<Applied>>>,
}

impl ForLeader for RunApply {
    async fn serve(self, service: Arc<Service>) -> Answer<Applied> {
        let mut job = find_or_start(&service, self.apply, self.grant)?;
        let answered = timeout(ANSWER_WAIT, job.answer.wait_for(Option::is_some)).await;
        let answer = answered.ok().and_then(|answer| answer.ok()?.clone());
        let answer = answer.ok_or_else(|| Cause::Busy.because("the apply is still under way"))?;
        // Only what has taken effect is worth repeating. Anything else may come out otherwise next time.
        if answer.is_err() || job.dry_run {
            service.applies.jobs.lock().retain(|other| !other.answer.same_channel(&job.answer));
        }
        answer
    }

    fn bulk_bytes(&self) -> Option<usize> {
        Some(self.apply.files.iter().map(|file| file.text.len()).sum())
    }
}

fn find_or_start(service: &Arc<Service>, request: Arc<Apply>, grant: Arc<Grant>) -> Answer<Job> {
    let Apply { id, dry_run, .. } = *request;
    let mut jobs = service.applies.jobs.lock();
    if let Some(job) = jobs.iter().find(|job| (job.id, job.dry_run) == (id, dry_run)) {
        return Ok(job.clone());
    } else if jobs.len() == MAX_JOBS {
        let finished = jobs.iter().position(|job| job.answer.borrow().is_some());
        jobs.remove(finished.ok_or_else(|| Cause::Busy.because(format!("{MAX_JOBS} applies are waiting already")))?);
    }
    let ((sender, answer), shared) = (watch::channel(None), service.clone());
    service.member.spawn(async move {
        let answer = run(&shared, request, Some(grant)).await;
        sender.send_replace(Some(answer.inspect_err(|refusal| tracing::debug!(%refusal, "an apply is refused"))));
        Ok(())
    });
    let job = Job { id, dry_run, answer };
    jobs.push_back(job.clone());
    Ok(job)
}

/// A duty of the leader, which never returns. An apply of no files stores the plans of release 0.1.0's definitions.
pub async fn store_plans(service: &Service) {
    loop {
        service.applied.until(|state_machine| lacks_plans(&state_machine.catalog).then_some(())).await;
        let id = service.member.host().random().into();
        let request = Apply { id, ..Apply::default() };
        match run(service, Arc::new(request), None).await {
            Ok(_) => tracing::info!("stored the plans of the definitions that release 0.1.0 created"),
            Err(refusal) => tracing::warn!(%refusal, "cannot store the plans of release 0.1.0's definitions yet"),
        }
        sleep(POLL).await;
    }
}

/// `grant` is the client's, if a client has asked for it.
async fn run(service: &Service, request: Arc<Apply>, grant: Option<Arc<Grant>>) -> Answer<Applied> {
    let mut last_move = service.applies.turn.lock().await;
    // No trigger runs without limits, not even the first.
    _ = timeout(BARRIER_WAIT, service.applied.until(|it| runs::has_allowance(&it.catalog).then_some(()))).await;
    for _ in 0..MAX_PLANS {
        service.consensus.read_index().await?;
        let mut plan = plan(service, request.clone(), grant.clone()).await?;
        let mut report = std::mem::take(&mut plan.report);
        let is_retry = report.fingerprint.is_empty();
        if request.expects.as_ref().is_some_and(|expected| *expected != report.fingerprint && !is_retry) {
            let message =
                "nothing has changed, since the rules or the live definitions are no longer those of that dry run";
            return Err(Cause::Gone.because(message));
        }
        service.check_table_room(&plan, &report)?;
        count_discarded(service, &mut report).await;
        if plan.commit.writes.is_empty() || request.dry_run {
            return Ok(Applied { edition: None, ..report });
        }
        let is_barrier = !plan.moves.is_empty() || plan.moves_tables;
        if is_barrier {
            wait_for_barrier(service, *last_move).await?;
        }
        let (writes, moved) = (plan.commit.writes.len(), plan.moves.len());
        let action = if request.rollback.is_some() { "rollback" } else { "apply" };
        let detail = || audit::of_apply(&request.owner, &report, &plan.table_changes);
        let act = grant.as_ref().map(|grant| service.act(grant, action, detail()));
        match service.append_on_record(command(plan), act).await {
            Err(refusal) if refusal.cause == Cause::Conflict => {}
            Err(refusal) => return Err(refusal),
            Ok(_) => {
                *last_move = is_barrier.then(Instant::now).or(*last_move);
                tracing::info!(owner = request.owner, writes, moved, "changed the definitions");
                return Ok(report);
            }
        }
    }
    Err(Cause::Busy.because("other applies keep changing the definitions"))
}

pub fn command(Plan { commit, table_changes, moves, moves_tables, .. }: Plan) -> Command {
    Command::Apply(Arc::new(DefinitionChange { commit, table_changes, moves, moves_tables, cuts_over: true }))
}

/// Asks the nodes what the definitions that are dropped still have open. The apply does not depend on an answer.
async fn count_discarded(service: &Service, report: &mut Applied) {
    let (catalog, position) = service.applied.with(|it| (it.catalog.clone(), it.position()));
    let dropped = report.outcomes.iter().filter(|it| it.effect == Effect::Dropped && it.kind == Kind::Trigger);
    let rows = Vec::from_iter(
        dropped.filter_map(|it| catalog.get::<Derived>(&it.name)).filter(|row| row.keeps_state).take(MOST_COUNTED),
    );
    let (groups, names) = rows.iter().map(|row| (row.shard, row.name.clone())).unzip();
    let Ok(Ok((opinions, unknown))) =
        timeout(COUNT_WAIT, service.consult(&groups, position, &Matter::Pending(names))).await
    else {
        return;
    };
    let mut counts = BTreeMap::<_, Pending>::new();
    for (name, pending) in
        opinions.into_iter().flat_map(|opinion| opinion.pending).filter(|(name, _)| !unknown.contains(name))
    {
        let sum = counts.entry(name).or_default();
        (sum.deadlines, sum.waiting_rows) =
            (sum.deadlines + pending.deadlines, sum.waiting_rows + pending.waiting_rows);
    }
    report
        .outcomes
        .iter_mut()
        .filter(|it| it.kind == Kind::Trigger)
        .for_each(|it| it.discards = counts.remove(&it.name));
}

async fn plan(service: &Service, request: Arc<Apply>, grant: Option<Arc<Grant>>) -> Answer<Plan> {
    let (catalog, member, connectors) = (service.catalog(), &service.member, service.connectors);
    let shards = placement::shards_wanted(&catalog, &member.directory().all(), member.settings());
    let (past, now) = (past::past(service).await?, member.host().now());
    let token = grant.as_ref().filter(|_| member.host().keys.is_some()).map(|grant| grant.holder.clone());
    let plan_and_check = move || {
        let is_confined = grant.as_ref().is_some_and(|grant| grant.limits.owner.is_some());
        let facts = Facts { shards, connectors, is_confined, token, now, past, queries: None };
        let plan = |request| plan_with(&catalog, request, &facts).map_err(|it| Cause::Invalid.because(it));
        let Some(grant) = grant.filter(|grant| grant.check(Access::Admin).is_err()) else { return plan(&request) };
        // The check needs the rows, which a dry run does not work out.
        let whole = Apply {
            dry_run: false,
            allows_state_loss: request.allows_state_loss || request.dry_run,
            ..(*request).clone()
        };
        let planned = plan(&whole)?;
        check_permission(&catalog, &planned, &request.owner, &grant).map_err(|why| Cause::Denied.because(why))?;
        if request.dry_run { plan(&request) } else { Ok(planned) }
    };
    // A retry would carry a panic to every dispatcher in turn.
    let planned = member.host().work(move || catch_unwind(AssertUnwindSafe(plan_and_check))).await;
    planned.unwrap_or_else(|_| Err(planner_has_failed()))
}

pub fn planner_has_failed() -> Refusal {
    Cause::Invalid.because("the planner has failed on these rules, which is a bug; the dispatcher's log has more")
}

async fn wait_for_barrier(service: &Service, last_move: Option<Instant>) -> Answer<()> {
    let gap = service.member.settings().timing.restructure_gap;
    let left = last_move.map_or(Duration::ZERO, |last| gap.saturating_sub(last.elapsed()));
    sleep(left.min(BARRIER_WAIT)).await;
    if left > BARRIER_WAIT {
        let message = format!("it moves state between shards, and waits for the `restructure_gap` of {gap:.0?}");
        return Err(Cause::Busy.because(message));
    }
    _ = timeout(BARRIER_WAIT, service.applied.until(|state_machine| state_machine.room_for_barrier().ok())).await;
    service.applied.with(StateMachine::room_for_barrier)
}
