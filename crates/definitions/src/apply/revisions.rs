//! Notes what an apply changes, so that it can be listed and rolled back.

use std::borrow::Cow;
use std::collections::BTreeSet;

use epzilla_catalog::{Catalog, Derived, Filled, Input, Key, Prior, Revised, Row, Sink, Transaction, Write};
use epzilla_model::{Digest, Time};
use epzilla_protocol::definitions::{Apply, Changed, Effect, GetHistory, Kind, Outcome, RulesFile};

use super::Context;
use super::tables::Filling;
use crate::history::{self, Snapshot};

/// Of each owner's history. The latest apply is always kept.
const MOST_APPLIES: usize = 1_000;
const MOST_BYTES: u64 = 16 << 20;
/// Of a larger apply only the texts are kept.
const MOST_PLANS: usize = 4_096;
const PRIOR_BYTES: usize = 64;

/// A rollback gets the statements that make it.
pub fn with_files<'a>(catalog: &Catalog, request: &'a Apply, is_retry: bool) -> Result<Cow<'a, Apply>, String> {
    let Some(rollback) = request.rollback.as_ref().filter(|_| !is_retry) else { return Ok(Cow::Borrowed(request)) };
    let file = RulesFile { name: "<rollback>".into(), text: history::rollback(catalog, &request.owner, rollback)? };
    Ok(Cow::Owned(Apply { files: vec![file], prune: false, ..request.clone() }))
}

/// Of all that it changes.
pub fn priors(context: &Context, outcomes: &[Outcome], filling: &Filling) -> Vec<Prior> {
    let (catalog, past) = (context.catalog, &context.facts.past);
    let is_changed = |it: &&Outcome| {
        it.effect != Effect::Unchanged || it.kind == Kind::Table && filling.declared.contains_key(&it.name)
    };
    let prior = |(nth, Outcome { kind, name, effect, .. }): (usize, &Outcome)| {
        let is_sink = *kind == Kind::Sink;
        let derived = catalog.get::<Derived>(name).filter(|_| !is_sink);
        let row = match derived {
            Some(row) => {
                Some(Derived { plan: row.plan.clone().filter(|_| nth < MOST_PLANS), ..row.clone() }.into_record())
            }
            None if is_sink => catalog.get::<Sink>(name).cloned().map(Row::into_record),
            None => catalog.get::<Input>(name).cloned().map(Row::into_record),
        };
        let until = derived.filter(|_| *effect != Effect::Updated && nth < MOST_PLANS).map(|row| {
            let streams = BTreeSet::from_iter(catalog.streams_beneath(row).into_iter().map(|it| it.name.clone()));
            let latest = || past.latest_event(catalog, &streams).map_or(Time::START, |time| time.plus(1));
            if row.keeps_state { past.watermark(catalog, &streams) } else { latest() }
        });
        let filling = catalog.get::<Filled>(name).filter(|_| !is_sink).map(|row| row.text.clone());
        Prior { name: name.clone(), is_sink, row, filling, until }
    };
    outcomes.iter().filter(is_changed).enumerate().map(prior).collect()
}

/// It changes with the request, and with anything that the request would change.
pub fn fingerprint(request: &Apply, priors: &[Prior]) -> String {
    let texts = request.files.iter().map(|file| Digest::of_bytes(file.text.as_bytes()));
    let states = priors.iter().map(|prior| {
        let state = Snapshot::of_prior(prior);
        Digest::of(&(&prior.name, state.map(|it| (it.sql(), it.paused_until))))
    });
    texts.chain(states).fold(Digest::of(&(&request.owner, request.prune)), Digest::and).to_string()
}

pub fn record(context: &Context, priors: Vec<Prior>, transaction: &mut Transaction) {
    if priors.is_empty() {
        return;
    }
    let Context { catalog, request, facts, edition, .. } = *context;
    let rows = || priors.iter().filter_map(|prior| Derived::of(prior.row.as_ref()?));
    let texts: usize = priors.iter().filter_map(Snapshot::of_prior).map(|it| it.text.len() + it.filling.len()).sum();
    let plans: usize = rows().flat_map(|row| &row.plan).map(|plan| plan.len()).sum();
    let bytes = (PRIOR_BYTES * priors.len() + texts + plans) as u64;
    let reach = rows().filter_map(|row| row.birth.as_ref()?.reach).max().unwrap_or(0);
    let own = Vec::from_iter(catalog.all::<Revised>().filter(|row| row.owner == request.owner));
    let unrecorded = catalog.all::<Revised>().next().map_or(edition - 1, |first| first.previous.min(first.edition - 1));
    let previous = own.last().map_or(unrecorded, |row| row.edition);
    let mut total = bytes;
    for (nth, row) in own.iter().rev().enumerate() {
        total += row.bytes;
        if nth + 1 >= MOST_APPLIES || total > MOST_BYTES {
            transaction.delete::<Revised>(Key::Number(row.edition));
        }
    }
    let (token, owner) = (facts.token.clone(), request.owner.clone());
    transaction.put(Revised { edition, previous, time: facts.now, token, owner, priors, bytes, reach });
}

/// What the history would say of this apply after these writes.
pub fn foresee(context: &Context, writes: &[Write]) -> Vec<Changed> {
    let mut after = context.catalog.clone();
    after.write(writes);
    let owner = context.facts.is_confined.then(|| context.request.owner.clone());
    let latest = history::list(&after, &GetHistory { owner, limit: 1, ..GetHistory::default() }).pop();
    latest.filter(|revision| revision.edition == context.edition).map_or_else(Vec::new, |revision| revision.changes)
}
