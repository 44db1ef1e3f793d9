//! Folds the statements of some rule files into one wish for each name.
//!
//! Statements about different names are independent. Those about one name apply in the order written, so
//! `CREATE a; DROP a; CREATE a` wishes for the second `a`, with nothing carried over from an earlier one.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use epzilla_model::{Micros, Name, Schema};
use foldhash::HashMap;

use crate::diagnostic::Diagnostic;
use crate::sinks::Sinks;
use crate::syntax::LoneQuery;
use crate::syntax::ast::{Alter, CreateDerived, CreateInput, Existing, Ident, Kind, Statement};
use crate::syntax::change::Change;
use crate::{Connectors, declare, misnamed};

/// The definitions that the files are laid over.
pub trait Existent {
    /// Of a stream, table, view or trigger.
    fn kind_of(&self, name: &Name) -> Option<Kind>;
    fn has_sink(&self, name: &Name) -> bool;
}

pub struct Rules<'a> {
    /// In the order in which their names first appear.
    pub wishes: Vec<Wish>,
    pub sinks: Sinks,
    /// Whether a statement has replaced or dropped what an earlier one wished for.
    pub has_revised: bool,
    /// What the last `ALTER TRIGGER` of each name says.
    pub pauses: BTreeMap<Name, (Ident, Pause)>,
    /// Whether `IF NOT EXISTS` replaces a live definition all the same.
    pub overrides_live: bool,
    places: HashMap<Name, usize>,
    changes: Vec<Change>,
    existent: Option<&'a dyn Existent>,
    connectors: Option<&'a dyn Connectors>,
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    Ended,
    For(Micros),
    UntilResumed,
}

pub enum Body {
    Input(Box<CreateInput>, Arc<Schema>),
    Derived(Rc<CreateDerived>),
    /// The definition is not here: `IF NOT EXISTS` has met a live one, or the linker has taken its syntax tree.
    Elsewhere(Kind),
    /// Its mistake has been reported.
    Broken,
    Dropped,
}

impl Body {
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Input(syntax, _) => Some(syntax.kind),
            Self::Derived(syntax) => Some(syntax.kind),
            Self::Elsewhere(kind) => Some(*kind),
            Self::Broken | Self::Dropped => None,
        }
    }

    pub fn defines(&self) -> bool {
        !matches!(self, Self::Dropped)
    }
}

impl<'a> Rules<'a> {
    /// `connectors` check the options of sinks and sources.
    pub fn new(existent: Option<&'a dyn Existent>, connectors: Option<&'a dyn Connectors>) -> Self {
        Self {
            wishes: Vec::new(),
            sinks: Sinks::default(),
            has_revised: false,
            pauses: BTreeMap::new(),
            overrides_live: false,
            places: HashMap::default(),
            changes: Vec::new(),
            existent,
            connectors,
        }
    }

    /// Takes the statements of the source at index `file`.
    pub fn read(&mut self, file: usize, text: &str, diagnostics: &mut Vec<Diagnostic>) {
        let mut mistakes = Vec::new();
        crate::syntax::parse(file, text, diagnostics).for_each(|statement| self.take(statement, &mut mistakes));
        diagnostics.append(&mut mistakes);
    }

