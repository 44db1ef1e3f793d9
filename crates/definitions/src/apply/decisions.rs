//! Decides what becomes of each definition that an apply touches, from syntax and the catalog alone.

use std::collections::VecDeque;

use epzilla_catalog::{Catalog, Derived, Quarantine, StopReason};
use epzilla_model::{Name, Time};
use epzilla_protocol::definitions::{self as protocol, Effect, Outcome};
use epzilla_sql::live::{Body, Kind, Likeness, Pause, Rules, Wish};
use epzilla_sql::{Diagnostic, Span};
use foldhash::HashMap;

use super::messages::{self, NOWHERE};
use super::{Context, inputs};
use crate::live::{self, Live};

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
    pub because_of: Option<&'a Name>,
    /// As it will be.
    pub paused_until: Option<Time>,
    /// It is to be dropped, and that has been refused.
    is_held: bool,
}

impl<'a> Decision<'a> {
    fn of_live(live: Live<'a>, effect: Effect) -> Self {
        Self::new(live.name(), Some(live), None, effect)
    }

    fn new(name: &'a Name, live: Option<Live<'a>>, wish: Option<&'a Wish>, effect: Effect) -> Self {
        let paused_until = live.and_then(Live::derived).and_then(|row| row.paused_until);
        Self { name, live, wish, effect, because_of: None, paused_until, is_held: false }
    }

    /// Whether the files drop it, if only to create it again.
    pub fn is_named_in_drop(&self) -> bool {
        self.wish.is_some_and(|wish| wish.starts_anew)
    }

    /// Of a stream or table: whether the plans of some readers may no longer fit it.
    pub fn unsettles(&self) -> bool {
        match (self.effect, self.body(), self.live) {
            (Effect::Updated, Some(Body::Input(_, schema)), Some(Live::Input(live))) => inputs::unsettles(schema, live),
            (effect, ..) => effect == Effect::Replaced,
        }
    }

    /// Where it `unsettles`.
    fn concerns(&self, reader: &Derived) -> bool {
        match (self.effect, self.body(), self.live) {
            (Effect::Updated, Some(Body::Input(_, schema)), Some(Live::Input(live))) => {
                inputs::concerns(schema, live, reader)
            }
            _ => true,
        }
    }

    /// Of a stream: whether it loses a column that the definition reads and gains one, which its events so far lack.
    pub fn renames_a_column_of(&self, catalog: &Catalog, reader: &Derived) -> bool {
        let (Some(Body::Input(_, schema)), Some(Live::Input(live))) = (self.body(), self.live) else { return false };
        inputs::gains_a_field(schema, live)
            && catalog.excerpt([&reader.name]).all().any(|row| inputs::takes_a_column_from(schema, live, row))
    }

