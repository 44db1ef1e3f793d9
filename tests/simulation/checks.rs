//! The promises.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::ops::Range;
use std::time::Duration;

use epzilla_alerts::{Body, Content};
use epzilla_catalog::{Catalog, Derived, Input, Quarantine, StopReason, Table};
use epzilla_common::Role;
use epzilla_common::rpc::{Caller, Cause};
use epzilla_model::{Batch, Digest, Name, Position, codec};
use epzilla_node::compute::{Compute, Scope};
use epzilla_node::testing::Whole;
use epzilla_protocol::alerts::{ReadAlerts, Start};
use epzilla_protocol::catalog::Latest;
use epzilla_protocol::log::{Action, Step};
use tokio::time::sleep;

use crate::clients::{Record, STREAMS};
use crate::site::{Site, Verdict, address};
use crate::trace::Trace;

pub fn one_leader_an_epoch(trace: &Trace) -> Verdict {
    if ["the dispatchers", "the nodes", "the accumulators"]
        .iter()
        .any(|group| !trace.leaders.keys().any(|it| it.starts_with(group)))
    {
        return Err(format!("the log has not named the leaders: {:?}", trace.leaders));
    }
    match trace.leaders.iter().find(|(_, claims)| claims.iter().any(|claim| *claim != claims[0])) {
        Some((office, claims)) => Err(format!("{claims:?} have each led {office}")),
        None => Ok(()),
    }
}

pub struct Expected {
    pub json: String,
    /// Its trigger's name, and the edition that created that.
    version: (Name, u64),
    /// The trigger was stopped before it, with a reject that says so.
    is_excused: bool,
}

/// What one engine gives for the log. It also checks that the log has each acknowledged event once, in order.
pub fn expected_alerts(
    log: Vec<Step>,
    quarantines: Vec<Quarantine>,
    record: &Record,
    is_whole: bool,
) -> Verdict<Vec<Expected>> {
    let (stops, panics): (Vec<_>, _) = quarantines.into_iter().partition(|row| row.reason == StopReason::Behind);
    // Only a drop ends a run in these stories, where no log is cut for its size.
    if let Some(row) = stops.iter().find(|row| !row.cause.contains("dropped")) {
        return Err(format!("`{}` has been given up: {}", row.name, row.cause));
    }
    let mut whole = Whole::new(Compute::start_without(panics, Scope::All, None).map_err(text)?);
    let (mut is_plain, mut is_punctual, mut era, mut standing) = (is_whole, true, (Position(0), 0), Standing::new());
    let (mut alerts, mut numbers) = (Vec::new(), STREAMS.map(|_| Vec::new()));
    for step in log {
        if let Action::Events(events) = &step.action {
            let input: &Input = whole.compute.catalog().get(&events.stream).ok_or("events before their stream")?;
            let column = input.columns.iter().position(|(name, _)| *name == Name::new("n")).unwrap();
            let stream = STREAMS.iter().position(|name| events.stream.is(name)).unwrap();
            let batch: Batch = codec::decode(&events.batch).map_err(text)?;
            numbers[stream].extend_from_slice(
                batch.columns[column].integers().filter(|_| step.backfill.is_none()).unwrap_or_default(),
            );
        }
        let (first, before) = (step.first, whole.compute.catalog().clone());
        (is_plain, is_punctual) = (is_plain && step.backfill.is_none(), is_punctual && step.late_from.is_none());
        for record in whole.take(step).map_err(text)? {
            let row = (before.get(&record.item.name).map(|row: &Derived| row.version), record.rank.lineage);
            if let Body::Reject(reject) = &record.item.body {
                standing.retain(|other| *other != row || !matches!(reject.record, Content::Alert { .. }));
                continue;
            }
            standing.insert(row);
            let Derived { name, created, .. } = before.get(&record.item.name).cloned().unwrap();
            let is_excused =
                stops.iter().any(|it| it.name == name && it.created == created && it.at <= record.position);
            alerts.push(Expected { json: record.item.json().unwrap(), version: (name, created), is_excused });
        }
        if whole.compute.catalog().changed(&[Table::Derived]) != before.changed(&[Table::Derived]) {
            if is_plain && is_punctual {
                as_if_always_there(&mut whole, &before, era.0..first, &alerts[era.1..])?;
            }
            era = (first, alerts.len());
        }
    }
    if is_plain {
        as_if_none_were_late(&mut whole, era.0, &standing)?;
    }
    for (found, acknowledged) in numbers.iter().zip(&record.acknowledged) {
        same("the log's events", found, &Vec::from_iter(0..acknowledged.get()))?;
    }
    Ok(alerts)
}

/// The alerts that were not withdrawn, by their trigger's version and their lineage.
type Standing = BTreeSet<(Option<Digest>, Digest)>;

/// The last triggers' alerts are rows over all events, and those rows are alerts as far as they have become final `since`.
fn as_if_none_were_late(whole: &mut Whole, since: Position, standing: &Standing) -> Verdict {
    let (catalog, end) = (whole.compute.catalog().clone(), whole.compute.position());
    let is_plain = |row: &&Derived| {
        is_ordinary(row)
            && row.keeps_state
            && !row.text.contains("SUPPRESS")
            && Derived::present(&catalog, &row.name, row.created).is_some()
    };
    let versions = BTreeMap::from_iter(catalog.all().filter(is_plain).map(|row| (row.name.clone(), row.version)));
    let mut due = Standing::new();
    for record in whole.had_they_always_run(&catalog, versions.keys().cloned().collect(), end).map_err(text)? {
        let row = (versions.get(&record.item.name).copied(), record.rank.lineage);
        if !record.item.is_reject() && due.insert(row) && record.position > since && !standing.contains(&row) {
            return Err(format!("late events have cost this alert: {}", record.item.json().unwrap()));
        }
    }
    let stray = versions.iter().find(|(_, it)| standing.difference(&due).any(|(version, _)| *version == Some(**it)));
    stray.map_or(Ok(()), |(name, _)| Err(format!("an alert of `{name}` that no longer holds was not withdrawn")))
}

