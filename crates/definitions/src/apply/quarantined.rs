//! Refuses a new reader of a definition that is quarantined, and so gives no rows.

use epzilla_catalog::{Catalog, Quarantine};
use epzilla_sql::{Diagnostic, Program};

use super::fates::Fates;

pub fn mistakes(catalog: &Catalog, fates: &Fates, program: &Program) -> Vec<Diagnostic> {
    let barred: Vec<_> =
        catalog.all::<Quarantine>().filter(|row| row.holds(catalog) && !fates.ends(&row.name)).collect();
    let mistakes = program.definitions.iter().filter(|_| !barred.is_empty()).filter_map(|definition| {
        let fate = fates.get(&definition.signature.name).filter(|fate| fate.is_new())?;
        let mut reads = definition.reads.iter().map(|&read| &program.definitions[read].signature.name);
        let read = reads.find(|read| barred.iter().any(|row| row.name == **read))?;
        let message = format!("`{}` reads `{read}`, which is quarantined", fate.name);
        Some(Diagnostic::error(fate.span(), message).help(format!("change `{read}` in the same apply")))
    });
    mistakes.collect()
}
