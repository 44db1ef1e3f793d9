//! Checks an apply's `INSERT` and `DELETE` statements, and picks those that run.
//!
//! Statements that come with a table's declaration run only if they differ from last time, so applying the same files
//! again does not undo what was sent to the table since. The rows that the owner inserts in that way are *declared*:
//! those of last time are retracted first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use epzilla_catalog::{Filled, Input, Row, Table, Write};
use epzilla_model::{Batch, Digest, Name, Schema, TableChange};
use epzilla_protocol::definitions::Effect;
use epzilla_protocol::log::{TableEdit, TableStatement};
use epzilla_sql::Diagnostic;
use epzilla_sql::live::{Body, Change, Form, Rules, Wish};

use super::Context;
use super::decisions::{Decision, Decisions};
use super::rows::Rows;
use crate::stored;

const MOST_NEIGHBOURS: usize = 32;

/// The rows of one statement that its table does not have from the last apply.
pub struct Inserted {
    pub table: Name,
    pub rows: u64,
    /// As they are encoded.
    pub bytes: u64,
}

#[derive(Default)]
pub struct Filling {
    /// In the order in which they run.
    pub statements: Vec<TableStatement>,
    /// How many of them the files have.
    pub written: usize,
    pub retracted_rows: usize,
    pub inserted: Vec<Inserted>,
    /// The tables whose declared rows change, each with its new row.
    pub declared: BTreeMap<Name, Option<Filled>>,
    filled_by: Vec<(Name, Digest)>,
}

impl Filling {
    pub fn record(&self, rows: &mut Rows) {
        for (table, digest) in &self.filled_by {
            rows.edit_input(table, |row| row.filled_by = Some(*digest));
        }
    }

    pub fn writes(&self) -> impl Iterator<Item = Write> {
        self.declared.iter().map(|(table, row)| match row {
            Some(row) => Write::Put(row.clone().into_record()),
            None => Write::Delete(Table::Filled, table.into()),
        })
    }

    fn push(&mut self, table: &Name, text: &str, change: &TableChange) {
        let edit = stored::table_edit(change);
        if let (
            TableChange::Upsert(all) | TableChange::Declare { rows: all, .. },
            TableEdit::Upsert { batch } | TableEdit::Declare { batch, .. },
        ) = (change, &edit)
        {
            let repeated = if let TableEdit::Declare { is_repeated, .. } = &edit { &is_repeated[..] } else { &[] };
            let rows = (all.len() - repeated.iter().filter(|it| **it).count()) as u64;
            if rows > 0 {
                let bytes = batch.len() as u64 * rows / all.len() as u64;
                self.inserted.push(Inserted { table: table.clone(), rows, bytes });
            }
        }
        self.statements.push(TableStatement { table: table.clone(), text: text.into(), edit: Some(edit) });
    }
}

