//! Checks an apply's `INSERT` and `DELETE` statements, and picks those that run.
//!
//! Statements that fill a table beside its unchanged declaration run only if they differ from last time, so applying
//! the same files again does not undo what was sent to the table since.

use std::collections::BTreeMap;
use std::sync::Arc;

use epzilla_catalog::Input;
use epzilla_model::{Digest, Name, Schema, TableChange};
use epzilla_protocol::log::TableStatement;
use epzilla_sql::Diagnostic;
use epzilla_sql::live::{Body, Change, Form, Rules};

use super::Context;
use super::decisions::{Decision, Decisions};
use super::rows::Rows;
use crate::stored;

#[derive(Default)]
pub struct Filling {
    /// In the order written.
    pub statements: Vec<TableStatement>,
    filled_by: Vec<(Name, Digest)>,
}

impl Filling {
    pub fn record(&self, rows: &mut Rows) {
        for (table, digest) in &self.filled_by {
            rows.edit_input(table, |row| row.filled_by = Some(*digest));
        }
    }
}

pub fn check(context: &Context, files: &Rules, decisions: &Decisions, mistakes: &mut Vec<Diagnostic>) -> Filling {
    let mut by_table = BTreeMap::<&Name, Vec<&Change>>::new();
    files.changes().for_each(|change| by_table.entry(&change.table.name).or_default().push(change));
    let (mut filling, mut running) = (Filling::default(), Vec::new());
    for (name, changes) in by_table {
        let decision = decisions.get(name);
        if decision.is_some_and(Decision::is_broken) {
            continue;
        }
        let live = context.catalog.get::<Input>(name).filter(|_| !decisions.ends(name));
        let compiled = compile(context, &changes, schema(decision, live), mistakes);
        if decision.and_then(Decision::body).is_some_and(Body::defines) {
            let digest = Form::new().list(changes.iter().copied()).digest();
            if live.is_some_and(|row| row.filled_by == Some(digest)) {
                continue;
            }
            filling.filled_by.push((name.clone(), digest));
        }
        running.extend(changes.iter().map(|change| change.span).zip(compiled));
    }
    running.sort_by_key(|(span, _)| (span.file, span.start));
    for (span, (table, change)) in running {
        let (text, edit) = (context.text(span).into(), Some(stored::table_edit(&change)));
        filling.statements.push(TableStatement { table, text, edit });
    }
    filling
}

fn schema(decision: Option<&Decision>, live: Option<&Input>) -> Option<Arc<Schema>> {
    match decision.and_then(Decision::body) {
        Some(Body::Input(_, schema)) => Some(schema.clone()),
        _ => stored::schema(live?).ok(),
    }
}

/// `changes` are all for one name, and at least one. Without a mistake, each gives one change.
fn compile(
    context: &Context,
    changes: &[&Change],
    schema: Option<Arc<Schema>>,
    mistakes: &mut Vec<Diagnostic>,
) -> Vec<(Name, TableChange)> {
    let name = &changes[0].table;
    let (message, help) = match schema {
        Some(table) if table.is_table() => return epzilla_sql::live::table_changes(changes, &[table], mistakes),
        Some(_) => (
            format!("`{name}` is a stream, and only a table can be changed"),
            format!("send it events with `epzilla send {name} FILE`"),
        ),
        None => {
            let others = context.catalog.all::<Input>().filter(|row| row.name != name.name);
            let near = epzilla_sql::did_you_mean(name.name.as_str(), others.map(|row| row.name.as_str()));
            let help = near.map_or("declare it with CREATE TABLE".into(), |near| format!("did you mean `{near}`?"));
            (format!("there is no table `{name}`"), help)
        }
    };
    mistakes.push(Diagnostic::error(name.span, message).help(help));
    Vec::new()
}
