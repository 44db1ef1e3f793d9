//! The promises.

use std::fmt::Debug;
use std::time::Duration;

use epzilla_catalog::{Input, Quarantine, Table};
use epzilla_common::Role;
use epzilla_common::rpc::{Caller, Cause};
use epzilla_model::{Batch, Name, Position, codec};
use epzilla_node::compute::{Compute, Next, Scope};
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

/// What one engine gives for the log. It also checks that the log has each acknowledged event once, in order.
pub fn expected_alerts(log: Vec<Step>, quarantines: Vec<Quarantine>, record: &Record) -> Verdict<Vec<String>> {
    let mut compute = Compute::start_without(quarantines, Scope::All, None).map_err(text)?;
    let (mut alerts, mut numbers) = (Vec::new(), STREAMS.map(|_| Vec::new()));
    for step in log {
        if let Action::Events(events) = &step.action {
            let input: &Input = compute.catalog().get(&events.stream).ok_or("events before their stream")?;
            let column = input.columns.iter().position(|(name, _)| *name == Name::new("n")).unwrap();
            let stream = STREAMS.iter().position(|name| events.stream.is(name)).unwrap();
            let batch: Batch = codec::decode(&events.batch).map_err(text)?;
            numbers[stream].extend_from_slice(batch.columns[column].integers().unwrap());
        }
        let end = step.end;
        compute.feed([step], end);
        loop {
            let portion = compute.advance().map_err(text)?;
            let items = portion.records.iter().map(|record| &record.item).filter(|item| !item.is_reject());
            alerts.extend(items.map(|item| item.json().unwrap()));
            if portion.next == Next::Steps {
                break;
            }
        }
    }
    for (found, acknowledged) in numbers.iter().zip(&record.acknowledged) {
        same("the log's events", found, &Vec::from_iter(0..acknowledged.get()))?;
    }
    Ok(alerts)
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

/// The same alerts and rejects under the same cursors, and the alerts are the expected ones.
pub async fn accumulators_agree(site: &Site, caller: &Caller, end: Position, expected: &[String]) -> Verdict {
    for rejects in [false, true] {
        let mut first = None;
        for accumulator in site.of(Role::Accumulator) {
            let items = items(caller, &accumulator.id, rejects, end).await?;
            if !rejects {
                let alerts: Vec<_> = items.iter().map(|(_, json)| json.clone()).collect();
                same(
                    &format!("the alerts of {}", accumulator.id),
                    &alerts[..alerts.len().min(expected.len())],
                    expected,
                )?;
            }
            let first: &Vec<_> = first.get_or_insert_with(|| items.clone());
            let shared = first.len().min(items.len());
            same("the accumulators' logs", &items[..shared], &first[..shared])?;
        }
    }
    Ok(())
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