    pub fn body(&self) -> Option<&'a Body> {
        self.wish.map(|wish| &wish.body)
    }

    pub fn span(&self) -> Span {
        self.wish.map_or(NOWHERE, |wish| wish.name.span)
    }

    /// Whether this edition creates it, perhaps in another's place.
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
            let foreign = live.filter(|live| effect != Effect::Unchanged && context.is_foreign(live.owner()));
            mistakes.extend(foreign.map(|live| messages::foreign(wish.name.span, live, effect, context.request)));
            let name = live.filter(|_| effect != Effect::Replaced).map_or(&wish.name.name, Live::name);
            decisions.add(Decision::new(name, live, Some(wish), effect));
        }
        if context.request.prune {
            decisions.prune(context, files, mistakes);
        }
        decisions.pause(context, files, mistakes);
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

    /// They say nothing of state yet.
    pub fn outcomes(&self, now: Time) -> Vec<Outcome> {
        let outcome = |decision: &Decision| {
            Some(Outcome {
                because_of: decision.because_of.cloned(),
                paused_until: decision.paused_until.filter(|until| *until > now && decision.effect != Effect::Dropped),
                ..Outcome::new(reported(decision.kind()?), decision.name.clone(), decision.effect)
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

    /// A pause outlasts changes of the query. Only `RESUME` ends it early, or taking away the `enabled = 'false'` that began it.
    fn pause(&mut self, context: &Context<'a>, files: &Rules, mistakes: &mut Vec<Diagnostic>) {
        for name in files.pauses.keys() {
            if let Some(live) = Live::find(context.catalog, name).filter(|_| self.get(name).is_none()) {
                self.add(Decision::of_live(live, Effect::Unchanged));
            }
        }
        let now = context.facts.now;
        for decision in self.all.iter_mut().filter(|it| it.effect != Effect::Dropped) {
            let (live, said) = (decision.live.and_then(Live::derived), files.pauses.get(decision.name));
            let is_foreign = live.is_some_and(|row| context.is_foreign(&row.owner));
            let was_disabled =
                || live.and_then(|row| live::syntax(0, &row.text, &mut Vec::new())).is_some_and(|it| it.is_disabled());
            let before = decision.paused_until.filter(|until| *until > now);
            decision.paused_until = match (said.map(|(_, pause)| *pause), decision.body()) {
                (Some(Pause::Ended), _) => None,
                (Some(Pause::For(length)), _) => Some(now.plus(length)),
                (Some(Pause::UntilResumed), _) => Some(Time::END),
                (None, Some(Body::Derived(syntax))) if !is_foreign && syntax.is_disabled() => Some(Time::END),
                (None, Some(Body::Derived(syntax))) if !is_foreign && before.is_some() => {
                    before.filter(|_| syntax.kind == Kind::Trigger && !decision.is_named_in_drop() && !was_disabled())
                }
                (None, _) => before,
            };
            if decision.paused_until != before && decision.effect == Effect::Unchanged {
                decision.effect = Effect::Updated;
                let refused = said.zip(decision.live).filter(|_| is_foreign);
                mistakes.extend(
                    refused
                        .map(|((name, _), live)| messages::foreign(name.span, live, Effect::Updated, context.request)),
                );
            }
        }
    }

    fn replace_readers(&mut self, context: &Context<'a>) {
        let mut changed: VecDeque<_> = (0..self.all.len()).filter(|place| self.all[*place].unsettles()).collect();
        while let Some(cause) = changed.pop_front() {
            let (name, mut readers) = (self.all[cause].name, context.readers.of(self.all[cause].name));
            readers.retain(|reader| self.all[cause].concerns(reader));
            for reader in readers {
                let place = self.places.get(&reader.name).copied();
                let place =
                    place.unwrap_or_else(|| self.add(Decision::of_live(Live::Derived(reader), Effect::Unchanged)));
                let decision = &mut self.all[place];
                if decision.keeps_query() && decision.because_of.is_none() {
                    (decision.effect, decision.because_of) = (Effect::Replaced, Some(name));
                    changed.push_back(place);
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

/// A definition that could not be restored, or that has fallen too far behind, starts anew when its owner applies it
/// again, also word for word.
fn is_to_be_revived(context: &Context, live: Live) -> bool {
    let Live::Derived(row) = live else { return false };
    let stops_it = |stop: &Quarantine| stop.reason != StopReason::Panic;
    let is_stopped = || row.plan.is_none() || Quarantine::about(context.catalog, row).any(stops_it);
    row.owner == context.request.owner && is_stopped()
}

fn likeness(context: &Context, body: &Body, live: Live) -> Likeness {
    if matches!(body, Body::Derived(syntax) if context.text(syntax.span) == live.text()) {
        return Likeness::Same;
    }
    match (body, live) {
        (Body::Input(syntax, schema), Live::Input(row)) => inputs::likeness(syntax, schema, row),
        (Body::Derived(syntax), Live::Derived(row)) => {
            live::syntax(0, &row.text, &mut Vec::new()).map_or(Likeness::Different, |earlier| syntax.likeness(&earlier))
        }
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
        Kind::Function => protocol::Kind::Function,
    }
}
