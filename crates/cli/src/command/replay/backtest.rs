//! Runs other rules over a folder's log.
//!
//! They are planned as the first definitions of a system that has only the log's streams and tables. Their generations
//! are then 0, so their alerts get the ids that `epzilla run` gives.

use std::path::PathBuf;

use epzilla_catalog::{Backfilled, Catalog, Derived, Edition, Input, Key, Row, Write};
use epzilla_definitions::inquiry::{Tried, shortfall};
use epzilla_definitions::{Anchor, Clocks, Facts, Past};
use epzilla_dispatcher::offline::Folder;
use epzilla_engine::Output;
use epzilla_model::{Position, SchemaKind, Time};
use epzilla_node::compute::{Archive, OwnDefinitions, Rehearsal, Script};
use epzilla_protocol::definitions::{Apply, RulesFile};
use epzilla_protocol::output::Record;

use super::archive::Pass;
use super::folder::{self, failed};
use super::recompute::{Tally, tell_start};
use crate::error::{Error, Result};
use crate::{console, rules};

const OWNER: &str = "replay";

pub fn run(folder: &Folder, paths: &[PathBuf], mut take: impl FnMut(Vec<Record>) -> Result<()>) -> Result<Tally> {
    let (first, last) = (folder.replay().map_err(failed)?, folder::at_its_end(folder)?);
    let (system, mut catalog) = (last.catalog(), plan(paths, last.catalog())?);
    tell_start(&first);
    // The rules may have declared a stream anew, and it is still the log's.
    let planned = catalog.clone();
    let adopted = |name: &_, created| {
        planned.get::<Input>(name).filter(|_| system.get(name).is_some_and(|it: &Input| it.created == created))
    };
    let adopt = |all: Clocks| {
        all.into_iter()
            .filter_map(|(name, (created, clock))| Some((name.clone(), (adopted(&name, created)?.created, clock))))
            .collect()
    };
    let batches = system
        .all::<Backfilled>()
        .filter_map(|row| Some(Backfilled { created: adopted(&row.stream, row.created)?.created, ..row.clone() }));
    catalog.write(&Vec::from_iter(batches.map(|row| Write::Put(row.into_record()))));
    let oldest = Anchor { checkpoint: first.start().cloned(), clocks: adopt(first.clocks()), ..Anchor::default() };
    let past = Past { oldest, clocks: adopt(last.clocks()), late: last.late(), ..Past::default() };

    let names = Vec::from_iter(catalog.all::<Derived>().map(|row| row.name.clone()));
    let tried = Tried::new(&catalog, &names).map_err(Error::new)?;
    let start = tried.rules(&past, Time::START).start;
    let script = Script { takes_namesakes: true, ..Script::new(catalog.clone(), names, start, Position(u64::MAX)) };
    let mut tally = Tally::default();
    rehearse(folder, script, |records| {
        tally.count(&records);
        take(records)
    })?;
    if let Some((gap, now)) = tried.gap(&past, false) {
        tally.is_partial = gap.matters_at(now);
        console::note(format_args!("{}: {}", if tally.is_partial { "error" } else { "warning" }, shortfall(gap)));
    }
    Ok(tally)
}

fn rehearse(folder: &Folder, script: Script, mut take: impl FnMut(Vec<Record>) -> Result<()>) -> Result<()> {
    let (catalog, mut own) = (script.catalog.clone(), OwnDefinitions::default());
    catalog.all().for_each(|row| own.insert(row));
    let mut pass =
        Pass::open(folder, &script).map_err(failed)?.ok_or_else(|| Error::new("the log's start is missing"))?;
    let origin =
        script.start.checkpoint.as_ref().map(|barrier| pass.origin(&script, barrier)).transpose().map_err(failed)?;
    let mut rehearsal = Rehearsal::start(script, origin, None).map_err(failed)?;
    loop {
        let (mut output, mut records) = (Output::default(), std::mem::take(&mut pass.rejects));
        records.retain(|_| !rehearsal.retelling.is_surveying());
        let need = rehearsal.advance(&mut output).map_err(failed)?;
        own.record(output, pass.sent.as_ref(), rehearsal.retelling.arrival, &catalog, &mut records);
        take(records)?;
        if !need.map_or(Ok(true), |need| rehearsal.retelling.supply(need, &mut pass)).map_err(failed)? {
            return Ok(());
        }
    }
}

/// `system` is the catalog at the end of the log.
fn plan(paths: &[PathBuf], system: &Catalog) -> Result<Catalog> {
    let read = |path: &PathBuf| rules::read(path).map(|source| RulesFile { name: source.name, text: source.text });
    let files = rules::files(paths, &["sql"])?.iter().map(read).collect::<Result<_>>()?;
    let request = Apply { owner: OWNER.into(), files, allows_state_loss: true, ..Apply::default() };
    let mut catalog = only_inputs(system);
    let plan = epzilla_definitions::plan_with(
        &catalog,
        &request,
        &Facts { connectors: Some(&epzilla_connectors::Registry), ..Facts::default() },
    )
    .map_err(|mistakes| {
        mistakes.lines().for_each(console::note);
        Error::new("the rules have errors")
    })?;
    plan.report.warnings.iter().flat_map(|warning| warning.lines()).for_each(console::note);
    if !plan.table_changes.is_empty() {
        console::warn("INSERT and DELETE in the rules do nothing here: the tables change as they do in the log");
    }
    catalog.write(&plan.commit.writes);
    catalog.all::<Input>().try_for_each(|declared| compare(declared, system.get(&declared.name)))?;
    Ok(catalog)
}

/// It keeps the edition's number, so that new definitions see every column.
fn only_inputs(system: &Catalog) -> Catalog {
    let number = system.get::<Edition>(Key::Only).map_or(0, |edition| edition.number);
    let adopted = system.all().map(|row: &Input| Input { owner: OWNER.into(), ..row.clone() }.into_record());
    let records = adopted.chain([Edition { number, ..Edition::default() }.into_record()]);
    let mut catalog = Catalog::default();
    catalog.write(&records.map(Write::Put).collect::<Vec<_>>());
    catalog
}

/// The log holds decoded events, with their lateness decided, so a declaration can only choose among its columns.
fn compare(declared: &Input, recorded: Option<&Input>) -> Result<()> {
    let name = &declared.name;
    let refuse = |message| Err(Error::with_help(message, "remove the declaration; --triggers shows the system's"));
    match recorded {
        None => refuse(format!("the rules declare `{name}`, and the system has no such stream or table")),
        Some(recorded) if !fits(declared, recorded) => {
            refuse(format!("the rules declare `{name}` with columns, types or a key that its logged rows do not have"))
        }
        Some(recorded) => {
            if recorded.version != declared.version {
                console::warn(format_args!(
                    "the rules declare `{name}` otherwise than the system, whose way of reading and timing it stands"
                ));
            }
            Ok(())
        }
    }
}

fn fits(declared: &Input, recorded: &Input) -> bool {
    match (&declared.kind, &recorded.kind) {
        (SchemaKind::Stream { watermark: ours, .. }, SchemaKind::Stream { watermark: theirs, .. }) => {
            ours.map(|time| declared.columns.get(time.column)) == theirs.map(|time| recorded.columns.get(time.column))
                && declared.columns.iter().all(|column| recorded.columns.contains(column))
        }
        (ours, theirs) => ours == theirs && declared.columns == recorded.columns,
    }
}
