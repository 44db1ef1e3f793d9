//! The status for people: health first, then what is wrong, then one table for each kind of thing.

use std::cmp::Reverse;

use epzilla_catalog::{Moved, PresenceChange};
use epzilla_common::{MemberId, Role};
use epzilla_formats::write::printable;
use epzilla_gateway::view::{health, http_address, state_name};
use epzilla_model::{Interval, SECOND, Slot, Stage, Time};
use epzilla_protocol::status::{
    Background, ConnectorStatus, MemberStatus, ShardStatus, State, StreamStatus, TriggerStatus,
};
use indicatif::HumanBytes;
use indicatif::HumanCount;

use super::{Report, grid};
use crate::console::counted;

const BUSIEST: usize = 20;
const RECENT: usize = 5;
const NOTHING: &str = "-";

pub fn of(report: &Report, all: bool) -> String {
    let (status, [limit, recent]) = (&report.status, if all { [usize::MAX; 2] } else { [BUSIEST, RECENT] });
    let sections = [
        head(report),
        members(&status.members),
        clusters(&status.clusters),
        shards(&status.shards),
        moves(&status.moves, recent),
        member_changes(&status.member_changes, recent),
        streams(&status.streams, limit),
        triggers(&status.triggers, limit),
        sources(&status.sources),
        sinks(&status.sinks),
    ];
    let sections = sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"));
    sections.collect::<Vec<_>>().join("\n\n")
}

fn head(report: &Report) -> Vec<String> {
    let status = &report.status;
    let up = status.members.iter().filter(|member| member.state != State::Down).count();
    let members = counted(status.members.len() as u64, "member");
    let triggers = counted(status.triggers.len() as u64, "trigger");
    let why = if report.has_majority { "" } else { "no majority of the dispatchers, " };
    let mut lines = vec![format!(
        "{} is {}: {why}{up} of {members} up, {triggers}",
        status.name,
        health(status, report.has_majority)
    )];
    lines.extend(status.problems.iter().map(|problem| format!("problem: {}", printable(problem))));
    lines.extend(status.bottlenecks.iter().map(|bottleneck| format!("bottleneck: {}", printable(bottleneck))));
    let releases = status.releases();
    if releases.len() > 1 {
        let each = releases.iter().map(|(release, count)| format!("{release} on {}", counted(*count as u64, "member")));
        lines.push(format!("releases are mixed: {}", printable(&each.collect::<Vec<_>>().join(", "))));
    }
    let system = status.system.map_or("not founded yet".into(), |system| format!("system {system}"));
    let checkpoint = status.checkpoint.map_or("no checkpoint yet".into(), |(position, time)| {
        format!("checkpoint at {} ({time})", HumanCount(position.0))
    });
    lines.push(format!("{system}, position {}, {checkpoint}", HumanCount(status.position.0)));
    lines.extend(http_address(&status.members).map(|url| format!("console and HTTP API: {url}")));
    lines
}

fn members(members: &[MemberStatus]) -> Vec<String> {
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_key(|member| (member.role, member.cluster.is_none(), &member.cluster, &member.id));
    let row = |member: &MemberStatus| {
        let beacon = member.beacon.as_ref();
        let serves = matches!(member.role, Role::Dispatcher | Role::Accumulator) && member.state != State::Down;
        [
            member.id.to_string(),
            member.role.to_string(),
            or_nothing(member.cluster.as_ref()),
            [
                state_name(member.state),
                ["", ", leader"][usize::from(member.leads)],
                ["", ", draining"][usize::from(member.is_draining)],
            ]
            .concat(),
            or_nothing(
                beacon
                    .filter(|_| member.role == Role::Node && member.state == State::Live)
                    .map(|it| format!("{}%", it.vitals.load.busy)),
            ),
            or_nothing(member.lag.map(HumanCount)),
            or_nothing(beacon.filter(|_| serves).map(|beacon| beacon.vitals.clients)),
            or_nothing(beacon.map(|beacon| beacon.address)),
            or_nothing(beacon.map(|beacon| beacon.pid)),
            or_nothing(beacon.map(|beacon| &beacon.release)),
        ]
    };
    grid::lines(
        ["MEMBER", "ROLE", "CLUSTER", "STATE", ">BUSY", ">LAG", ">CLIENTS", "ADDRESS", ">PID", "RELEASE"],
        members.into_iter().map(row),
    )
}

