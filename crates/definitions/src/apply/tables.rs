//! Checks an apply's `INSERT` and `DELETE` statements, and picks those that run.
//!
//! Statements that fill a table beside its unchanged declaration run only if they differ from last time, so applying
//! the same files again does not undo what was sent to the table since.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::Input;
use epzilla_model::{Digest, Name, Schema};
use epzilla_protocol::log::TableStatement;
use epzilla_sql::Diagnostic;
use epzilla_sql::piecemeal::{self, Change};

use super::Context;
use super::fates::{Fate, Fates};
use super::files::{Body, Files};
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

pub fn check(context: &Context, files: &Files, fates: &Fates, mistakes: &mut Vec<Diagnostic>) -> Filling {
    let mut by_table = BTreeMap::<&Name, Vec<Change>>::new();
    files.changes().for_each(|change| by_table.entry(&change.table.name).or_default().push(change.clone()));
    let (mut filling, mut running) = (Filling::default(), BTreeSet::new());
    for (name, changes) in by_table {
        let fate = fates.get(name);
        if fate.is_some_and(Fate::is_broken) {
            continue;
        }
        let live = context.catalog.get::<Input>(name).filter(|_| !fates.ends(name));
        compile(context, &changes, schema(fate, live), mistakes);
        if fate.and_then(Fate::body).is_some_and(Body::defines) {
            let digest = Digest::of(&changes);
            if live.is_some_and(|row| row.filled_by == Some(digest)) {
                continue;
            }
            filling.filled_by.push((name.clone(), digest));
        }
        running.insert(name);
    }
    let runs = files.changes().filter(|change| running.contains(&change.table.name));
    filling.statements = runs
        .map(|change| TableStatement { table: change.table.name.clone(), text: context.text(change.span).into() })
        .collect();
    filling
}

fn schema(fate: Option<&Fate>, live: Option<&Input>) -> Option<Arc<Schema>> {
    match fate.and_then(Fate::body) {
        Some(Body::Input(_, schema)) => Some(schema.clone()),
        _ => stored::schema(live?).ok(),
    }
}

/// `changes` are all for one name, and at least one.
fn compile(context: &Context, changes: &[Change], schema: Option<Arc<Schema>>, mistakes: &mut Vec<Diagnostic>) {
    let name = &changes[0].table;
    let (message, help) = match schema {
        Some(table) if table.is_table() => {
            piecemeal::table_changes(changes, &[table], mistakes);
            return;
        }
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
}
