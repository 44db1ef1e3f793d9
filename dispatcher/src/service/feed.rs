//! Pages of the applied log. An entry is read only if its decision alone does not give the reader's step.

use std::sync::Arc;

use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Cause, POLL};
use epzilla_protocol::excerpt::Selection;
use epzilla_protocol::log::{Action, LogPage, ReadLog, Wanted};
use tokio::time::{Instant, timeout_at};

use super::{Service, history};
use crate::state_machine::{Decision, Entry, PAGE_BYTES, PagePlan};

pub async fn read_log(service: Arc<Service>, request: ReadLog) -> Answer<LogPage> {
    let ReadLog { from, wanted, selection, reaches_back } = request;
    let size = if reaches_back { history::SMALL_PAGE_BYTES } else { PAGE_BYTES };
    let recent = wait(&service, size, from, &wanted).await;
    let plan = if reaches_back { history::unless_recent(recent, &service, from, &wanted).await? } else { recent? };
    if plan.is_large {
        return Ok(LogPage { steps: Vec::new(), next: from, frontier: plan.decisions[0].first, is_before_large: true });
    }
    let entries = read(&service, &plan.decisions, &wanted).await.or_else(|refusal| {
        // The log may have been cut meanwhile, and then that is what the reader must hear.
        if reaches_back { Err(refusal) } else { service.applied.plan_page(from, &wanted).and(Err(refusal)) }
    })?;
    let must_decode = (matches!(wanted, Wanted::Rejects) || selection.is_some()) && !entries.is_empty();
    let work = move || selection.iter().try_fold(page(plan, entries, &wanted)?, select);
    if must_decode { service.member.host().work(work).await } else { work() }
}

fn select(mut page: LogPage, selection: &Selection) -> Answer<LogPage> {
    for step in &mut page.steps {
        if let Action::Events(events) = &step.action
            && let Some(excerpt) = selection.excerpt(events).map_err(|cause| Cause::Unavailable.because(cause))?
        {
            step.action = Action::Excerpt(excerpt);
        }
    }
    Ok(page)
}

/// Waits for an entry that has positions.
async fn wait(service: &Service, size: u64, from: LogIndex, wanted: &Wanted) -> Answer<PagePlan> {
    let (mut next, deadline) = (service.applied.next(), Instant::now() + POLL);
    loop {
        let plan = service.applied.plan_page_of(size, from, wanted);
        if plan.as_ref().map_or_else(|refusal| refusal.cause == Cause::Gone, |found| !found.decisions.is_empty()) {
            return plan;
        } else if timeout_at(deadline, next.changed()).await.is_err() {
            // Without a leader, the silence may be this dispatcher's alone.
            return service.require_leader().and(plan);
        }
    }
}

/// The entries that are needed, in order.
pub async fn read(service: &Service, decisions: &[Decision], wanted: &Wanted) -> Answer<Vec<Entry>> {
    let needed: Vec<_> = decisions.iter().filter(|it| it.needs_entry(wanted)).map(|it| it.index.0).collect();
    let mut entries = Vec::with_capacity(needed.len());
    for run in needed.chunk_by(|a, b| a + 1 == *b) {
        let (mut start, end) = (run[0], run[0] + run.len() as u64);
        while start < end {
            let read = service.consensus.read(LogIndex(start)..LogIndex(end), PAGE_BYTES as usize).await?;
            if read.is_empty() {
                return Err(Cause::Unavailable.because(format!("entry {start} cannot be read")));
            }
            start += read.len() as u64;
            entries.extend(read.into_iter().flatten());
        }
    }
    Ok(entries)
}

pub fn page(
    PagePlan { decisions, next, frontier, .. }: PagePlan,
    entries: Vec<Entry>,
    wanted: &Wanted,
) -> Answer<LogPage> {
    let (mut entries, mut steps) = (entries.into_iter(), Vec::new());
    for decision in decisions {
        if decision.needs_entry(wanted) {
            let unfit = || Cause::Unavailable.because(format!("entry {} is not what was applied", decision.index));
            steps.push(entries.next().and_then(|entry| decision.step(&entry, wanted)).ok_or_else(unfit)?);
        } else {
            steps.extend(decision.step_alone(wanted));
        }
    }
    Ok(LogPage { steps, next, frontier, is_before_large: false })
}
