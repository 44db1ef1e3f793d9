//! Mistakes about the names of definitions, which read the same for files and for a running system.

use crate::diagnostic::Diagnostic;
use crate::planner::scope::choices;
use crate::syntax::ast::{Ident, Kind};

/// `other` is the kind of the earlier definition, if it could be read.
pub fn taken(name: &Ident, other: Option<Kind>) -> Diagnostic {
    let other = other.map_or("definition".into(), |kind| kind.to_string());
    Diagnostic::error(name.span, format!("there is already a {other} called `{name}`"))
        .help("streams, tables, views and triggers share their names: rename one of the two")
}

/// The hint is drawn from `known`.
pub fn unknown(name: &Ident, known: &[&str]) -> Diagnostic {
    let error = Diagnostic::error(name.span, format!("there is no stream, table or view `{name}`"));
    match known {
        [] => error.help("declare it with CREATE STREAM, CREATE TABLE or CREATE VIEW"),
        _ => error.help(choices(name.name.as_str(), known, "names")),
    }
}

pub fn cycle(name: &Ident) -> Diagnostic {
    Diagnostic::error(name.span, format!("this makes a cycle: `{name}` would depend on its own rows"))
        .help("to compare with earlier rows, use a window function or a join on the stream itself")
}

/// Of a `DROP`.
pub fn wrong_kind(name: &Ident, actual: Kind, written: Kind) -> Diagnostic {
    Diagnostic::error(name.span, format!("`{name}` is a {actual}, not a {written}"))
        .help(format!("write `DROP {} {name}`", actual.to_string().to_uppercase()))
}

pub fn nothing_to_drop(name: &Ident, kind: Kind) -> Diagnostic {
    Diagnostic::error(name.span, format!("there is no {kind} `{name}` to drop"))
        .help("add IF EXISTS if it may be missing")
}
