//! Decides what becomes of each definition that an apply touches, from syntax and the catalog alone.

use std::collections::VecDeque;

use epzilla_catalog::Derived;
use epzilla_model::Name;
use epzilla_protocol::definitions::{self as protocol, Effect, Outcome};
use epzilla_sql::piecemeal::{Kind, Likeness, Statement};
use epzilla_sql::{Diagnostic, Span};
use foldhash::HashMap;

use super::Context;
use super::files::{Body, Files, Wish};
use super::messages::{self, NOWHERE};
use crate::live::Live;
use crate::stored;

#[derive(Default)]
pub struct Fates<'a> {
    /// Those in the files, then the pruned ones, then the readers of what has changed.
    pub all: Vec<Fate<'a>>,
    places: HashMap<&'a Name, usize>,
}

pub struct Fate<'a> {
    pub name: &'a Name,
    pub live: Option<Live<'a>>,
    pub wish: Option<&'a Wish>,
    pub effect: Effect,
    because_of: Option<&'a Name>,
    /// It is to be dropped, and that has been refused.
    is_held: bool,
}

impl<'a> Fate<'a> {
    fn of_live(live: Live<'a>, effect: Effect) -> Self {
        Self { name: live.name(), live: Some(live), wish: None, effect, because_of: None, is_held: false }
    }

    pub fn body(&self) -> Option<&'a Body> {
        self.wish.map(|wish| &wish.body)
    }

    pub fn span(&self) -> Span {
        self.wish.map_or(NOWHERE, |wish| wish.name.span)
    }

    /// Whether it starts empty, in this edition.
    pub fn is_new(&self) -> bool {
        matches!(self.effect, Effect::Created | Effect::Replaced)
    }

    /// The live definition, if this is its end.
    pub fn ended(&self) -> Option<Live<'a>> {
        self.live.filter(|_| matches!(self.effect, Effect::Replaced | Effect::Dropped))
    }

    /// Whether a mistake about it has been reported, so that its readers have nothing to add.
    pub fn is_broken(&self) -> bool {
        self.is_held || matches!(self.body(), Some(Body::Broken))
    }

    /// Whether the files leave its live query as it is.
    fn keeps_query(&self) -> bool {
        !self.is_broken() && (matches!(self.effect, Effect::Unchanged | Effect::Updated) || self.because_of.is_some())
    }

    pub fn kind(&self) -> Option<Kind> {
        self.body().and_then(Body::kind).or(self.live.map(Live::kind))
    }
}

impl<'a> Fates<'a> {
    pub fn decide(context: &Context<'a>, files: &'a Files, mistakes: &mut Vec<Diagnostic>) -> Self {
        let mut fates = Self::default();
        for wish in &files.wishes {
            let live = Live::find(context.catalog, &wish.name.name);
            let Some(effect) = effect(context, wish, live) else { continue };
            let foreign = live.filter(|live| effect != Effect::Unchanged && live.owner() != context.request.owner);
            mistakes.extend(foreign.map(|live| messages::foreign(wish.name.span, live, effect, context.request)));
            let name = live.filter(|_| effect != Effect::Replaced).map_or(&wish.name.name, Live::name);
            fates.add(Fate { name, live, wish: Some(wish), effect, because_of: None, is_held: false });
        }
        if context.request.prune {
            fates.prune(context, files, mistakes);
        }
        fates.replace_readers(context);
        fates.refuse_dropping_what_is_read(context, mistakes);
        fates
    }

