//! Works out an apply: lays its files over the catalog, and gives the one transaction that makes the change.
//!
//! It compiles the files and the live readers of what they change, and loads the plans of what those read. The rest of
//! the catalog costs nothing, except for one pass over its rows to prune, to move a set, or to find the readers of a
//! stream or table.

mod deadlines;
mod decisions;
mod growth;
mod messages;
mod overlay;
mod partners;
mod permission;
mod placement;
mod quarantined;
mod rows;
mod sinks;
mod tables;

use epzilla_catalog::{Catalog, Commit, Edition, Key, Sink};
use epzilla_common::ShardId;
use epzilla_model::Name;
use epzilla_protocol::definitions::{Applied, Apply, Effect, Outcome};
use epzilla_protocol::log::TableStatement;
use epzilla_sql::live::{Existent, Kind, Rules};
use epzilla_sql::{Connectors, Diagnostic, Span};

use crate::live::Live;
use crate::readers::Readers;
use crate::v1;
use decisions::Decisions;
use overlay::Overlay;
pub use permission::check_permission;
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
    readers: Readers<'a>,
    /// The number that this apply gets.
    edition: u64,
}

impl Context<'_> {
    /// A piece of the files.
    fn text(&self, span: Span) -> &str {
        &self.request.files[span.file as usize].text[span.range()]
    }
}

impl Existent for Context<'_> {
    fn kind_of(&self, name: &Name) -> Option<Kind> {
        Live::find(self.catalog, name).map(Live::kind)
    }

    fn has_sink(&self, name: &Name) -> bool {
        self.catalog.get::<Sink>(name).is_some()
    }
}

/// As `plan_with`, without a check of connectors' options.
pub fn plan(catalog: &Catalog, request: &Apply, shards: usize) -> Result<Plan, String> {
    plan_with(catalog, request, shards, None, false)
}

/// New sets are spread over `shards` shards, or over as many as exist. The error holds every mistake, rendered.
///
/// A dry run and a retry get only a report. If the caller `is_confined` to its owner, no other's trigger is quoted.
pub fn plan_with(
    catalog: &Catalog,
    request: &Apply,
    shards: usize,
    connectors: Option<&dyn Connectors>,
    is_confined: bool,
) -> Result<Plan, String> {
    let mut transaction = catalog.begin();
    let mut last = transaction.get::<Edition>(Key::Only).cloned().unwrap_or_default();
    let upgraded = v1::lacks_plans(catalog).then(|| v1::upgrade_all(catalog));
    let catalog = upgraded.as_ref().map_or(catalog, |upgraded| &upgraded.catalog);
    let context = Context { catalog, request, readers: Readers::new(catalog), edition: last.number + 1 };
    let mut diagnostics = Vec::new();
    let mut files = Rules::new(Some(&context), connectors);
    for (number, file) in request.files.iter().enumerate() {
        files.read(number, &file.text, &mut diagnostics);
    }
    if last.requests.contains(&request.id) {
        return Ok(Plan { commit: transaction.finish(), report: report_of_retry(&files, catalog), ..Plan::default() });
    }

    let decisions = Decisions::decide(&context, &files, &mut diagnostics);
    let filling = tables::check(&context, &files, &decisions, &mut diagnostics);
    let sinks = sinks::decide(&context, &files, &decisions, &mut diagnostics);
    let mut overlay = Overlay::new(&context, &decisions);
    let linked = overlay.link(&mut diagnostics);
    diagnostics.extend(quarantined::mistakes(catalog, &decisions, &linked.definitions));
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Err(messages::mistakes(diagnostics, request, is_confined, &overlay));
    }
    let mut advice = deadlines::warnings(&linked, &decisions);
    advice.extend(growth::warnings(&decisions));
    let warnings = messages::warnings(advice, diagnostics, &request.files, &overlay);
    let report = Applied {
        outcomes: [decisions.outcomes(), sinks.outcomes].concat(),
        table_changes: filling.statements.len(),
        warnings,
    };
    if request.dry_run {
        return Ok(Plan { commit: transaction.finish(), report, ..Plan::default() });
    }

    let mut rows = Rows::draft(&context, &decisions, &linked);
    filling.record(&mut rows);
    partners::update(&context, &decisions, &linked.definitions, &mut rows);
    let moves = placement::place(&context, &decisions, shards, &mut last.last_shard, &mut rows);
    if !rows.is_empty() || !filling.statements.is_empty() || !sinks.writes.is_empty() || upgraded.is_some() {
        transaction.extend(upgraded.iter().flat_map(|upgraded| upgraded.writes.clone()).collect());
        transaction.extend(sinks.writes);
        rows.write(&mut transaction);
        transaction.put(next_edition(last, request.id));
    }
    Ok(Plan { commit: transaction.finish(), table_changes: filling.statements, moves, report })
}

fn next_edition(Edition { number, mut requests, last_shard, .. }: Edition, id: u128) -> Edition {
    requests.push(id);
    requests.drain(..requests.len().saturating_sub(REMEMBERED_REQUESTS));
    Edition { number: number + 1, requests, last_shard, has_plans: true }
}

/// What the first try did is no longer known, only that this one changes nothing.
fn report_of_retry(files: &Rules, catalog: &Catalog) -> Applied {
    let outcome = |live: Live| Outcome {
        kind: decisions::reported(live.kind()),
        name: live.name().clone(),
        effect: Effect::Unchanged,
        loses_state: false,
        because_of: None,
    };
    let outcomes = files.wishes.iter().filter_map(|wish| Live::find(catalog, &wish.name.name)).map(outcome);
    Applied { outcomes: outcomes.collect(), ..Applied::default() }
}
