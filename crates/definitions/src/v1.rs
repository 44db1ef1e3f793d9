//! Migrates the definitions that release 0.1.0 stored, which are only SQL text.
//!
//! Each is planned once more, against its streams' columns as they were when it was created. The plan is taken only if
//! it has the stored version and operators, since those name the definition's alerts and state. The first apply of a
//! later release writes the plans into the catalog, and from then on the text no longer matters. The log still has the
//! rows without them, so a replay comes here again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::{Birth, Catalog, Derived, Edition, Input, Key, Row, Sink, Write};
use epzilla_model::{Micros, Name, Schema, Signature, Stage, TableChange};
use epzilla_sql::live::{Found, Library, Linked, Linker, Statement, Unplanned, parse_v1};
use epzilla_sql::plan::reaches;
use epzilla_sql::{Definition, Source, Stages, stored};

use crate::live::{Live, statement};

/// Any other option was a label then, and stays one.
const RESERVED: [&str; 2] = ["sink", "state_ttl"];

pub struct Upgraded {
    /// With the writes made.
    pub catalog: Catalog,
    pub writes: Vec<Write>,
    /// The views and triggers that stay without a plan, each with the reason.
    pub failures: BTreeMap<Name, String>,
}

/// Whether an apply, even of no files, has plans to store.
pub fn lacks_plans(catalog: &Catalog) -> bool {
    catalog.get::<Edition>(Key::Only).is_some_and(|edition| !edition.has_plans)
}

/// Completes every row.
pub fn upgrade_all(catalog: &Catalog) -> Upgraded {
    let names: Vec<_> = catalog.all::<Derived>().map(|row| row.name.clone()).collect();
    let mut upgraded = upgrade(catalog, &names);
    let mut writes = Vec::new();
    for row in catalog.all::<Input>().filter(|row| row.schema.is_none()) {
        let schema = schema(row, u64::MAX).ok().map(|schema| stored::encode_schema(&schema).into());
        let source = Some(connector_options(Live::Input(row).text()));
        writes.push(Write::Put(Input { schema, source, ..row.clone() }.into_record()));
    }
    for row in catalog.all::<Sink>().filter(|row| row.options.is_none()) {
        writes.push(Write::Put(Sink { options: Some(connector_options(&row.text)), ..row.clone() }.into_record()));
    }
    upgraded.write(writes);
    upgraded
}

/// Gives plans to these views and triggers, and to those that they read.
pub fn upgrade(catalog: &Catalog, names: &[Name]) -> Upgraded {
    let mut upgraded = Upgraded { catalog: catalog.clone(), writes: Vec::new(), failures: BTreeMap::new() };
    // Replacing a view replaces its readers, so none is of an earlier edition than what it reads.
    for (edition, rows) in unplanned(catalog, names) {
        let mut library = AsCreated { catalog: &upgraded.catalog, edition };
        let mut linker = Linker::new(&mut library);
        rows.keys().for_each(|name| linker.link(name));
        let linked = linker.finish();
        let reaches = reaches(&linked.definitions, |_, _| false).into_iter().map(|reach| reach.nominal);
        let planned = BTreeMap::from_iter(linked.definitions.iter().zip(reaches).map(|it| (&it.0.signature.name, it)));
        let (stages, mut writes) = (Stages::new(&linked.definitions), Vec::new());
        for (name, row) in rows {
            match with_plan(row, planned.get(name).copied(), &linked, &stages) {
                Ok(row) => writes.push(Write::Put(row.into_record())),
                Err(cause) => _ = upgraded.failures.insert(name.clone(), cause.into()),
            }
        }
        upgraded.write(writes);
    }
    upgraded
}

impl Upgraded {
    fn write(&mut self, writes: Vec<Write>) {
        self.catalog.write(&writes);
        self.writes.extend(writes);
    }
}

/// By edition.
fn unplanned<'a>(catalog: &'a Catalog, names: &'a [Name]) -> BTreeMap<u64, BTreeMap<&'a Name, &'a Derived>> {
    let (mut found, mut seen, mut next) =
        (BTreeMap::<_, BTreeMap<_, _>>::new(), BTreeSet::new(), Vec::from_iter(names));
    while let Some(name) = next.pop() {
        if let Some(row) = catalog.get::<Derived>(name).filter(|row| row.plan.is_none())
            && seen.insert(name)
        {
            found.entry(row.created).or_default().insert(&row.name, row);
            next.extend(&row.reads);
        }
    }
    found
}