/// A trigger that has started warm, is not paused and does not panic.
fn is_ordinary(row: &&Derived) -> bool {
    let is_cold = row.birth.as_ref().is_some_and(|birth| birth.is_cold);
    row.is_trigger && !is_cold && !["fault_panic", " WITH ("].iter().any(|words| row.text.contains(words))
}

pub fn no_id_comes_twice(alerts: &[String]) -> Verdict {
    let mut seen = BTreeSet::new();
    let repeated = alerts.iter().find(|json| !seen.insert(json.split_once(r#","time":"#).map(|(start, _)| start)));
    repeated.map_or(Ok(()), |json| Err(format!("this id is repeated: {json}")))
}

/// Between two applies, the triggers give what they would if they had seen the whole log.
fn as_if_always_there(whole: &mut Whole, catalog: &Catalog, era: Range<Position>, given: &[Expected]) -> Verdict {
    let names = Vec::from_iter(catalog.all().filter(is_ordinary).map(|row| row.name.clone()));
    let found = Vec::from_iter(given.iter().filter(|it| names.contains(&it.version.0)).map(|it| it.json.clone()));
    let records = whole.had_they_always_run(catalog, names, era.end).map_err(text)?;
    let due = records.iter().filter(|record| !record.item.is_reject() && era.contains(&record.position));
    same("the alerts after a change", &found, &Vec::from_iter(due.map(|record| record.item.json().unwrap())))
}

/// All up to `end`: no output passes a panic before its quarantine is in the catalog.
pub async fn quarantines(site: &Site, caller: &Caller, end: Position) -> Verdict<Vec<Quarantine>> {
    items(caller, &site.of(Role::Accumulator).next().unwrap().id, false, end).await?;
    let dispatcher = address(&site.of(Role::Dispatcher).next().unwrap().id);
    loop {
        match caller.call(dispatcher, &Latest { tables: vec![Table::Quarantine] }).await {
            Err(refusal) if refusal.cause == Cause::Unavailable => sleep(Duration::from_millis(20)).await,
            answer => return Ok(answer.map_err(text)?.all().cloned().collect()),
        }
    }
}

/// The alerts of the accumulators, which must have the same alerts and rejects under the same cursors.
pub async fn agreed_alerts(site: &Site, caller: &Caller, end: Position) -> Verdict<Vec<String>> {
    let mut agreed = Vec::new();
    for rejects in [true, false] {
        let mut first = None;
        for accumulator in site.of(Role::Accumulator) {
            let items = items(caller, &accumulator.id, rejects, end).await?;
            let first: &mut Vec<_> = first.get_or_insert_with(|| items.clone());
            let shared = first.len().min(items.len());
            same("the accumulators' logs", &items[..shared], &first[..shared])?;
            first.truncate(shared);
        }
        agreed = first.into_iter().flatten().map(|(_, json)| json).collect();
    }
    Ok(agreed)
}

/// Background runs change the order. That of each trigger holds unless its keys were split.
pub fn none_is_lost_or_repeated(found: &[String], expected: &[Expected], keeps_order: bool) -> Verdict {
    let mut unseen: BTreeMap<_, _> = expected.iter().enumerate().map(|(at, alert)| (&alert.json, at)).collect();
    let mut last = BTreeMap::new();
    for json in found {
        let at = unseen.remove(json).ok_or_else(|| format!("this alert is wrong or repeated: {json}"))?;
        if last.insert(&expected[at].version, at) > Some(at) && keeps_order {
            return Err(format!("this alert is out of order: {json}"));
        }
    }
    let lost = unseen.into_values().filter(|at| !expected[*at].is_excused).min();
    lost.map_or(Ok(()), |at| Err(format!("this alert is lost: {}", expected[at].json)))
}

async fn items(caller: &Caller, accumulator: &str, rejects: bool, end: Position) -> Verdict<Vec<(u64, String)>> {
    let mut request = ReadAlerts { rejects, enough: Some(end), ..ReadAlerts::default() };
    let mut items = Vec::new();
    loop {
        let page = match caller.call(address(accumulator), &request).await {
            Err(refusal) if matches!(refusal.cause, Cause::Unavailable | Cause::Unreachable) => continue,
            answer => answer.map_err(text)?,
        };
        items.extend(page.items.iter().map(|(count, item)| (*count, item.json().unwrap())));
        if page.frontier >= end {
            return Ok(items);
        }
        request.from = Start::After(page.next);
    }
}

pub fn same<T: PartialEq + Debug>(what: &str, found: &[T], expected: &[T]) -> Verdict {
    match (0..found.len().max(expected.len())).find(|&at| found.get(at) != expected.get(at)) {
        Some(at) => Err(format!("{what} have {:?} at {at}, and not {:?}", found.get(at), expected.get(at))),
        None => Ok(()),
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
