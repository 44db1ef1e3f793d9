//! Works out an apply: lays its files over the catalog, and gives the one transaction that makes the change.
//!
//! It compiles the files and the live readers of what they change, and loads the plans of what those read. The rest of
//! the catalog costs nothing, except for one pass over its rows to prune, to move a set, or to find the readers of a
//! stream or table.

mod behind;
mod deadlines;
mod decisions;
mod growth;
mod incidents;
mod inputs;
mod messages;
mod overlay;
mod partners;
mod permission;
mod placement;
mod ports;
mod quarantined;
mod revisions;
mod rows;
mod sink_columns;
mod sinks;
mod state;
mod tables;
mod timing;

use epzilla_catalog::{Catalog, Commit, Edition, Key, Quarantine, Sink};
use epzilla_common::ShardId;
use epzilla_model::{Name, Time};
use epzilla_protocol::definitions::{Applied, Apply, Effect, Outcome};
use epzilla_protocol::log::TableStatement;
use epzilla_sql::live::{Existent, Kind, Rules};
use epzilla_sql::{Connectors, Diagnostic, Severity, Span};

use crate::live::Live;
use crate::past::Past;
use crate::readers::Readers;
use crate::{births, holders, v1};
use decisions::Decisions;
pub(crate) use decisions::reported;
pub(crate) use messages::NOWHERE;
use overlay::Overlay;
pub use permission::{check_permission, check_reads};
use rows::Rows;
use state::StateChanges;
pub use tables::Inserted;

/// How many later applies a retry may come after.
const REMEMBERED_REQUESTS: usize = 128;

#[derive(Default)]
pub struct Plan {
    /// Reads `Edition`, and writes only `Table::DEFINITIONS`. It has no writes if nothing changes.
    pub commit: Commit,
    pub table_changes: Vec<TableStatement>,
    pub inserted: Vec<Inserted>,
    /// `(from, to)`. If there are any, the entry must be a barrier.
    pub moves: Vec<(ShardId, ShardId)>,
    /// Whether it must be one also without moves.
    pub moves_tables: bool,
    pub report: Applied,
    /// The triggers that bare queries have become.
    pub queries: Vec<Name>,
}

/// What an apply depends on besides the catalog and the request.
pub struct Facts<'a> {
    /// New sets are spread over so many shards, or over as many as exist.
    pub shards: usize,
    /// They check the options of sinks and sources.
    pub connectors: Option<&'a dyn Connectors>,
    /// Whether the caller may know only its owner's triggers.
    pub is_confined: bool,
    /// The holder of the caller's token.
    pub token: Option<String>,
    pub now: Time,
    pub past: Past,
    /// If the rules are only to be tried out: how many of the files, the last ones, may end with a bare query.
    pub queries: Option<usize>,
}

impl Default for Facts<'_> {
    fn default() -> Self {
        Self {
            shards: 1,
            connectors: None,
            is_confined: false,
            token: None,
            now: Time(0),
            past: Past::default(),
            queries: None,
        }
    }
}

/// What every part of the work starts from.
struct Context<'a> {
    catalog: &'a Catalog,
    request: &'a Apply,
    facts: &'a Facts<'a>,
    readers: Readers<'a>,
    /// The number that this apply gets.
    edition: u64,
}

impl Context<'_> {
    /// Whether the request may not change that owner's definitions.
    fn is_foreign(&self, owner: &str) -> bool {
        owner != self.request.owner && (self.facts.queries.is_none() || self.facts.is_confined)
    }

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

/// As `plan_with`, for a system that has had no event and has so many shards.
pub fn plan(catalog: &Catalog, request: &Apply, shards: usize) -> Result<Plan, String> {
    plan_with(catalog, request, &Facts { shards, ..Facts::default() })
}

/// The error holds every mistake, rendered. A dry run and a retry get only a report.
pub fn plan_with(catalog: &Catalog, request: &Apply, facts: &Facts) -> Result<Plan, String> {
    plan_and_remark(catalog, request, facts, &mut Vec::new())
}

