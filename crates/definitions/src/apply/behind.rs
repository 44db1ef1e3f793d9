//! Warns that a definition is dropped or replaced while it runs in the background, and so may have alerts yet to give.

use epzilla_catalog::{Catalog, Derived, Run, RunCause};
use epzilla_sql::Diagnostic;

use super::decisions::Decisions;

pub fn warnings(catalog: &Catalog, decisions: &Decisions) -> Vec<Diagnostic> {
    let is_behind = |row: &&Derived| {
        Run::live(catalog).any(|run| run.cause != RunCause::History && run.members.get(&row.name) == Some(&row.created))
    };
    let warning = |row: &Derived| {
        let message = format!("`{}` runs in the background, and may not have seen all events so far", row.name);
        let help = "it gets a few seconds to catch up; a reject then says what it has missed";
        Some(Diagnostic::warning(decisions.get(&row.name)?.span(), message).help(help))
    };
    decisions.ended().filter(is_behind).filter_map(warning).collect()
}
