//! Refuses a new reader of a definition that is quarantined, and so gives no rows.

use epzilla_catalog::{Catalog, Quarantine};
use epzilla_sql::{Definition, Diagnostic};

use super::decisions::Decisions;

pub fn mistakes(catalog: &Catalog, decisions: &Decisions, definitions: &[Definition]) -> Vec<Diagnostic> {
    let barred: Vec<_> =
        catalog.all::<Quarantine>().filter(|row| row.holds(catalog) && !decisions.ends(&row.name)).collect();
    let mistakes = definitions.iter().filter(|_| !barred.is_empty()).filter_map(|definition| {
        let decision = decisions.get(&definition.signature.name).filter(|decision| decision.is_new())?;
        let mut reads = definition.reads.iter().map(|&read| &definitions[read].signature.name);
        let read = reads.find(|read| barred.iter().any(|row| row.name == **read))?;
        let message = format!("`{}` reads `{read}`, which is quarantined", decision.name);
        Some(Diagnostic::error(decision.span(), message).help(format!("change `{read}` in the same apply")))
    });
    mistakes.collect()
}
