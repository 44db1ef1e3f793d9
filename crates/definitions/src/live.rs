//! A definition in the catalog, whatever its kind.

use std::rc::Rc;

use epzilla_catalog::{Catalog, Derived, Input};
use epzilla_model::{Name, SchemaKind};
use epzilla_sql::live::{CreateDerived, Kind, Statement, parse};
use epzilla_sql::{Diagnostic, Source};

#[derive(Clone, Copy)]
pub enum Live<'a> {
    Input(&'a Input),
    Derived(&'a Derived),
}

impl<'a> Live<'a> {
    pub fn find(catalog: &'a Catalog, name: &Name) -> Option<Self> {
        catalog.get(name).map(Self::Input).or_else(|| catalog.get(name).map(Self::Derived))
    }

    /// Streams and tables first.
    pub fn all(catalog: &'a Catalog) -> impl Iterator<Item = Self> {
        catalog.all().map(Self::Input).chain(catalog.all().map(Self::Derived))
    }

    pub fn name(self) -> &'a Name {
        match self {
            Self::Input(row) => &row.name,
            Self::Derived(row) => &row.name,
        }
    }

    pub fn owner(self) -> &'a str {
        match self {
            Self::Input(row) => &row.owner,
            Self::Derived(row) => &row.owner,
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Input(Input { kind: SchemaKind::Stream { .. }, .. }) => Kind::Stream,
            Self::Input(_) => Kind::Table,
            Self::Derived(Derived { is_trigger: true, .. }) => Kind::Trigger,
            Self::Derived(Derived { is_function: true, .. }) => Kind::Function,
            Self::Derived(_) => Kind::View,
        }
    }

    /// Its present `CREATE` statement, without a semicolon.
    pub fn text(self) -> &'a str {
        match self {
            Self::Input(row) => row.texts.last().map_or("", |(_, text)| text),
            Self::Derived(row) => &row.text,
        }
    }

    /// What a message shows in place of a file.
    pub fn source(self, text: &str) -> Source {
        Source { name: format!("<live {} {}>", self.kind(), self.name()), text: text.into() }
    }

    pub fn derived(self) -> Option<&'a Derived> {
        if let Self::Derived(row) = self { Some(row) } else { None }
    }
}

/// Parses a row's text, as the source at index `file`.
pub fn statement(file: usize, text: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<Statement> {
    parse(file, text, diagnostics).last()
}

/// The same for a view or trigger.
pub fn syntax(file: usize, text: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<Rc<CreateDerived>> {
    if let Statement::Derived(syntax) = statement(file, text, diagnostics)? { Some(syntax) } else { None }
}
