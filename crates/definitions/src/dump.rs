//! The catalog's definitions as one file of rules.

use epzilla_catalog::{Catalog, Derived, Filled, Input, Sink};
use epzilla_sql::live::Kind;

use crate::live::Live;

/// All definitions, as SQL that `apply` takes: by kind and then by name, each as it was written. A table
/// has the statements that came with it.
///
/// A file has one form of each stream, so a comment marks the definitions that are older than some column.
pub fn dump(catalog: &Catalog) -> String {
    let mut statements: Vec<_> = catalog.all().map(|sink: &Sink| format!("{};\n", sink.text)).collect();
    for kind in [Kind::Stream, Kind::Table, Kind::Function, Kind::View, Kind::Trigger] {
        for live in Live::all(catalog).filter(|live| live.kind() == kind) {
            let remarks = live.derived().map(|row| unseen_columns(catalog, row)).unwrap_or_default();
            let filling = catalog.get::<Filled>(live.name()).map_or("", |row| &row.text);
            statements.push(format!("{remarks}{};\n{filling}", live.text()));
        }
    }
    statements.join("\n")
}

fn unseen_columns(catalog: &Catalog, row: &Derived) -> String {
    let inputs = row.reads.iter().filter_map(|read| catalog.get::<Input>(read));
    let width = |input: &Input, edition| crate::v1::schema(input, edition).map_or(0, |schema| schema.columns.len());
    let is_later = |input: &&Input| input.texts.last().is_some_and(|(edition, _)| *edition > row.created);
    let grown = inputs.filter(is_later).filter(|input| width(input, row.created) < input.columns.len());
    // A quoted name may hold a line end, which would end the comment.
    let names = grown.map(|input| input.name.as_str().escape_debug());
    names.map(|name| format!("-- Does not see the columns that {name} gained later.\n")).collect()
}