fn clusters(clusters: &[(String, Option<u8>)]) -> Vec<String> {
    grid::lines(["CLUSTER", ">LOAD INDEX"], clusters.iter().map(|(name, index)| [name.clone(), or_nothing(*index)]))
}

fn shards(shards: &[ShardStatus]) -> Vec<String> {
    let row = |shard: &ShardStatus| {
        let leaving = shard.leaving.iter().map(|node| format!("{node} (leaving)"));
        let nodes: Vec<_> = shard.nodes.iter().map(ToString::to_string).chain(leaving).collect();
        [
            shard.id.to_string(),
            or_nothing(shard.cluster.as_ref()),
            or_nothing((!nodes.is_empty()).then(|| nodes.join(", "))),
            slots(shard),
            number(shard.triggers.len() as u64),
            or_nothing(shard.busy.map(|busy| format!("{:.0}%", 100.0 * busy))),
            shard.lag.map_or("not running".into(), number),
        ]
    };
    grid::lines(["SHARD", "CLUSTER", "NODES", "SLOTS", ">TRIGGERS", ">BUSY", ">LAG"], shards.iter().map(row))
}

fn slots(shard: &ShardStatus) -> String {
    let words = |(stage, [first, last]): &(Stage, [Slot; 2])| {
        let slots = if (first.0, last.0) == (0, u8::MAX) { "all".into() } else { format!("{}-{}", first.0, last.0) };
        if shard.is_cut { format!("{slots} of stage {}", stage.0) } else { slots }
    };
    Vec::from_iter(shard.slots.iter().map(words)).join(", ")
}

fn moves(moves: &[Moved], limit: usize) -> Vec<String> {
    let row =
        |moved: &Moved| [Time(moved.time.0 / SECOND * SECOND).to_string(), moved.what.clone(), moved.reason.clone()];
    grid::lines(["TIME", "MOVE", "REASON"], moves[moves.len().saturating_sub(limit)..].iter().map(row))
}

fn member_changes(all: &[(Time, MemberId, PresenceChange)], limit: usize) -> Vec<String> {
    let rows = all[all.len().saturating_sub(limit)..].iter().map(|(time, member, change)| {
        [Time(time.0 / SECOND * SECOND).to_string(), member.to_string(), change.word().into()]
    });
    grid::lines(["TIME", "MEMBER", "CHANGE"], rows)
}

fn streams(streams: &[StreamStatus], limit: usize) -> Vec<String> {
    let (shown, rest) = busiest(streams, limit, "stream", |stream| (stream.events, stream.rejects));
    let row = |stream: &StreamStatus| {
        let watermark = or_nothing(stream.watermark.filter(|&time| time != Time::START));
        let waiting = if stream.arrears > 0 { format!(" ({} waiting)", number(stream.arrears)) } else { String::new() };
        // Rounded up, as one would write it.
        let unit = |delay| if delay < SECOND { SECOND / 1_000 } else { SECOND };
        let delay = stream
            .suggested_delay
            .map(|delay| Interval::in_words((delay + unit(delay) - 1) / unit(delay) * unit(delay)));
        let late = format!("{}{waiting}", number(stream.late));
        [stream.name.to_string(), number(stream.events), late, number(stream.rejects), watermark, or_nothing(delay)]
    };
    [
        grid::lines(
            ["STREAM", ">EVENTS", ">LATE", ">REJECTS", "WATERMARK", "SUGGESTED DELAY"],
            shown.into_iter().map(row),
        ),
        rest,
    ]
    .concat()
}