    pub fn get(&self, name: &Name) -> Option<&Fate<'a>> {
        self.places.get(name).map(|&place| &self.all[place])
    }

    /// Whether the live definition of this name is dropped or replaced.
    pub fn ends(&self, name: &Name) -> bool {
        self.get(name).and_then(Fate::ended).is_some()
    }

    /// The live views and triggers that are dropped or replaced.
    pub fn ended(&self) -> impl Iterator<Item = &'a Derived> {
        self.all.iter().filter_map(|fate| fate.ended()?.derived())
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        let outcome = |fate: &Fate| {
            Some(Outcome {
                kind: reported(fate.kind()?),
                name: fate.name.clone(),
                effect: fate.effect,
                loses_state: fate.ended().is_some_and(Live::has_state),
                because_of: fate.because_of.cloned(),
            })
        };
        self.all.iter().filter_map(outcome).collect()
    }

    fn add(&mut self, fate: Fate<'a>) -> usize {
        self.places.insert(fate.name, self.all.len());
        self.all.push(fate);
        self.all.len() - 1
    }

    fn prune(&mut self, context: &Context<'a>, files: &Files, mistakes: &mut Vec<Diagnostic>) {
        if !files.wishes.iter().any(|wish| wish.body.defines())
            && files.sinks.wishes.values().all(|it| it.syntax.is_none())
        {
            return mistakes.push(messages::nothing_to_keep(context.request));
        }
        for live in Live::all(context.catalog) {
            if live.owner() == context.request.owner && self.get(live.name()).is_none() {
                self.add(Fate::of_live(live, Effect::Dropped));
            }
        }
    }

    fn replace_readers(&mut self, context: &Context<'a>) {
        let replaced = self.all.iter().filter(|fate| fate.effect == Effect::Replaced);
        let mut changed: VecDeque<_> = replaced.map(|fate| fate.name).collect();
        while let Some(name) = changed.pop_front() {
            for reader in context.readers.of(name) {
                let place = self.places.get(&reader.name).copied();
                let place = place.unwrap_or_else(|| self.add(Fate::of_live(Live::Derived(reader), Effect::Unchanged)));
                let fate = &mut self.all[place];
                if fate.keeps_query() && fate.because_of.is_none() {
                    (fate.effect, fate.because_of) = (Effect::Replaced, Some(name));
                    changed.push_back(fate.name);
                }
            }
        }
    }

    /// A new query that reads what is dropped is found out when it is compiled.
    fn refuse_dropping_what_is_read(&mut self, context: &Context<'a>, mistakes: &mut Vec<Diagnostic>) {
        for place in 0..self.all.len() {
            let fate = &self.all[place];
            let (Effect::Dropped, Some(live)) = (fate.effect, fate.live) else { continue };
            let mut readers = context.readers.of(fate.name);
            readers.retain(|reader| self.get(&reader.name).is_none_or(Fate::keeps_query));
            if !readers.is_empty() {
                mistakes.push(messages::still_read(fate.wish, live, &readers, context.request));
                self.all[place].is_held = true;
            }
        }
    }
}

/// Before anything that it reads is considered. `None` for what the files create and drop again.
fn effect(context: &Context, wish: &Wish, live: Option<Live>) -> Option<Effect> {
    let Some(live) = live else { return wish.body.defines().then_some(Effect::Created) };
    Some(match &wish.body {
        Body::Dropped => Effect::Dropped,
        Body::AsLive(_) | Body::Broken => Effect::Unchanged,
        _ if wish.starts_anew => Effect::Replaced,
        body => match likeness(context, body, live) {
            Likeness::Same => Effect::Unchanged,
            Likeness::Compatible => Effect::Updated,
            Likeness::Different => Effect::Replaced,
        },
    })
}

fn likeness(context: &Context, body: &Body, live: Live) -> Likeness {
    if matches!(body, Body::Derived(syntax) if context.text(syntax.span) == live.text()) {
        return Likeness::Same;
    }
    match (body, stored::statement(0, live.text(), &mut Vec::new())) {
        (Body::Input(syntax, _), Some(Statement::Input(earlier))) => syntax.likeness(&earlier),
        (Body::Derived(syntax), Some(Statement::Derived(earlier))) => syntax.likeness(&earlier),
        _ => Likeness::Different,
    }
}

pub fn reported(kind: Kind) -> protocol::Kind {
    match kind {
        Kind::Stream => protocol::Kind::Stream,
        Kind::Table => protocol::Kind::Table,
        Kind::View => protocol::Kind::View,
        Kind::Trigger => protocol::Kind::Trigger,
        Kind::Sink => protocol::Kind::Sink,
    }
}
