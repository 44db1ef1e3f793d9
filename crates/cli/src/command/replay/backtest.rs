//! Plans a back-test's rules as the first definitions of a system that has only the log's streams and tables.
//!
//! Their generations are then 0, so their alerts get the ids that `epzilla run` gives.

use std::path::PathBuf;

use epzilla_catalog::{Catalog, Edition, Input, Key, Row, Write};
use epzilla_model::SchemaKind;
use epzilla_node::compute::Scope;
use epzilla_protocol::definitions::{Apply, RulesFile};

use crate::error::{Error, Result};
use crate::{console, rules};

const OWNER: &str = "replay";

/// `system` is the catalog at the end of the log.
pub fn scope(paths: &[PathBuf], system: &Catalog) -> Result<Scope> {
    let read = |path: &PathBuf| rules::read(path).map(|source| RulesFile { name: source.name, text: source.text });
    let files = rules::files(paths, &["sql"])?.iter().map(read).collect::<Result<_>>()?;
    let request = Apply { id: 0, owner: OWNER.into(), files, dry_run: false, prune: false };
    let mut catalog = only_inputs(system);
    let plan = epzilla_definitions::plan_with(&catalog, &request, 1, Some(&epzilla_connectors::Registry), false)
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
    Ok(Scope::Backtest(catalog))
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