fn with_plan(
    row: &Derived,
    definition: Option<(&Definition, Option<Micros>)>,
    linked: &Linked,
    stages: &Stages,
) -> Result<Derived, &'static str> {
    let planned = definition.zip(linked.interface(&row.name));
    let ((definition, reach), (export, _)) =
        planned.ok_or("release 0.1.0 created it, and this release cannot plan it")?;
    if definition.signature.version != row.version || crate::stored::operators(definition) != row.operators {
        return Err("release 0.1.0 created it, and this release plans it differently");
    }
    let birth = row.keeps_state.then(|| Box::new(Birth { number: row.created, reach, ..Birth::default() }));
    let mut export = export.clone();
    if let Some(syntax) = crate::live::syntax(0, &row.text, &mut Vec::new()) {
        let Signature { name, version, columns, .. } = &*export.signature;
        let labels = syntax.options_but(&RESERVED);
        export.signature =
            Arc::new(Signature { name: name.clone(), version: *version, columns: columns.clone(), labels });
    }
    let last_stage = Some(stages.last_of(definition)).filter(|stage| *stage > Stage::FIRST);
    Ok(Derived { plan: Some(stored::encode_plan(&export, &definition.plan).into()), birth, last_stage, ..row.clone() })
}

/// The catalog as the definitions of one edition saw it.
struct AsCreated<'a> {
    catalog: &'a Catalog,
    edition: u64,
}

impl Library for AsCreated<'_> {
    fn find(&mut self, name: &Name) -> Option<Found> {
        let found = match Live::find(self.catalog, name)? {
            Live::Input(row) => schema(row, self.edition).ok().map(Found::Input),
            Live::Derived(row) if row.plan.is_none() && row.created == self.edition => {
                match parse_v1(&row.text, &mut Vec::new()) {
                    Some(Statement::Derived(syntax)) => {
                        Some(Found::Unplanned(Unplanned { syntax, generation: row.generation }))
                    }
                    _ => None,
                }
            }
            live => crate::stored::found(live).ok(),
        };
        Some(found.unwrap_or(Found::Broken))
    }
}

/// As it was in an edition.
pub fn schema(input: &Input, edition: u64) -> Result<Arc<Schema>, String> {
    let (first, schema) = (declared(input, 0).ok(), declared(input, edition)?);
    let is_gained = |name: &Name| first.as_ref().is_some_and(|first| first.column(name).is_none());
    Ok(Arc::new(crate::stored::noting_gains(schema, is_gained)))
}

fn declared(input: &Input, edition: u64) -> Result<Schema, String> {
    let form = input.texts.iter().rfind(|(since, _)| *since <= edition).or(input.texts.first());
    let (text, mut mistakes) = (form.map_or("", |(_, text)| text), Vec::new());
    let schema = match parse_v1(text, &mut mistakes) {
        Some(Statement::Input(syntax)) => epzilla_sql::live::schema(&syntax, None, &mut mistakes),
        _ => None,
    };
    schema.ok_or_else(|| epzilla_sql::render(&mistakes, &[Live::Input(input).source(text)], false))
}

/// Of a `CREATE SINK` or a `CREATE STREAM`.
pub fn connector_options(text: &str) -> BTreeMap<String, String> {
    match statement(0, text, &mut Vec::new()) {
        Some(Statement::Sink(sink)) => sink.connector_options().plain(),
        Some(Statement::Input(stream)) => stream.connector_options().plain(),
        _ => BTreeMap::new(),
    }
}

/// Compiles one `INSERT` or `DELETE`.
pub fn table_change(table: &Input, sql: &str) -> Result<TableChange, String> {
    let (schema, mut mistakes) = (crate::stored::schema(table)?, Vec::new());
    let change = match parse_v1(sql, &mut mistakes) {
        Some(Statement::Change(change)) => epzilla_sql::live::table_changes(&[&change], &[schema], &mut mistakes).pop(),
        _ => None,
    };
    let source = [Source { name: format!("<change of {}>", table.name), text: sql.into() }];
    change.map(|(_, change)| change).ok_or_else(|| epzilla_sql::render(&mistakes, &source, false))
}
