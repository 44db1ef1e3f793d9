//! Decides what becomes of each definition that an apply touches, from syntax and the catalog alone.

use std::collections::VecDeque;

use epzilla_catalog::{Derived, Quarantine, StopReason};
use epzilla_model::Name;
use epzilla_protocol::definitions::{self as protocol, Effect, Outcome};
use epzilla_sql::live::{Body, Kind, Likeness, Rules, Statement, Wish};
use epzilla_sql::{Diagnostic, Span};
use foldhash::HashMap;

use super::Context;
use super::messages::{self, NOWHERE};
use crate::live::{Live, statement};

#[derive(Default)]
pub struct Decisions<'a> {
    /// Those in the files, then the pruned ones, then the readers of what has changed.
    pub all: Vec<Decision<'a>>,
    places: HashMap<&'a Name, usize>,
}

pub struct Decision<'a> {
    pub name: &'a Name,
    pub live: Option<Live<'a>>,
    pub wish: Option<&'a Wish>,
    pub effect: Effect,
    because_of: Option<&'a Name>,
    /// It is to be dropped, and that has been refused.
    is_held: bool,
}

impl<'a> Decision<'a> {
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

impl<'a> Decisions<'a> {
    pub fn decide(context: &Context<'a>, files: &'a Rules, mistakes: &mut Vec<Diagnostic>) -> Self {
        let mut decisions = Self::default();
        for wish in &files.wishes {
            let live = Live::find(context.catalog, &wish.name.name);
            let Some(effect) = effect(context, wish, live) else { continue };
            let foreign = live.filter(|live| effect != Effect::Unchanged && live.owner() != context.request.owner);
            mistakes.extend(foreign.map(|live| messages::foreign(wish.name.span, live, effect, context.request)));
            let name = live.filter(|_| effect != Effect::Replaced).map_or(&wish.name.name, Live::name);
            decisions.add(Decision { name, live, wish: Some(wish), effect, because_of: None, is_held: false });
        }
        if context.request.prune {
            decisions.prune(context, files, mistakes);
        }
        decisions.replace_readers(context);
        decisions.refuse_dropping_what_is_read(context, mistakes);
        decisions
    }

    pub fn get(&self, name: &Name) -> Option<&Decision<'a>> {
        self.places.get(name).map(|&place| &self.all[place])
    }

    /// Whether the live definition of this name is dropped or replaced.
    pub fn ends(&self, name: &Name) -> bool {
        self.get(name).and_then(Decision::ended).is_some()
    }

    /// The live views and triggers that are dropped or replaced.
    pub fn ended(&self) -> impl Iterator<Item = &'a Derived> {
        self.all.iter().filter_map(|decision| decision.ended()?.derived())
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        let outcome = |decision: &Decision| {
            Some(Outcome {
                kind: reported(decision.kind()?),
                name: decision.name.clone(),
                effect: decision.effect,
                loses_state: decision.ended().is_some_and(Live::has_state),
                because_of: decision.because_of.cloned(),
            })
        };
        self.all.iter().filter_map(outcome).collect()
    }

    fn add(&mut self, decision: Decision<'a>) -> usize {
        self.places.insert(decision.name, self.all.len());
        self.all.push(decision);
        self.all.len() - 1
    }

    fn prune(&mut self, context: &Context<'a>, files: &Rules, mistakes: &mut Vec<Diagnostic>) {
        if !files.wishes.iter().any(|wish| wish.body.defines())
            && files.sinks.wishes.values().all(|it| it.syntax.is_none())
        {
            return mistakes.push(messages::nothing_to_keep(context.request));
        }
        for live in Live::all(context.catalog) {
            if live.owner() == context.request.owner && self.get(live.name()).is_none() {
                self.add(Decision::of_live(live, Effect::Dropped));
            }
        }
    }

    fn replace_readers(&mut self, context: &Context<'a>) {
        let replaced = self.all.iter().filter(|decision| decision.effect == Effect::Replaced);
        let mut changed: VecDeque<_> = replaced.map(|decision| decision.name).collect();
        while let Some(name) = changed.pop_front() {
            for reader in context.readers.of(name) {
                let place = self.places.get(&reader.name).copied();
                let place =
                    place.unwrap_or_else(|| self.add(Decision::of_live(Live::Derived(reader), Effect::Unchanged)));
                let decision = &mut self.all[place];
                if decision.keeps_query() && decision.because_of.is_none() {
                    (decision.effect, decision.because_of) = (Effect::Replaced, Some(name));
                    changed.push_back(decision.name);
                }
            }
        }
    }

    /// A new query that reads what is dropped is found out when it is compiled.
    fn refuse_dropping_what_is_read(&mut self, context: &Context<'a>, mistakes: &mut Vec<Diagnostic>) {
        for place in 0..self.all.len() {
            let decision = &self.all[place];
            let (Effect::Dropped, Some(live)) = (decision.effect, decision.live) else { continue };
            let mut readers = context.readers.of(decision.name);
            readers.retain(|reader| self.get(&reader.name).is_none_or(Decision::keeps_query));
            if !readers.is_empty() {
                mistakes.push(messages::still_read(decision.wish, live, &readers, context.request));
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
        Body::Elsewhere(_) | Body::Broken => Effect::Unchanged,
        _ if wish.starts_anew || is_to_be_revived(context, live) => Effect::Replaced,
        body => match likeness(context, body, live) {
            Likeness::Same => Effect::Unchanged,
            Likeness::Compatible => Effect::Updated,
            Likeness::Different => Effect::Replaced,
        },
    })
}

/// A definition that could not be restored starts anew when its owner applies it again, also word for word.
fn is_to_be_revived(context: &Context, live: Live) -> bool {
    let Live::Derived(row) = live else { return false };
    let stops_it = |stop: &Quarantine| stop.reason == StopReason::Unrestorable;
    let is_stopped = || row.plan.is_none() || Quarantine::about(context.catalog, row).any(stops_it);
    row.owner == context.request.owner && is_stopped()
}

fn likeness(context: &Context, body: &Body, live: Live) -> Likeness {
    if matches!(body, Body::Derived(syntax) if context.text(syntax.span) == live.text()) {
        return Likeness::Same;
    }
    match (body, statement(0, live.text(), &mut Vec::new())) {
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