/// As `plan_with`. It also gives the mistakes or warnings one by one, with their places in the request's files.
pub(crate) fn plan_and_remark(
    catalog: &Catalog,
    request: &Apply,
    facts: &Facts,
    remarks: &mut Vec<Diagnostic>,
) -> Result<Plan, String> {
    let mut transaction = catalog.begin();
    let mut last = transaction.get::<Edition>(Key::Only).cloned().unwrap_or_default();
    let is_retry = last.requests.contains(&request.id);
    let request = &*revisions::with_files(catalog, request, is_retry)?;
    let upgraded = v1::lacks_plans(catalog).then(|| v1::upgrade_all(catalog));
    let catalog = upgraded.as_ref().map_or(catalog, |upgraded| &upgraded.catalog);
    let context = Context { catalog, request, facts, readers: Readers::new(catalog), edition: last.number + 1 };
    let mut diagnostics = Vec::new();
    let (files, queries) = read(&context, &mut diagnostics);
    if is_retry {
        return Ok(Plan { commit: transaction.finish(), report: report_of_retry(&files, catalog), ..Plan::default() });
    }

    let decisions = Decisions::decide(&context, &files, &mut diagnostics);
    let filling = tables::check(&context, &files, &decisions, &mut diagnostics);
    let sinks = sinks::decide(&context, &files, &decisions, &mut diagnostics);
    diagnostics.extend(incidents::check(&context, &files, &sinks));
    diagnostics.extend(ports::mistakes(&context, &decisions));
    let mut overlay = Overlay::new(&context, &decisions);
    let linked = overlay.link(&mut diagnostics);
    diagnostics.extend(quarantined::mistakes(catalog, &decisions, &linked.definitions));
    if diagnostics.iter().any(Diagnostic::is_error) {
        return Err(messages::mistakes(diagnostics, request, facts.is_confined, &overlay, remarks));
    }
    let (mut rows, mut outcomes) = (Rows::draft(&context, &decisions, &linked), decisions.outcomes(facts.now));
    let StateChanges { warm_up, losses } =
        state::decide(&context, &decisions, &linked.definitions, &mut rows, &mut outcomes);
    let mut advice = if request.allows_state_loss { Vec::new() } else { losses };
    if !advice.is_empty() && !request.dry_run {
        return Err(messages::mistakes(advice, request, facts.is_confined, &overlay, remarks));
    }
    advice.iter_mut().for_each(|loss| loss.severity = Severity::Warning);
    if facts.queries.is_none() {
        advice.extend(timing::warnings(&context, &decisions, &linked.definitions, &rows.new));
        advice.extend(deadlines::warnings(&linked, &decisions));
        advice.extend(sink_columns::warnings(&context, &files, &decisions, &linked, &sinks));
        advice.extend(growth::warnings(&decisions));
        advice.extend(behind::warnings(catalog, &decisions));
    }
    outcomes.extend(sinks.outcomes);
    let priors = revisions::priors(&context, &outcomes, &filling);
    let mut report = Applied {
        table_changes: filling.written,
        retracted_rows: filling.retracted_rows,
        edition: None,
        fingerprint: revisions::fingerprint(request, &priors),
        warnings: messages::warnings(advice, diagnostics, &request.files, &overlay, remarks),
        outcomes,
        changes: Vec::new(),
    };
    if request.dry_run && !request.shows_changes {
        return Ok(Plan { commit: transaction.finish(), report, ..Plan::default() });
    }

    filling.record(&mut rows);
    partners::update(&context, &decisions, &linked.definitions, &mut rows);
    let moves = placement::place(&context, &decisions, facts.shards, &mut last.last_shard, &mut rows);
    if !rows.is_empty() || !filling.statements.is_empty() || !sinks.writes.is_empty() || upgraded.is_some() {
        // A predecessor that is stopped meanwhile has no state to hand on.
        _ = transaction.all::<Quarantine>();
        transaction.extend(upgraded.iter().flat_map(|upgraded| upgraded.writes.clone()).collect());
        transaction.extend(sinks.writes.into_iter().chain(filling.writes()).collect());
        births::write(warm_up, &mut transaction);
        rows.write(&mut transaction);
        revisions::record(&context, priors, &mut transaction);
        transaction.put(next_edition(last, request.id));
        report.edition = Some(context.edition);
    }
    let mut commit = transaction.finish();
    if request.dry_run {
        let changes = revisions::foresee(&context, &commit.writes);
        return Ok(Plan { report: Applied { edition: None, changes, ..report }, ..Plan::default() });
    }
    let moves_tables = !commit.writes.is_empty() && holders::settle(catalog, &mut commit.writes);
    Ok(Plan {
        commit,
        table_changes: filling.statements,
        inserted: filling.inserted,
        moves,
        moves_tables,
        report,
        queries,
    })
}

/// Also gives the names of the bare queries.
fn read<'a>(context: &'a Context, diagnostics: &mut Vec<Diagnostic>) -> (Rules<'a>, Vec<Name>) {
    let (Context { request, facts, .. }, mut queries) = (context, Vec::new());
    let mut files = Rules::new(Some(context), facts.connectors);
    files.overrides_live = request.rollback.is_some() || facts.queries.is_some();
    for (number, file) in request.files.iter().enumerate() {
        if number + facts.queries.unwrap_or(0) < request.files.len() {
            files.read(number, &file.text, diagnostics);
        } else {
            queries.extend(files.read_ad_hoc(number, &file.text, diagnostics));
        }
    }
    let queries = queries.into_iter().map(|query| files.name_query(query, diagnostics)).collect();
    diagnostics.extend(files.mistakes_in_pauses());
    (files, queries)
}

fn next_edition(last: Edition, id: u128) -> Edition {
    let mut requests = [&last.requests[..], &[id]].concat();
    requests.drain(..requests.len().saturating_sub(REMEMBERED_REQUESTS));
    Edition { number: last.number + 1, requests, has_plans: true, ..last }
}

/// What the first try did is no longer known, only that this one changes nothing.
fn report_of_retry(files: &Rules, catalog: &Catalog) -> Applied {
    let outcome = |live: Live| Outcome::new(reported(live.kind()), live.name().clone(), Effect::Unchanged);
    let outcomes = files.wishes.iter().filter_map(|wish| Live::find(catalog, &wish.name.name)).map(outcome);
    Applied { outcomes: outcomes.collect(), ..Applied::default() }
}
