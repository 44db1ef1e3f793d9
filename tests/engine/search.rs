//! Tries a property on many seeds, and shrinks the first case that breaks it.

use std::fmt::Debug;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::{env, iter};

use fastrand::Rng;

use crate::generate::{self, Queries};
use crate::model::Case;

/// What went wrong, if anything.
pub type Verdict = Result<(), String>;

/// Tries `seeds` cases, unless the environment asks for others. The property gets a generator for its own choices.
pub fn for_all(seeds: u64, queries: Queries, property: impl Fn(&Case, &mut Rng) -> Verdict) {
    for seed in chosen(seeds) {
        let judge = |case: &Case| {
            let verdict = panic::catch_unwind(AssertUnwindSafe(|| property(case, &mut Rng::with_seed(!seed))));
            verdict.unwrap_or_else(|cause| Err(format!("panicked: {}", cause.downcast_ref().unwrap_or(&String::new()))))
        };
        let case = generate::case(seed, queries);
        if let Err(fault) = judge(&case) {
            let shrink = |(case, _): &(Case, String)| {
                smaller(case).find_map(|case| judge(&case).err().map(|fault| (case, fault)))
            };
            let (case, fault) = iter::successors(Some((case, fault)), shrink).last().expect("there is a first");
            panic!("EPZILLA_SEED={seed} fails. Shrunk:\n{case}\n{fault}");
        }
    }
}

fn chosen(seeds: u64) -> Range<u64> {
    let number =
        |name| env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} takes a number")));
    number("EPZILLA_SEED").map_or(0..number("EPZILLA_SEEDS").unwrap_or(seeds), |seed| seed..seed + 1)
}

/// The case with fewer definitions or fewer steps, the boldest cuts first.
fn smaller(case: &Case) -> impl Iterator<Item = Case> {
    let alone = case.triggers().map(|trigger| case.only(trigger));
    let unread = case.definitions.iter().enumerate().filter_map(|(at, definition)| {
        let mut rest = case.clone();
        rest.definitions.remove(at);
        let is_read = rest.definitions.iter().any(|other| other.query.reads(definition));
        (!is_read && rest.triggers().next().is_some()).then_some(rest)
    });
    let steps = case.steps.len();
    let cuts = [16, 4, 1].into_iter().flat_map(move |length| {
        (0..steps).step_by(length).map(move |start| {
            let mut rest = case.clone();
            rest.steps.drain(start..steps.min(start + length));
            rest
        })
    });
    alone.filter(|alone| alone.definitions.len() < case.definitions.len()).chain(unread).chain(cuts)
}

/// Names the first place at which two lists differ.
pub fn same<T: Debug + PartialEq>(what: &str, expected: &[T], found: &[T]) -> Verdict {
    match (0..expected.len().max(found.len())).find(|&at| expected.get(at) != found.get(at)) {
        Some(at) => {
            Err(format!("{what} differ at {at}:\nexpected {:?}\n   found {:?}", expected.get(at), found.get(at)))
        }
        None => Ok(()),
    }
}
