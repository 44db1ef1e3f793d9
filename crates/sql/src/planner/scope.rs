//! The columns that a part of a query can name.

use epzilla_expr::Typed;
use epzilla_model::{Name, Type};

use super::ColumnId;
use crate::diagnostic::{Diagnostic, did_you_mean};
use crate::syntax::ast::Ident;

#[derive(Clone, Debug)]
pub struct Field {
    pub table: Option<Name>,
    pub name: Name,
    pub id: ColumnId,
    pub ty: Type,
    /// The second copy of a `USING` column: only its qualified name reaches it.
    pub is_merged: bool,
}

impl Field {
    pub fn new(name: Name, id: ColumnId, ty: Type) -> Self {
        Self { table: None, name, id, ty, is_merged: false }
    }

    pub fn value(&self) -> Typed {
        Typed::column(self.id, self.ty.clone())
    }

    /// As a query would write it.
    pub fn qualified(&self) -> String {
        self.table.as_ref().map_or_else(|| self.name.to_string(), |table| format!("{table}.{}", self.name))
    }
}

#[derive(Default)]
pub struct Scope<'a> {
    pub fields: Vec<Field>,
    /// An input had a mistake, so a name that is missing here may well be right.
    pub is_partial: bool,
    pub outer: Option<&'a Scope<'a>>,
}

impl Scope<'_> {
    /// The innermost field of that name. `Ok(None)` if there is none.
    pub fn find(&self, table: Option<&Ident>, name: &Ident) -> Result<Option<&Field>, Diagnostic> {
        let mut named = self.visible(table).filter(|field| field.name == name.name);
        match (named.next(), named.next()) {
            (Some(first), Some(second)) => choose([first, second].into_iter().chain(named).collect(), name).map(Some),
            (Some(field), None) => Ok(Some(field)),
            (None, _) if table.is_some_and(|table| self.has_table(table)) => Ok(None),
            (None, _) => self.outer.map_or(Ok(None), |outer| outer.find(table, name)),
        }
    }

    /// The fields of `*`, or of `table.*`.
    pub fn visible(&self, table: Option<&Ident>) -> impl Iterator<Item = &Field> {
        self.fields
            .iter()
            .filter(move |field| table.map_or(!field.is_merged, |table| field.table.as_ref() == Some(&table.name)))
    }

    pub fn has_table(&self, table: &Ident) -> bool {
        self.visible(Some(table)).next().is_some()
    }

    fn chain(&self) -> impl Iterator<Item = &Scope<'_>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }

    pub fn may_be_incomplete(&self) -> bool {
        self.chain().any(|scope| scope.is_partial)
    }

    pub fn unknown_table(&self, table: &Ident) -> Diagnostic {
        let mut tables: Vec<_> = self
            .chain()
            .flat_map(|scope| &scope.fields)
            .filter_map(|field| field.table.as_ref())
            .map(Name::as_str)
            .collect();
        tables.dedup();
        let help = if tables.is_empty() && !self.fields.is_empty() {
            "write the column's name alone; after MATCH_RECOGNIZE, a variable's value must be one of its MEASURES"
                .into()
        } else {
            choices(table.name.as_str(), &tables, "inputs")
        };
        Diagnostic::error(table.span, format!("nothing in FROM is called `{table}`")).help(help)
    }

    pub fn unknown_column(&self, table: Option<&Ident>, name: &Ident) -> Diagnostic {
        if let Some(table) = table.filter(|table| !self.chain().any(|scope| scope.has_table(table))) {
            return self.unknown_table(table);
        }
        let names: Vec<_> =
            self.chain().flat_map(|scope| scope.visible(table)).map(|field| field.name.as_str()).collect();
        let is_edge = name.name.is("window_start") || name.name.is("window_end");
        let help = if name.is_quoted() && table.is_none() && did_you_mean(name.name.as_str(), &names).is_none() {
            format!("double quotes make a name; for a text write '{name}'")
        } else if is_edge {
            "it comes from TUMBLE, HOP or SESSION in FROM".into()
        } else {
            choices(name.name.as_str(), &names, "columns")
        };
        let place = table.map(|table| format!(" in `{table}`")).unwrap_or_default();
        Diagnostic::error(name.span, format!("there is no column `{name}`{place}")).help(help)
    }
}

/// One of several fields with one name. If they are of one input and differ in letter case, the exact spelling decides.
fn choose<'a>(mut found: Vec<&'a Field>, name: &Ident) -> Result<&'a Field, Diagnostic> {
    let is_exact = |field: &&Field| field.name.as_str() == name.name.as_str();
    if found.iter().all(|field| field.table == found[0].table) && found.iter().any(is_exact) {
        found.retain(is_exact);
    }
    let [first, second, ..] = found[..] else { return Ok(found[0]) };
    let help = if first.table == second.table {
        "two columns of one input have this name: rename one with AS".into()
    } else {
        format!("write `{}` or `{}`", first.qualified(), second.qualified())
    };
    Err(Diagnostic::error(name.span, format!("the column name `{name}` is ambiguous")).help(help))
}

/// A hint for an unknown name: the nearest one, or else the first few.
pub fn choices(word: &str, known: &[&str], what: &str) -> String {
    const MOST: usize = 12;
    match did_you_mean(word, known) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => format!("there are no {what}"),
        None => format!(
            "the {what} are {}{}",
            known[..known.len().min(MOST)].join(", "),
            if known.len() > MOST { ", ..." } else { "" }
        ),
    }
}
