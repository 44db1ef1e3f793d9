//! Reads an apply's files, and folds the statements about each name, in the order written, into one wish.

use std::rc::Rc;
use std::sync::Arc;

use epzilla_catalog::{Catalog, Sink};
use epzilla_model::{Name, Schema};
use epzilla_protocol::definitions::{Applied, Effect, Outcome};
use epzilla_sql::piecemeal::{self, Change, CreateDerived, CreateInput, Existing, Ident, Kind, Sinks, Statement};
use epzilla_sql::{Diagnostic, Span, misnamed};
use foldhash::HashMap;

use super::Context;
use super::fates::reported;
use crate::live::Live;

#[derive(Default)]
pub struct Files {
    /// In the order in which their names first appear.
    pub wishes: Vec<Wish>,
    places: HashMap<Name, usize>,
    changes: Vec<Change>,
    pub sinks: Sinks,
}

pub struct Wish {
    /// As in the last statement that counted.
    pub name: Ident,
    pub body: Body,
    /// Whether a `DROP` came by, so that nothing carries over from a live namesake.
    pub starts_anew: bool,
    /// The table changes before this one went with an earlier declaration in the files.
    first_change: usize,
}

pub enum Body {
    Input(Box<CreateInput>, Arc<Schema>),
    Derived(Rc<CreateDerived>),
    /// `IF NOT EXISTS` has met a live definition.
    AsLive(Kind),
    /// Its mistake has been reported.
    Broken,
    Dropped,
}

impl Body {
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Input(syntax, _) => Some(syntax.kind),
            Self::Derived(syntax) => Some(syntax.kind),
            Self::AsLive(kind) => Some(*kind),
            Self::Broken | Self::Dropped => None,
        }
    }

    pub fn defines(&self) -> bool {
        !matches!(self, Self::Dropped)
    }
}

impl Context<'_> {
    /// A piece of the files.
    pub fn text(&self, span: Span) -> &str {
        &self.request.files[span.file as usize].text[span.range()]
    }
}

impl Files {
    pub fn read(context: &Context, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let (mut files, mut mistakes) = (Self::default(), Vec::new());
        for (number, file) in context.request.files.iter().enumerate() {
            let take = |statement| files.take(context, statement, &mut mistakes);
            piecemeal::parse(number, &file.text, diagnostics, take);
        }
        diagnostics.append(&mut mistakes);
        files
    }

    pub fn wish(&self, name: &Name) -> Option<&Wish> {
        self.places.get(name).map(|&place| &self.wishes[place])
    }

    /// `INSERT` and `DELETE`, in the order written.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        let counts = |(number, change): &(usize, &Change)| {
            self.wish(&change.table.name).is_none_or(|wish| *number >= wish.first_change)
        };
        self.changes.iter().enumerate().filter(counts).map(|(_, change)| change)
    }

    /// What the first try did is no longer known, only that this one changes nothing.
    pub fn report_of_retry(&self, catalog: &Catalog) -> Applied {
        let outcome = |live: Live| Outcome {
            kind: reported(live.kind()),
            name: live.name().clone(),
            effect: Effect::Unchanged,
            loses_state: false,
            because_of: None,
        };
        let outcomes = self.wishes.iter().filter_map(|wish| Live::find(catalog, &wish.name.name)).map(outcome);
        Applied { outcomes: outcomes.collect(), ..Applied::default() }
    }

    fn take(&mut self, context: &Context, statement: Statement, mistakes: &mut Vec<Diagnostic>) {
        let Context { catalog, connectors, .. } = *context;
        let (name, existing, body) = match statement {
            Statement::Input(syntax) => {
                let (name, existing) = (syntax.name.clone(), syntax.existing);
                let schema = piecemeal::schema(&syntax, connectors, mistakes);
                (name, existing, schema.map_or(Body::Broken, |schema| Body::Input(syntax, Arc::new(schema))))
            }
            Statement::Derived(syntax) => (syntax.name.clone(), syntax.existing, Body::Derived(syntax.into())),
            Statement::Broken { name } => (name, Existing::Keep, Body::Broken),
            Statement::Change(change) => return self.changes.push(change),
            Statement::Sink(sink) => return self.sinks.create(sink, connectors, mistakes),
            Statement::Drop { kind: Kind::Sink, if_exists, name } => {
                let is_live = catalog.get::<Sink>(&name.name).is_some();
                return mistakes.extend(self.sinks.drop(name, if_exists, is_live));
            }
            Statement::Drop { kind, if_exists, name } => {
                return mistakes.extend(self.drop(catalog, kind, if_exists, name));
            }
        };
        mistakes.extend(self.create(catalog, name, existing, body));
    }

    fn create(&mut self, catalog: &Catalog, name: Ident, existing: Existing, mut body: Body) -> Option<Diagnostic> {
        match (self.wish(&name.name).map(|wish| &wish.body), existing) {
            (Some(earlier), Existing::Keep) if earlier.defines() => return None,
            (Some(earlier), Existing::Unmentioned) if earlier.defines() => {
                return Some(misnamed::taken(&name, earlier.kind()));
            }
            (None, Existing::Keep) if !matches!(body, Body::Broken) => {
                body = Live::find(catalog, &name.name).map_or(body, |live| Body::AsLive(live.kind()));
            }
            _ => {}
        }
        self.set(name, body);
        None
    }

    fn drop(&mut self, catalog: &Catalog, kind: Kind, if_exists: bool, name: Ident) -> Option<Diagnostic> {
        let present = match self.wish(&name.name) {
            Some(wish) => wish.body.defines().then(|| wish.body.kind().unwrap_or(kind)),
            None => Live::find(catalog, &name.name).map(Live::kind),
        };
        match present {
            None => (!if_exists).then(|| misnamed::nothing_to_drop(&name, kind)),
            Some(actual) if actual != kind => Some(misnamed::wrong_kind(&name, actual, kind)),
            Some(_) => {
                self.set(name, Body::Dropped);
                None
            }
        }
    }

    fn set(&mut self, name: Ident, body: Body) {
        let starts_anew = !body.defines();
        let place = *self.places.entry(name.name.clone()).or_insert(self.wishes.len());
        let Some(wish) = self.wishes.get_mut(place) else {
            return self.wishes.push(Wish { name, body, starts_anew, first_change: 0 });
        };
        if matches!(wish.body, Body::Input(..) | Body::AsLive(_)) {
            wish.first_change = self.changes.len();
        }
        (wish.name, wish.body, wish.starts_anew) = (name, body, wish.starts_anew || starts_anew);
    }
}
