//! From the catalog's rows back to the plans, schemas and options that an apply stored there.
//!
//! No SQL is parsed here, so a definition runs as it was planned, whatever the parser and the planner have become. Only
//! a row that release 0.1.0 wrote has nothing but its text, and [`v1`](crate::v1) stands in for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_alerts::Selector;
use epzilla_catalog::{Catalog, Derived, Input, Sink};
use epzilla_model::{ColumnDef, ColumnSource, Digest, Name, Schema, TableChange, codec};
use epzilla_protocol::log::{TableEdit, TableStatement};
use epzilla_sql::live::{Found, Library, Linker, Stored};
use epzilla_sql::plan::Step;
use epzilla_sql::{Definition, Program, SOURCE_TYPE, stored};

use crate::live::Live;
use crate::v1;

pub struct Loaded {
    /// Its schemas are the present ones of the streams and tables that are read, and it has no table changes.
    pub program: Program,
    /// Those of the names that are not in the program, each with the reason.
    pub unloadable: Vec<(Name, String)>,
}

impl Loaded {
    /// The error names the first definition that is missing.
    pub fn whole(self) -> Result<Program, String> {
        match self.unloadable.first() {
            None => Ok(self.program),
            Some((name, cause)) => Err(format!("`{name}` does not load: {cause}")),
        }
    }
}

/// The named views and triggers with all that they read, each with the version and plan that it was created with.
pub fn load(catalog: &Catalog, names: &[Name]) -> Loaded {
    let upgraded = v1::upgrade(catalog, names);
    let mut library = Plans { catalog: &upgraded.catalog, causes: upgraded.failures };
    let mut linker = Linker::new(&mut library);
    linker.reserve(names.len());
    names.iter().for_each(|name| linker.link(name));
    let linked = linker.finish();
    let missing = names.iter().filter(|name| linked.interface(name).is_none());
    let unloadable = missing.map(|name| (name.clone(), library.cause(name))).collect();
    Loaded { program: linked.into_program(), unloadable }
}

struct Plans<'a> {
    catalog: &'a Catalog,
    /// Why a definition's own row does not load.
    causes: BTreeMap<Name, String>,
}

impl Library for Plans<'_> {
    fn find(&mut self, name: &Name) -> Option<Found> {
        Some(found(Live::find(self.catalog, name)?).unwrap_or_else(|cause| {
            self.causes.entry(name.clone()).or_insert(cause);
            Found::Broken
        }))
    }
}

impl Plans<'_> {
    fn cause(&self, name: &Name) -> String {
        let own = self.causes.get(name).cloned();
        let of_read = || {
            let mut reads = self.catalog.get::<Derived>(name)?.reads.iter();
            let read = reads.find(|read| self.causes.contains_key(read));
            Some(read.map_or("it reads a view that does not load".into(), |read| {
                format!("it reads `{read}`, which does not load")
            }))
        };
        own.or_else(of_read).unwrap_or_else(|| "the catalog has no such definition".into())
    }
}

/// A live definition, for a linker.
pub(crate) fn found(live: Live) -> Result<Found, String> {
    match live {
        Live::Input(row) => schema(row).map(Found::Input),
        Live::Derived(row) => {
            let bytes = row.plan.as_ref().ok_or("it has no plan")?;
            let planned = stored::decode_plan(bytes).map_err(|cause| format!("its plan cannot be read: {cause}"))?;
            Ok(Found::Stored(Box::new(Stored { planned, is_trigger: row.is_trigger, reads: row.reads.clone() })))
        }
    }
}

/// As it is now.
pub fn schema(input: &Input) -> Result<Arc<Schema>, String> {
    let Some(bytes) = &input.schema else { return v1::schema(input, u64::MAX) };
    stored::decode_schema(bytes).map_err(|cause| format!("the schema of `{}` cannot be read: {cause}", input.name))
}