fn triggers(triggers: &[TriggerStatus], limit: usize) -> Vec<String> {
    let load = |TriggerStatus { report, background, .. }: &TriggerStatus| {
        (background.is_some(), (100.0 * report.busy) as u64, report.alerts + report.rejects, report.state_rows)
    };
    let (shown, rest) = busiest(triggers, limit, "trigger", load);
    let row =
        |TriggerStatus { owner, shard, is_quarantined, background, paused_until, gap, expected, report }: &TriggerStatus| {
            let gap = gap.map(|gap| {
                gap.until.map_or("(lacks older events)".into(), |until| format!("(complete after {until})"))
            });
            let awaited = report.held_by.as_ref().map(|stream| match (report.due, expected) {
                (None, _) => stream.to_string(),
                (Some(due), None) => format!("{stream} to pass {due}, by an event"),
                (Some(due), Some(at)) => format!("{stream} to pass {due}, at {} if silent", Time(at.0 / SECOND * SECOND)),
            });
            let pause = paused_until
                .map(|until| if until == Time::END { "(paused)".into() } else { format!("(paused until {until})") });
            [
                report.name.to_string(),
                owner.clone(),
                shard.to_string(),
                number(report.alerts),
                number(report.rejects),
                number(report.state_keys),
                number(report.state_rows),
                HumanBytes(report.state_bytes).to_string(),
                format!("{:.0}%", 100.0 * report.busy),
                match background {
                    _ if *is_quarantined => "(quarantined)".into(),
                    Some(Background { is_suspended: true, .. }) => "(suspended for memory)".into(),
                    Some(Background { warming: Some(share), .. }) => format!("(warming up, {:.0}%)", 100.0 * share),
                    Some(Background { behind, .. }) => format!("(background, {} s behind)", behind.as_secs()),
                    None => {
                        let all = Vec::from_iter(
                            [awaited, pause, gap].into_iter().flatten(),
                        );
                        or_nothing((!all.is_empty()).then(|| all.join(" ")))
                    }
                },
            ]
        };
    let headings =
        ["TRIGGER", "OWNER", "SHARD", ">ALERTS", ">REJECTS", ">KEYS", ">ROWS", ">MEMORY", ">CPU", "WAITS FOR"];
    [grid::lines(headings, shown.into_iter().map(row)), rest].concat()
}

fn sources(all: &[ConnectorStatus]) -> Vec<String> {
    let row = |it: &ConnectorStatus| [it.name.to_string(), it.protocol.clone(), it.state().into(), number(it.count)];
    grid::lines(["SOURCE OF", "TYPE", "STATE", ">EVENTS"], all.iter().map(row))
}

fn sinks(all: &[ConnectorStatus]) -> Vec<String> {
    let row = |it: &ConnectorStatus| {
        let waiting = it.health.as_ref().and_then(|health| health.waiting).map_or(0, |(count, _)| count);
        let [delivered, waiting, silenced, refused] = [it.count, waiting, it.silenced, it.refused].map(number);
        [it.name.to_string(), it.protocol.clone(), it.state().into(), delivered, waiting, silenced, refused]
    };
    grid::lines(["SINK", "TYPE", "STATE", ">DELIVERED", ">WAITING", ">SILENCED", ">REFUSED"], all.iter().map(row))
}

/// With a line for the others, if there are any.
fn busiest<'a, T, K: Ord>(all: &'a [T], limit: usize, noun: &str, load: fn(&T) -> K) -> (Vec<&'a T>, Vec<String>) {
    let mut shown: Vec<_> = all.iter().collect();
    shown.sort_by_key(|item| Reverse(load(item)));
    shown.truncate(limit);
    let rest = Some(all.len() - shown.len()).filter(|&rest| rest > 0);
    let line = rest.map(|rest| format!("and {}; --all lists them", counted(rest as u64, &format!("more {noun}"))));
    (shown, line.into_iter().collect())
}

fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

fn or_nothing(value: Option<impl ToString>) -> String {
    value.map_or(NOTHING.into(), |value| value.to_string())
}
