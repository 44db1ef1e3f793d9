//! What `status` says of the definitions that run in the background.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use epzilla_catalog::{Counts, Derived, Run, RunCause};
use epzilla_model::Name;
use epzilla_protocol::runs::{RunLoad, RunState};
use epzilla_protocol::status::{Background, TriggerReport};

use crate::service::status::StatusFacts;
use crate::service::symptoms::some_of;

/// One that is less behind gives its alerts about as soon as a shard would, and is no problem.
const LATE_AFTER: Duration = Duration::from_secs(2);
/// Nor is one whose state is being built, until that has taken this long.
const LONG_WARM_UP: Duration = Duration::from_secs(30);
const MOST_NAMED: usize = 20;

/// What the runs add to their members' figures.
pub fn triggers(facts: &StatusFacts) -> BTreeMap<&Name, (Background, Vec<TriggerReport>)> {
    let mut all = BTreeMap::<_, (Background, Vec<_>)>::new();
    for run in Run::live(&facts.catalog) {
        let (own, counts) = (background(run, facts), run.delivered(&facts.catalog).counts);
        let held: BTreeMap<_, _> =
            ahead(run, facts).iter().flat_map(|it| &it.triggers).map(|it| (&it.name, it)).collect();
        let outgrown = match ahead(run, facts).map(|load| &load.state) {
            Some(RunState::NeedsMemory { held, .. }) => Some(*held),
            _ => None,
        };
        for Derived { name, keeps_state, .. } in run.present(&facts.catalog) {
            let (worst, reports) = all.entry(name).or_insert((own, Vec::new()));
            *worst = Background {
                is_suspended: worst.is_suspended || own.is_suspended,
                warming: worst.warming.into_iter().chain(own.warming).reduce(f64::min),
                behind: worst.behind.max(own.behind),
            };
            let Counts { alerts, rejects } = counts.get(name).copied().unwrap_or_default();
            let report = held.get(name).copied().cloned().unwrap_or_default();
            let state_bytes = outgrown.filter(|_| *keeps_state).unwrap_or(report.state_bytes);
            reports.push(TriggerReport { alerts, rejects, state_bytes, ..report });
        }
    }
    all
}

pub fn problems(facts: &StatusFacts) -> Vec<String> {
    let mut problems: Vec<_> = Run::live(&facts.catalog).filter_map(|run| problem(run, facts)).collect();
    problems.sort_unstable();
    problems.dedup();
    if problems.len() > MOST_NAMED {
        let more = problems.split_off(MOST_NAMED).len();
        problems.push(format!("{more} more background runs are behind; `status --json` marks every such trigger"));
    }
    problems
}

fn problem(run: &Run, facts: &StatusFacts) -> Option<String> {
    let shown = run.present(&facts.catalog).map(|row| &row.name).filter(|name| facts.shows_definition(name));
    let shown = Some(BTreeSet::from_iter(shown)).filter(|shown| !shown.is_empty())?;
    let names = if shown.len() == 1 { some_of(shown) } else { format!("each of {}", some_of(shown)) };
    let Background { is_suspended, warming, behind } = background(run, facts);
    let seconds = behind.as_secs();
    let state = ahead(run, facts).map(|load| &load.state);
    Some(match state {
        Some(RunState::NeedsMemory { held, .. }) if is_suspended => format!(
            "{names} is suspended for lack of memory, {seconds} s behind: its state has outgrown the {} MiB that a node has for it. \
             It resumes where it stood once there is room; give the nodes more memory, shorten its windows, or set \
             `idle_timeout` on a silent stream that it waits for",
            held >> 20
        ),
        _ if behind < LATE_AFTER => return None,
        Some(RunState::Lost(cause)) => format!("{names} is {seconds} s behind and cannot go on: {cause}"),
        None => format!("{names} is {seconds} s behind, and no node computes it; start a node"),
        Some(_) if run.cause == RunCause::History && behind < LONG_WARM_UP => return None,
        Some(_) if warming.is_some() => format!(
            "{names} is {seconds} s behind: its state is being built from the retained log, {:.0}% of which is done. It loses \
             nothing; `WITH (history = 'none')` would have it start at once, with empty windows",
            100.0 * warming.unwrap_or_default()
        ),
        Some(_) => {
            let cause = match run.cause {
                RunCause::Time => "it is too slow for its shard",
                RunCause::Memory => "its state is too large for its shard",
                RunCause::Company => "it depends on a definition that is too slow or large for its shard",
                RunCause::History => "it has had its state built from the retained log",
            };
            format!(
                "{names} is {seconds} s behind: {cause}, and runs in the background. It loses nothing and rejoins once \
                 it has caught up; if it does not, mend what `epzilla check` warns of, or shorten its windows"
            )
        }
    })
}

fn background(run: &Run, facts: &StatusFacts) -> Background {
    let mut loads = facts.loads.of_run(run.id).peekable();
    let is_suspended = loads.peek().is_some() && loads.all(|load| matches!(load.state, RunState::NeedsMemory { .. }));
    let warming = match ahead(run, facts).map(|load| &load.state) {
        Some(RunState::Warming(done)) => Some(*done),
        None | Some(RunState::Starting) if run.cause == RunCause::History => Some(0.0),
        _ => None,
    };
    Background { is_suspended, warming, behind: behind(run, facts) }
}

/// The log's arrival times are by other hosts' clocks, so they count only for what this dispatcher does not remember.
fn behind(run: &Run, facts: &StatusFacts) -> Duration {
    let delivered = run.delivered(&facts.catalog);
    facts.arrivals.age(delivered.mark.position).unwrap_or_else(|| {
        let arrival = delivered.arrival.max(run.origins.last().and_then(|origin| Some(origin.as_ref()?.time)));
        let micros = arrival.and_then(|arrival| u64::try_from(facts.now.0 - arrival.0).ok());
        facts.arrivals.wait(delivered.mark.position).max(Duration::from_micros(micros.unwrap_or(0)))
    })
}

/// The replica that is ahead, among those that run if any does.
fn ahead<'a>(run: &Run, facts: &'a StatusFacts) -> Option<&'a RunLoad> {
    facts.loads.of_run(run.id).max_by_key(|load| (load.state == RunState::Running, load.position))
}
