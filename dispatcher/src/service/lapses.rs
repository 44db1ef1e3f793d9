//! Words for the columns that triggers read, and that have stopped arriving.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::{Input, Table};
use epzilla_common::Revision;
use epzilla_formats::likeness;
use epzilla_model::read::quote;
use epzilla_model::{Name, words};
use parking_lot::Mutex;

use super::Service;
use crate::state_machine::StateMachine;
use crate::state_machine::coverage::Lapse;

const MOST_FIELDS_NAMED: usize = 3;
const MOST_COLUMNS_NAMED: usize = 20;

/// Of the streams that have been asked about since the definitions last changed.
#[derive(Default)]
pub struct ReadColumns(Mutex<(Revision, BTreeMap<Name, BTreeSet<Name>>)>);

/// Of the streams that `is_shown`.
pub async fn problems(service: &Arc<Service>, is_shown: impl Fn(&Input) -> bool) -> Vec<String> {
    let (catalog, mut problems) = (service.catalog(), Vec::new());
    for (stream, lapses) in service.applied.with(StateMachine::lapses) {
        if catalog.get(&stream).is_some_and(&is_shown) {
            problems.extend(describe(service, stream, lapses).await);
        }
    }
    problems.truncate(MOST_COLUMNS_NAMED);
    problems
}

pub async fn describe(service: &Arc<Service>, stream: Name, mut lapses: Vec<Lapse>) -> Vec<String> {
    if lapses.is_empty() {
        return Vec::new();
    }
    let shared = service.clone();
    let work = move || {
        let (catalog, mut known) = (shared.catalog(), shared.read_columns.0.lock());
        let revision = catalog.changed(&[Table::Derived]);
        if known.0 != revision {
            *known = (revision, BTreeMap::new());
        }
        let read =
            known.1.entry(stream.clone()).or_insert_with(|| epzilla_definitions::read_columns(&catalog, &stream));
        lapses.retain(|lapse| read.contains(&lapse.column));
        lapses.into_iter().take(MOST_COLUMNS_NAMED).map(|lapse| sentence(&stream, lapse)).collect()
    };
    service.member.host().work(work).await
}

fn sentence(stream: &Name, Lapse { column, events, among, mut instead }: Lapse) -> String {
    instead.sort_by(|a, b| likeness(b, column.as_str()).total_cmp(&likeness(a, column.as_str())));
    let fields = Vec::from_iter(instead.iter().take(MOST_FIELDS_NAMED).map(|field| quote(field)));
    let advice = match &fields[..] {
        [] => "see whether its producer still sends it".into(),
        [field] => format!(
            "the unknown field {field} has come in its place; if it is that, add FROM {field}, or else declare it"
        ),
        _ => format!("the unknown fields {} have come in its place; name the right one with FROM", fields.join(", ")),
    };
    let some = if events < among { format!("{events} of ") } else { String::new() };
    let last = if among == 1 { "event".into() } else { words::counted(among, "event") };
    format!("the column `{column}` of `{stream}`, which triggers read, is missing from {some}the last {last}: {advice}")
}