pub fn check(context: &Context, files: &Rules, decisions: &Decisions, mistakes: &mut Vec<Diagnostic>) -> Filling {
    let (mut by_table, mut filling) = (BTreeMap::<&Name, Vec<&Change>>::new(), Filling::default());
    for decision in &decisions.all {
        let earlier = context.catalog.get::<Filled>(decision.name);
        match decision.body() {
            _ if decision.ended().is_some() => filling.declared.extend(earlier.map(|row| (row.table.clone(), None))),
            Some(Body::Input(_, schema)) if schema.is_table() => {
                // A statement of no rows, so that the table's rows in their new columns get a version of their own.
                if decision.effect == Effect::Updated {
                    let change = TableChange::Declare { rows: Batch::new(schema, 0).into(), is_repeated: [].into() };
                    filling.push(decision.name, "", &change);
                }
                by_table.extend(
                    earlier.filter(|row| is_withdrawn(context, files, row)).map(|_| (decision.name, Vec::new())),
                );
            }
            _ => {}
        }
    }
    files.changes().for_each(|change| by_table.entry(&change.table.name).or_default().push(change));
    let mut running = Vec::new();
    for (name, changes) in by_table {
        let decision = decisions.get(name);
        if decision.is_some_and(Decision::is_broken) {
            continue;
        }
        let live = context.catalog.get::<Input>(name).filter(|_| !decisions.ends(name));
        let schema = schema(decision, live);
        let mut compiled =
            if changes.is_empty() { Vec::new() } else { compile(context, &changes, schema.clone(), mistakes) };
        if let Some(schema) = schema.filter(|_| decision.is_some_and(|it| it.body().is_some_and(Body::defines))) {
            let (digest, is_own) = (
                Form::new().list(changes.iter().copied()).digest(),
                live.is_none_or(|row| !context.is_foreign(&row.owner)),
            );
            if live.is_some_and(|row| row.filled_by == Some(digest)) || changes.is_empty() && !is_own {
                continue;
            }
            filling.filled_by.push((name.clone(), digest));
            if is_own {
                let earlier = live.and_then(|_| context.catalog.get::<Filled>(name)).map_or(&[][..], |row| &row.rows);
                let rows = declare(&schema, earlier, compiled.iter_mut().map(|(_, change)| change));
                filling.retracted_rows += earlier.iter().filter(|row| rows.binary_search(row).is_err()).count();
                filling.push(&schema.name, "", &TableChange::Retract);
                let row = filled(context, files, &schema.name, &changes, rows);
                filling.declared.insert(name.clone(), Some(row).filter(|_| !changes.is_empty()));
            }
        }
        running.extend(changes.iter().map(|change| change.span).zip(compiled));
    }
    running.sort_by_key(|(span, _)| (span.file, span.start));
    filling.written = running.len();
    running.iter().for_each(|(span, (table, change))| filling.push(table, context.text(*span), change));
    filling
}

/// Whether a declaration that comes without statements says that there are none. Files that are left out say nothing.
fn is_withdrawn(context: &Context, rules: &Rules, earlier: &Filled) -> bool {
    let has_file = |name: &String| context.request.files.iter().any(|file| file_name(&file.name) == name);
    let is_neighbour = |wish: &Wish| wish.body.defines() && earlier.neighbours.contains(&wish.name.name);
    context.request.prune
        || context.request.rollback.is_some()
        || earlier.files.iter().any(has_file)
        || rules.wishes.iter().any(is_neighbour)
}

/// The same from any folder.
fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

fn filled(context: &Context, rules: &Rules, table: &Name, changes: &[&Change], rows: Vec<u64>) -> Filled {
    let text = changes.iter().map(|change| format!("{};\n", context.text(change.span))).collect();
    let files = BTreeSet::from_iter(changes.iter().map(|change| change.span.file));
    let is_neighbour = |wish: &&Wish| matches!(wish.body, Body::Derived(_)) && files.contains(&wish.name.span.file);
    let neighbours = rules.wishes.iter().filter(is_neighbour).take(MOST_NEIGHBOURS).map(|wish| wish.name.name.clone());
    let names = files.iter().map(|file| file_name(&context.request.files[*file as usize].name).into());
    Filled { table: table.clone(), text, rows, files: names.collect(), neighbours: neighbours.collect() }
}

/// Makes the inserts declare their rows. Returns the rows' hashes, which no further column of NULLs changes.
fn declare<'a>(schema: &Schema, earlier: &[u64], changes: impl Iterator<Item = &'a mut TableChange>) -> Vec<u64> {
    let mut all = Vec::new();
    for change in changes {
        let TableChange::Upsert(rows) = change else { continue };
        let hash = |row| {
            let cells = schema.columns.iter().zip(rows.row(row)).filter(|(_, value)| !value.is_null());
            Digest::of(&BTreeMap::from_iter(cells.map(|(column, value)| (column.name.folded(), value.canonical())))).0
                [0]
        };
        let hashes = Vec::from_iter((0..rows.len()).map(hash));
        let is_repeated = hashes.iter().map(|hash| earlier.binary_search(hash).is_ok()).collect();
        *change = TableChange::Declare { rows: rows.clone(), is_repeated };
        all.extend(hashes);
    }
    all.sort_unstable();
    all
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