/// With those of these columns in `ReadOptions::gained` that a record may leave out.
pub(crate) fn noting_gains(mut schema: Schema, is_gained: impl Fn(&Name) -> bool) -> Schema {
    let optional = schema.columns.iter().filter(|column| column.source == ColumnSource::Field && !column.not_null);
    schema.read.gained = optional.map(|column| column.name.clone()).filter(is_gained).collect();
    schema
}

/// Only the names and types of its columns, and its kind. That is all that the engine needs, and it cannot fail.
pub fn bare_schema(input: &Input) -> Schema {
    let columns = input.columns.iter().map(|(name, ty)| ColumnDef::new(name.as_str(), ty.clone())).collect();
    Schema { name: input.name.clone(), kind: input.kind.clone(), columns, read: Default::default() }
}

/// By their names in lower case, with `type` among them.
pub fn sink_options(sink: &Sink) -> BTreeMap<String, String> {
    sink.options.clone().unwrap_or_else(|| v1::connector_options(&sink.text))
}

pub fn selector(sink: &Sink) -> Selector {
    let options = sink_options(sink);
    let labels = options.get("labels").and_then(|text| Selector::parse_labels(text).ok()).unwrap_or_default();
    Selector { sink: sink.name.clone(), labels, owner: options.get("owner").map(|owner| Name::new(owner)) }
}

/// As `sink_options`, with `source` among them. `None` without a source.
pub fn source_options(input: &Input) -> Option<BTreeMap<String, String>> {
    let options = input.source.clone().unwrap_or_else(|| v1::connector_options(Live::Input(input).text()));
    options.contains_key(SOURCE_TYPE).then_some(options)
}

pub fn table_edit(change: &TableChange) -> TableEdit {
    match change {
        TableChange::Upsert(batch) => TableEdit::Upsert { batch: codec::encode(&**batch).into() },
        TableChange::Delete(condition) => TableEdit::Delete { condition: condition.code().to_vec().into() },
        TableChange::Remove(_) => unreachable!("no statement removes by a batch of keys"),
        TableChange::Retract => TableEdit::Retract,
        TableChange::Declare { rows, is_repeated } => {
            TableEdit::Declare { batch: codec::encode(&**rows).into(), is_repeated: is_repeated.to_vec() }
        }
    }
}

/// What one `INSERT` or `DELETE` does.
pub fn table_change(table: &Input, statement: &TableStatement) -> Result<TableChange, String> {
    let decoded = match &statement.edit {
        Some(TableEdit::Upsert { batch }) => codec::decode(batch).map(|batch| TableChange::Upsert(Arc::new(batch))),
        Some(TableEdit::Delete { condition }) => stored::decode_formula(condition).map(TableChange::Delete),
        Some(TableEdit::Retract) => Ok(TableChange::Retract),
        Some(TableEdit::Declare { batch, is_repeated }) => codec::decode(batch)
            .map(|rows| TableChange::Declare { rows: Arc::new(rows), is_repeated: is_repeated[..].into() }),
        None => return v1::table_change(table, &statement.text),
    };
    decoded.map_err(|cause| cause.to_string())
}

/// The plan identities of its own operators, ascending.
pub(crate) fn operators(definition: &Definition) -> Vec<Digest> {
    let mut ids = Vec::new();
    definition.plan.visit(&mut |plan| ids.extend(matches!(plan.step, Step::Stateful(_)).then_some(plan.id)));
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// The columns of a stream that its views and triggers read. It goes through the whole catalog.
pub fn read_columns(catalog: &Catalog, stream: &Name) -> BTreeSet<Name> {
    let readers = catalog.all::<Derived>().filter(|row| row.reads.contains(stream));
    let mut read = BTreeSet::new();
    for planned in readers.filter_map(|row| stored::decode_plan(row.plan.as_ref()?).ok()) {
        planned.plan.visit(&mut |plan| match &plan.step {
            Step::Scan { stream: scanned, columns } if scanned == stream => read.extend(columns.iter().cloned()),
            _ => {}
        });
    }
    read
}
