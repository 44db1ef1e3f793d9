//! Keeps `Input::partners` exact: two streams are partners for as long as some operator waits on both.

use std::collections::{BTreeMap, BTreeSet};

use epzilla_catalog::Input;
use epzilla_model::Name;
use epzilla_sql::Definition;
use epzilla_sql::plan::Step;

use super::Context;
use super::decisions::Decisions;
use super::rows::Rows;
use crate::stored;

/// How many live definitions are loaded at a time in search of one that keeps two streams partners.
const WITNESSES_AT_ONCE: usize = 64;

/// Each stands in both orders.
type Pairs = BTreeSet<(Name, Name)>;

pub fn update(context: &Context, decisions: &Decisions, definitions: &[Definition], rows: &mut Rows) {
    let kept = pairs(definitions);
    for (stream, partner) in lost(context, decisions, &kept) {
        rows.edit_input(&stream, |row| row.partners.retain(|other| *other != partner));
    }
    for (stream, partner) in kept {
        rows.edit_input(&stream, |row| {
            if let Err(place) = row.partners.binary_search(&partner) {
                row.partners.insert(place, partner);
            }
        });
    }
}

fn pairs(definitions: &[Definition]) -> Pairs {
    let mut groups = BTreeSet::new();
    for definition in definitions {
        definition.plan.visit(&mut |plan| {
            if let Step::Stateful(operator) = &plan.step {
                groups.insert(&operator.frontier.streams);
            }
        });
    }
    let all = groups.into_iter().flat_map(|group| group.iter().flat_map(move |a| group.iter().map(move |b| (a, b))));
    all.filter(|(a, b)| a != b).map(|(a, b)| (a.clone(), b.clone())).collect()
}

/// The pairs that only ending definitions have.
fn lost(context: &Context, decisions: &Decisions, kept: &Pairs) -> Pairs {
    // One that does not load is left out, so that it can still be dropped.
    let pairs_of = |names: &[Name]| pairs(&stored::load(context.catalog, names).program.definitions);
    let ended: Vec<_> = decisions.ended().filter(|row| !row.operators.is_empty()).map(|row| row.name.clone()).collect();
    if ended.is_empty() || context.catalog.all::<Input>().all(|input| input.partners.is_empty()) {
        return Pairs::new();
    }
    let mut doubtful = &pairs_of(&ended) - kept;
    for names in witnesses(context, decisions, &doubtful).chunks(WITNESSES_AT_ONCE) {
        pairs_of(names).iter().for_each(|pair| _ = doubtful.remove(pair));
        if doubtful.is_empty() {
            break;
        }
    }
    doubtful
}

/// The remaining definitions that have operators, and are fed by several of these streams.
fn witnesses(context: &Context, decisions: &Decisions, pairs: &Pairs) -> Vec<Name> {
    let mut feeding = BTreeMap::<&Name, usize>::new();
    for stream in pairs.iter().map(|(stream, _)| stream).collect::<BTreeSet<_>>() {
        let (mut seen, mut next) = (BTreeSet::new(), context.readers.of(stream));
        while let Some(row) = next.pop() {
            if !decisions.ends(&row.name) && seen.insert(&row.name) {
                *feeding.entry(&row.name).or_default() += usize::from(!row.operators.is_empty());
                next.extend(context.readers.of(&row.name));
            }
        }
    }
    feeding.into_iter().filter(|(_, streams)| *streams > 1).map(|(name, _)| name.clone()).collect()
}
