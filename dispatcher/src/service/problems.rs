//! What needs an operator's attention, in sentences, the gravest first.

use std::time::Duration;

use epzilla_catalog::{InSync, Quarantine, Replicas, Shard, StopReason};
use epzilla_common::{MemberId, Role, ShardId};
use epzilla_member::Sighting;
use epzilla_model::words::counted;
use epzilla_protocol::beacon::{Beacon, DiskHealth};
use epzilla_protocol::status::ConnectorStatus;

use super::status::StatusFacts;

const MOST_NAMED: usize = 20;
const REVIVE: &str = "start what has stopped, or mend the network";
const MOST_RESTARTS: u32 = 3;
const SINK_BEHIND_AFTER: Duration = Duration::from_secs(60);

pub fn all(facts: &StatusFacts) -> Vec<String> {
    let mut problems = Vec::new();
    let down = down(&facts.voters, &facts.sightings);
    if !facts.has_leader || 2 * down.len() >= facts.voters.len() {
        problems.push(leaderless(&facts.voters, &facts.sightings));
    } else if !down.is_empty() {
        problems.push(format!("the dispatchers have a majority, but cannot reach {}; {REVIVE}", list(down)));
    }
    let live = facts.sightings.iter().filter(|seen| seen.is_live);
    problems.extend(live.filter_map(|seen| of_member(facts, &seen.beacon)));
    problems.extend(facts.sightings.iter().filter_map(restarting));
    let mut stopped: Vec<_> = facts.catalog.all::<Quarantine>().filter(|row| row.holds(&facts.catalog)).collect();
    stopped.retain(|row| facts.shows_definition(&row.name));
    // Each shard of a shard group has a row of its own.
    stopped.dedup_by_key(|row| &row.name);
    problems.extend(stopped.iter().copied().take(MOST_NAMED).map(quarantined));
    if stopped.len() > MOST_NAMED {
        let more = stopped.len() - MOST_NAMED;
        problems.push(format!(
            "{more} more definitions are stopped or quarantined; `status --json` marks every such trigger"
        ));
    }
    for shard in facts.catalog.all::<Shard>() {
        problems.extend(short_of_replicas(facts, shard.id));
        problems.extend(facts.reports_of(shard.id).filter_map(|(node, report)| {
            Some(format!("shard {} has halted on {node}: {}", shard.id, report.halted.as_ref()?))
        }));
        problems.extend(
            facts.reports_of(shard.id).filter_map(|(node, report)| {
                Some(format!("shard {} on {node}: {}", shard.id, report.warning.as_ref()?))
            }),
        );
    }
    if facts.alerts_behind().is_none() {
        let help = "start an accumulator, or wait for one to catch up";
        problems
            .push(format!("no live accumulator is in sync, so alerts are not delivered and checkpoints wait; {help}"));
    }
    problems.extend(facts.held_back.clone());
    problems
}

pub fn of_connectors(noun: &str, all: &[ConnectorStatus]) -> Vec<String> {
    let problems = all.iter().flat_map(|ConnectorStatus { name, refused, session_lost, health, .. }| {
        let health = health.clone().unwrap_or_default();
        let waited = health.waiting.map(|(_, waited)| waited).filter(|waited| *waited >= SINK_BEHIND_AFTER);
        let help = "its receiver is slow, or `order_by` or `rate` lets too few alerts go at once";
        let behind = waited.map(|waited| format!("the {noun} `{name}` is over {} s behind: {help}", waited.as_secs()));
        let set_aside = (*refused > 0).then(|| {
            let alerts = counted(*refused, "alert");
            format!("the receiver of `{name}` has refused {alerts}; `epzilla sink refused {name}` shows why")
        });
        let loss = session_lost.map(|time| {
            format!("the {noun} `{name}` may have missed messages before {time}: its broker has lost the session")
        });
        let help = "it keeps trying, so mend the other side, or apply other options";
        [health.error.map(|error| format!("the {noun} `{name}` fails: {error}; {help}")).or(behind), set_aside, loss]
    });
    problems.flatten().take(MOST_NAMED).collect()
}

