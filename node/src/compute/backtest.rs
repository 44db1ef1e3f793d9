//! Rules that run in place of the log's definitions, and what each needs of the log's streams and tables.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::{Catalog, Derived, Input};
use epzilla_model::{Name, SchemaKind};
use epzilla_sql::plan::Step;

use super::Error;

pub struct Rules {
    catalog: Catalog,
    needs: Vec<(Name, Needs)>,
}

/// The streams that a rule reads, also through others, each with the columns that it scans; and the tables.
type Needs = BTreeMap<Name, BTreeSet<Name>>;

impl Rules {
    pub fn new(catalog: Catalog) -> Result<Self, Error> {
        let names: Vec<_> = catalog.all::<Derived>().map(|row| row.name.clone()).collect();
        let program = epzilla_definitions::load(&catalog, &names).whole().map_err(Error::new)?;
        let mut needs: Vec<(Name, Needs)> = Vec::new();
        for definition in &program.definitions {
            let mut own = Needs::new();
            for (input, columns) in definition.reads.iter().flat_map(|&read| &needs[read].1) {
                own.entry(input.clone()).or_default().extend(columns.iter().cloned());
            }
            definition.plan.visit(&mut |plan| match &plan.step {
                Step::Scan { stream, columns } => own.entry(stream.clone()).or_default().extend(columns.to_vec()),
                Step::Lookup(lookup) => _ = own.entry(lookup.index.table.clone()).or_default(),
                _ => {}
            });
            needs.push((definition.signature.name.clone(), own));
        }
        Ok(Self { catalog, needs })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Those that can run on the streams and tables of `log`.
    pub fn fitting<'a>(&'a self, log: &'a Catalog) -> impl Iterator<Item = &'a Name> {
        let is_met = |(input, columns): (&Name, &BTreeSet<Name>)| {
            self.catalog
                .get(input)
                .zip(log.get(input))
                .is_some_and(|(planned, present)| fits(planned, present, columns))
        };
        self.needs.iter().filter(move |(_, needs)| needs.iter().all(is_met)).map(|(name, _)| name)
    }

    /// Those that read any of `inputs`.
    pub fn reading<'a>(&'a self, inputs: &'a [Name]) -> impl Iterator<Item = &'a Name> {
        self.needs
            .iter()
            .filter(|(_, needs)| inputs.iter().any(|input| needs.contains_key(input)))
            .map(|(name, _)| name)
    }
}

/// Plans find a stream's columns by name, and a table's by place.
fn fits(planned: &Input, present: &Input, scanned: &BTreeSet<Name>) -> bool {
    match (&planned.kind, &present.kind) {
        (SchemaKind::Stream { watermark: expected, .. }, SchemaKind::Stream { watermark: found, .. }) => {
            let mut needed = planned.columns.iter().filter(|(name, _)| scanned.contains(name));
            expected.map(|time| planned.columns.get(time.column)) == found.map(|time| present.columns.get(time.column))
                && needed.all(|column| present.columns.contains(column))
        }
        (expected, found) => expected == found && planned.columns == present.columns,
    }
}
