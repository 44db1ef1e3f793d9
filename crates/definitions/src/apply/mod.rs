//! Works out an apply: lays its files over the catalog, and gives the one transaction that makes the change.
//!
//! It compiles the files, the live readers of what they change, and what those read. The rest of the catalog costs
//! nothing, except for one pass over its rows to prune, to move a set, or to find the readers of a stream or table.

mod deadlines;
mod fates;
mod files;
mod growth;
mod messages;
mod overlay;
mod partners;
mod placement;
mod quarantined;
mod rows;
mod sinks;
mod tables;

use epzilla_catalog::{Catalog, Commit, Edition, Key};
use epzilla_common::ShardId;
use epzilla_protocol::definitions::{Applied, Apply};
use epzilla_protocol::log::TableStatement;
use epzilla_sql::{Connectors, Diagnostic};

use crate::readers::Readers;
use fates::Fates;
use files::Files;
use overlay::Overlay;
use rows::Rows;

/// How many later applies a retry may come after.
const REMEMBERED_REQUESTS: usize = 128;

#[derive(Default)]
pub struct Plan {
    /// Reads `Edition`, and writes only `Table::DEFINITIONS`. It has no writes if nothing changes.
    pub commit: Commit,
    pub table_changes: Vec<TableStatement>,
    /// `(from, to)`. If there are any, the entry must be a barrier.
    pub moves: Vec<(ShardId, ShardId)>,
    pub report: Applied,
}

/// What every part of the work starts from.
struct Context<'a> {
    catalog: &'a Catalog,
    request: &'a Apply,
    connectors: Option<&'a dyn Connectors>,
    readers: Readers<'a>,
    /// The number that this apply gets.
    edition: u64,
}

/// As `plan_with`, without a check of connectors' options.
pub fn plan(catalog: &Catalog, request: &Apply, shards: usize) -> Result<Plan, String> {
    plan_with(catalog, request, shards, None)
}

/// New sets are spread over `shards` shards, or over as many as exist. The error holds every mistake, rendered.
///
/// A dry run and a retry get only a report.
pub fn plan_with(
    catalog: &Catalog,
    request: &Apply,
    shards: usize,
    connectors: Option<&dyn Connectors>,
) -> Result<Plan, String> {
    let mut transaction = catalog.begin();
    let mut last = transaction.get::<Edition>(Key::Only).cloned().unwrap_or_default();
    let context = Context { catalog, request, connectors, readers: Readers::new(catalog), edition: last.number + 1 };
    let mut diagnostics = Vec::new();
    let files = Files::read(&context, &mut diagnostics);
    if last.requests.contains(&request.id) {
        return Ok(Plan { commit: transaction.finish(), report: files.report_of_retry(catalog), ..Plan::default() });
    }

    let fates = Fates::decide(&context, &files, &mut diagnostics);
    let filling = tables::check(&context, &files, &fates, &mut diagnostics);
    let sinks = sinks::decide(&context, &files, &fates, &mut diagnostics);
    let mut overlay = Overlay::new(&context, &fates);
    let linked = overlay.link(&mut diagnostics);
    diagnostics.extend(quarantined::mistakes(catalog, &fates, &linked.program));
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Err(messages::mistakes(diagnostics, &request.files, &overlay.shelf));
    }
    let mut advice = deadlines::warnings(&linked.program, &fates);
    advice.extend(growth::warnings(&fates));
    let warnings = messages::warnings(advice, diagnostics, &request.files, &overlay.shelf);
    let report = Applied {
        outcomes: [fates.outcomes(), sinks.outcomes].concat(),
        table_changes: filling.statements.len(),
        warnings,
    };
    if request.dry_run {
        return Ok(Plan { commit: transaction.finish(), report, ..Plan::default() });
    }

    let mut rows = Rows::draft(&context, &fates, &linked);
    filling.record(&mut rows);
    partners::update(&context, &fates, &linked.program, &mut rows);
    let moves = placement::place(&context, &fates, shards, &mut last.last_shard, &mut rows);
    if !rows.is_empty() || !filling.statements.is_empty() || !sinks.writes.is_empty() {
        transaction.extend(sinks.writes);
        rows.write(&mut transaction);
        transaction.put(next_edition(last, request.id));
    }
    Ok(Plan { commit: transaction.finish(), table_changes: filling.statements, moves, report })
}

fn next_edition(Edition { number, mut requests, last_shard }: Edition, id: u128) -> Edition {
    requests.push(id);
    requests.drain(..requests.len().saturating_sub(REMEMBERED_REQUESTS));
    Edition { number: number + 1, requests, last_shard }
}