fn of_member(facts: &StatusFacts, Beacon { id, role, vitals, folder, .. }: &Beacon) -> Option<String> {
    // An accumulator that has been evicted may be the last to learn of it.
    let is_in_sync = InSync::holds(&facts.catalog, id, *folder);
    let is_behind = match role {
        Role::Dispatcher => facts.has_leader && !vitals.is_serving,
        Role::Accumulator => facts.has_leader && !(vitals.is_serving && is_in_sync),
        Role::NameServer | Role::Node => false,
    };
    match vitals.disk {
        _ if facts.disowned.contains(id) => Some(disowned(id)),
        DiskHealth::Full => Some(format!("the disk of {id} is full; make room, and it goes on by itself")),
        DiskHealth::Damaged => Some(format!("the folder of {id} is damaged, and no peer has had a copy; read its log")),
        DiskHealth::Sound => {
            is_behind.then(|| format!("{id} has not caught up; it does so by itself, or else its log says why not"))
        }
    }
}

fn restarting(seen: &Sighting) -> Option<String> {
    let (id, restarts) = (&seen.beacon.id, seen.recent_restarts());
    let help = "its log has the cause, or else it is being killed, as for lack of memory";
    (restarts > MOST_RESTARTS).then(|| format!("{id} keeps restarting, {restarts} times in a row; {help}"))
}

pub fn disowned(id: &MemberId) -> String {
    format!(
        "{id} runs without its folder, and so does not vote; if that is gone for good, run `epzilla replace {id}` once \
         the other dispatchers are a majority"
    )
}

fn quarantined(Quarantine { name, at, reason, cause, .. }: &Quarantine) -> String {
    match reason {
        StopReason::Panic => {
            format!(
                "`{name}` is quarantined since position {}, where it made the engine panic: {cause}; change or drop it",
                at.0
            )
        }
        StopReason::Unrestorable => format!(
            "`{name}` is stopped, because it cannot be restored at position {}: {cause}; drop it, or apply it again to start it empty",
            at.0
        ),
        StopReason::Behind => format!(
            "`{name}` is stopped, and has missed all events from position {} on: {cause}; mend it, or apply it again \
             to start it empty",
            at.0
        ),
    }
}

pub fn leaderless(voters: &[MemberId], sightings: &[Sighting]) -> String {
    let (down, count) = (down(voters, sightings), voters.len());
    if down.is_empty() {
        format!("the dispatchers have no leader yet, though all voters have been heard lately: {}", list(voters))
    } else if 2 * down.len() < count {
        format!("the dispatchers have no leader yet, and cannot reach {}", list(down))
    } else {
        format!(
            "there is no majority: {} of {count} dispatchers are needed, and {} cannot be reached; {REVIVE}",
            count / 2 + 1,
            list(down)
        )
    }
}

fn short_of_replicas(facts: &StatusFacts, shard: ShardId) -> Option<String> {
    let Some(Replicas { cluster, nodes, .. }) = facts.catalog.get(shard) else {
        return Some(format!("shard {shard} has no node, so its triggers do not run; start a node"));
    };
    let (down, wanted) = (down(nodes, &facts.sightings), facts.replicas);
    let live = facts.live_replicas(shard);
    let cause = if down.is_empty() { String::new() } else { format!(", with {} down", list(down)) };
    let help = format!("start a node in cluster `{cluster}`, or a spare");
    (live < wanted).then(|| format!("shard {shard} has {live} of {wanted} replicas{cause}; {help}"))
}

fn down<'a>(members: &'a [MemberId], sightings: &[Sighting]) -> Vec<&'a MemberId> {
    members.iter().filter(|id| !sightings.iter().any(|seen| seen.is_live && seen.beacon.id == **id)).collect()
}

pub fn list<'a>(members: impl IntoIterator<Item = &'a MemberId>) -> String {
    members.into_iter().map(|id| id.0.as_str()).collect::<Vec<_>>().join(", ")
}