    /// As `read`, but the source may end with a query that stands alone.
    pub fn read_ad_hoc(&mut self, file: usize, text: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<LoneQuery> {
        let (statements, query) = crate::syntax::parse_ad_hoc(file, text, diagnostics);
        statements.into_iter().for_each(|statement| self.take(statement, diagnostics));
        query
    }

    /// Makes it the trigger `query`, or `query_2` and so on if that name is taken.
    pub fn name_query(&mut self, (query, suppress): LoneQuery, diagnostics: &mut Vec<Diagnostic>) -> Name {
        let mut names =
            [Name::new("query")].into_iter().chain((2..).map(|number| Name::new(&format!("query_{number}"))));
        let name = names.find(|name| self.kind_of(name).is_none()).unwrap_or_default();
        let ident = Ident { name: name.clone(), span: query.span };
        let trigger = CreateDerived { suppress, ..CreateDerived::new(Kind::Trigger, ident, query) };
        self.take(Statement::Derived(Rc::new(trigger)), diagnostics);
        name
    }

    /// Of the `ALTER TRIGGER` statements, once all is read.
    pub fn mistakes_in_pauses(&self) -> impl Iterator<Item = Diagnostic> {
        self.pauses.values().filter_map(|(name, _)| match self.kind_of(&name.name) {
            Some(Kind::Trigger) => None,
            Some(kind) => {
                Some(Diagnostic::error(name.span, format!("`{name}` is a {kind}, and only a trigger can be paused")))
            }
            None => Some(Diagnostic::error(name.span, format!("there is no trigger `{name}`"))),
        })
    }

    /// As it will be. A broken one passes for a trigger.
    fn kind_of(&self, name: &Name) -> Option<Kind> {
        match self.wish(name) {
            Some(wish) => wish.body.defines().then(|| wish.body.kind().unwrap_or(Kind::Trigger)),
            None => self.existent?.kind_of(name),
        }
    }

    pub fn wish(&self, name: &Name) -> Option<&Wish> {
        self.places.get(name).map(|&place| &self.wishes[place])
    }

    pub(crate) fn wish_mut(&mut self, name: &Name) -> Option<&mut Wish> {
        self.places.get(name).map(|&place| &mut self.wishes[place])
    }

    /// `INSERT` and `DELETE`, in the order written.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        let counts = |(number, change): &(usize, &Change)| {
            self.wish(&change.table.name).is_none_or(|wish| *number >= wish.first_change)
        };
        self.changes.iter().enumerate().filter(counts).map(|(_, change)| change)
    }

    /// The sinks that the triggers name.
    pub fn fed_sinks(&self) -> impl Iterator<Item = Ident> {
        self.wishes.iter().flat_map(|wish| if let Body::Derived(syntax) = &wish.body { syntax.sinks() } else { vec![] })
    }

    pub(crate) fn take(&mut self, statement: Statement, mistakes: &mut Vec<Diagnostic>) {
        let (name, existing, body) = match statement {
            Statement::Input(syntax) => {
                let (name, existing) = (syntax.name.clone(), syntax.existing);
                let schema = declare::schema(&syntax, self.connectors, mistakes);
                (name, existing, schema.map_or(Body::Broken, |schema| Body::Input(syntax, Arc::new(schema))))
            }
            Statement::Derived(syntax) => {
                mistakes.extend(syntax.mistakes_in_options());
                (syntax.name.clone(), syntax.existing, Body::Derived(syntax))
            }
            Statement::Alter(alter) => return mistakes.extend(self.alter(alter).err()),
            Statement::Broken { name } => (name, Existing::Keep, Body::Broken),
            Statement::Change(change) => return self.changes.push(change),
            Statement::Sink(sink) => return self.sinks.create(sink, self.connectors, mistakes),
            Statement::Drop { kind: Kind::Sink, if_exists, name } => {
                let is_live = self.existent.is_some_and(|existent| existent.has_sink(&name.name));
                return mistakes.extend(self.sinks.drop(name, if_exists, is_live));
            }
            Statement::Drop { kind, if_exists, name } => return mistakes.extend(self.drop(kind, if_exists, name)),
        };
        mistakes.extend(self.create(name, existing, body));
    }

    fn alter(&mut self, Alter { name, pauses, length }: Alter) -> Result<(), Diagnostic> {
        let pause = match length {
            Some(length) => Pause::For(declare::duration(&length)?),
            None if pauses => Pause::UntilResumed,
            None => Pause::Ended,
        };
        self.pauses.insert(name.name.clone(), (name, pause));
        Ok(())
    }

    fn live_kind(&self, name: &Ident) -> Option<Kind> {
        self.existent?.kind_of(&name.name)
    }

    fn create(&mut self, name: Ident, existing: Existing, mut body: Body) -> Option<Diagnostic> {
        match (self.wish(&name.name).map(|wish| &wish.body), existing) {
            (Some(earlier), Existing::Keep) if earlier.defines() => return None,
            (Some(earlier), Existing::Unmentioned) if earlier.defines() => {
                return Some(misnamed::taken(&name, earlier.kind()));
            }
            (None, Existing::Keep) if !matches!(body, Body::Broken) && !self.overrides_live => {
                body = self.live_kind(&name).map_or(body, Body::Elsewhere);
            }
            _ => {}
        }
        self.set(name, body);
        None
    }

    fn drop(&mut self, kind: Kind, if_exists: bool, name: Ident) -> Option<Diagnostic> {
        let present = match self.wish(&name.name) {
            Some(wish) => wish.body.defines().then(|| wish.body.kind().unwrap_or(kind)),
            None => self.live_kind(&name),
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
        self.has_revised = true;
        if matches!(wish.body, Body::Input(..) | Body::Elsewhere(_)) {
            wish.first_change = self.changes.len();
        }
        (wish.name, wish.body, wish.starts_anew) = (name, body, wish.starts_anew || starts_anew);
    }
}
