//! What users feel, though every member may be up: alerts that are late, rows that are rejected, memory that runs out.

use std::collections::BTreeSet;
use std::time::Duration;

use epzilla_catalog::{Derived, Shard};
use epzilla_common::Role;
use epzilla_model::{MINUTE, Name};
use epzilla_protocol::beacon::Beacon;

use super::problems::list;
use super::status::StatusFacts;

/// More than a failover or a move takes.
const LATE_AFTER: Duration = Duration::from_secs(10);
const REJECTING_FOR: Duration = Duration::from_secs(60);
const SHORT_OF_MEMORY_PERCENT: u8 = 85;
const MOST_NAMED: usize = 5;

pub fn all(facts: &StatusFacts) -> Vec<String> {
    let nodes = facts.sightings.iter().filter(|seen| seen.is_live && seen.beacon.role == Role::Node);
    let short = nodes.filter_map(|seen| short_of_memory(facts, &seen.beacon));
    late(facts).into_iter().chain(short).chain(rejecting(facts)).chain(unworked(facts)).collect()
}

fn late(facts: &StatusFacts) -> Option<String> {
    let seconds = facts.alerts_behind().filter(|behind| *behind >= LATE_AFTER)?.as_secs();
    let slowest =
        facts.catalog.all::<Shard>().max_by_key(|shard| facts.shard_behind(shard.id).unwrap_or(Duration::MAX));
    let cause = match slowest.map(|shard| (shard, facts.shard_behind(shard.id))) {
        Some((shard, None)) => format!("no node runs shard {}, and all alerts wait for it; start a node", shard.id),
        Some((shard, Some(behind))) if behind >= LATE_AFTER / 2 => {
            let own = facts.catalog.all::<Derived>().filter(|row| row.is_trigger && row.shard == shard.shard_group);
            format!(
                "shard {} on {} does not keep up, and all alerts wait for it. It runs {}; add nodes",
                shard.id,
                list(facts.reports_of(shard.id).map(|(node, _)| node)),
                some_of(own.map(|row| &row.name).collect()),
            )
        }
        _ => "the accumulators do not keep up; look at their disks and their logs".into(),
    };
    Some(format!("alerts are {seconds} s behind: {cause}"))
}

fn short_of_memory(facts: &StatusFacts, Beacon { id, vitals, .. }: &Beacon) -> Option<String> {
    let percent = Some(vitals.load.memory).filter(|percent| *percent >= SHORT_OF_MEMORY_PERCENT)?;
    let triggers = facts.reports.get(id).into_iter().flatten().flat_map(|report| &report.triggers);
    let largest = triggers.filter(|it| it.state_bytes > 0).max_by_key(|it| it.state_bytes);
    let largest = largest.filter(|it| facts.shows_definition(&it.name));
    let cause = largest.map(|it| format!(", and `{}` holds the most, {} MiB", it.name, it.state_bytes >> 20));
    Some(format!(
        "{id} uses {percent}% of the memory that it can get{}; add nodes or memory, or shorten windows",
        cause.unwrap_or_default()
    ))
}

fn unworked(facts: &StatusFacts) -> Option<String> {
    let arrears = facts.streams.iter().filter_map(|(name, stream)| Some((name, stream.lateness.arrears()?)));
    let names =
        BTreeSet::from_iter(arrears.filter(|(_, it)| it.arrival.plus(MINUTE) < facts.now).map(|(name, _)| name));
    let advice = "lengthen the delay as `status` suggests, or see the nodes' logs";
    (!names.is_empty())
        .then(|| format!("late events of {} have waited over a minute to be evaluated; {advice}", some_of(names)))
}

fn rejecting(facts: &StatusFacts) -> Option<String> {
    let last_rejects = facts.reports.values().flatten().flat_map(|report| &report.last_rejects);
    let shown = last_rejects.filter(|(name, _)| facts.shows_definition(name));
    let recent = shown.filter(|(_, at)| facts.arrivals.age(*at).is_some_and(|age| age < REJECTING_FOR));
    let names = Some(BTreeSet::from_iter(recent.map(|(name, _)| name))).filter(|names| !names.is_empty())?;
    Some(format!(
        "rows have been rejected in the last minute by {}, so alerts may be missing; `epzilla tail --rejects` shows why",
        some_of(names)
    ))
}

pub fn some_of(names: BTreeSet<&Name>) -> String {
    let named: Vec<_> = names.iter().take(MOST_NAMED).map(|name| format!("`{name}`")).collect();
    match names.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
