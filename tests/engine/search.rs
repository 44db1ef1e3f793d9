//! Tries a property on many seeds, and shrinks the first case that breaks it.

use std::fmt::{Debug, Display};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::{env, iter};

use epzilla_model::Time;
use fastrand::Rng;

use crate::generate::{self, Queries};
use crate::model::{Case, Step};

/// What went wrong, if anything.
pub type Verdict = Result<(), String>;

/// Rules and a log, which can be printed and shrunk.
pub trait Trial: Display + Sized {
    fn sql(&self) -> String;

    fn log(&self) -> &Case;

    /// Each is a little smaller, the boldest cuts first.
    fn smaller(&self) -> impl Iterator<Item = Self>;

    /// The steps, and a last tick for every stream.
    fn steps_to(&self, watermark: Time) -> Vec<Step> {
        self.log().advanced_to(watermark).steps
    }
}

/// Searches among programs of several definitions.
pub fn for_all(seeds: u64, queries: Queries, property: impl Fn(&Case, &mut Rng) -> Verdict) {
    search(seeds, |seed| generate::case(seed, queries), property);
}

/// Tries `seeds` cases, unless the environment asks for others. The property gets a generator for its own choices.
pub fn search<T: Trial>(seeds: u64, draw: impl Fn(u64) -> T, property: impl Fn(&T, &mut Rng) -> Verdict) {
    for seed in chosen(seeds) {
        let judge = |case: &T| {
            let verdict = panic::catch_unwind(AssertUnwindSafe(|| property(case, &mut Rng::with_seed(!seed))));
            verdict.unwrap_or_else(|cause| Err(format!("panicked: {}", cause.downcast_ref().unwrap_or(&String::new()))))
        };
        let case = draw(seed);
        if let Err(fault) = judge(&case) {
            let shrink =
                |(case, _): &(T, String)| case.smaller().find_map(|case| judge(&case).err().map(|fault| (case, fault)));
            let (case, fault) = iter::successors(Some((case, fault)), shrink).last().expect("there is a first");
            panic!("EPZILLA_SEED={seed} fails. Shrunk:\n{case}\n{fault}");
        }
    }
}

fn chosen(seeds: u64) -> Range<u64> {
    let number =
        |name| env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} takes a number")));
    let (first, count) = number("EPZILLA_SEED").map_or((0, seeds), |first| (first, 1));
    first..first + number("EPZILLA_SEEDS").unwrap_or(count)
}

impl Trial for Case {
    fn sql(&self) -> String {
        Case::sql(self)
    }

    fn log(&self) -> &Case {
        self
    }

    fn smaller(&self) -> impl Iterator<Item = Self> {
        let alone = self.triggers().map(|trigger| self.only(trigger));
        let unread = self.definitions.iter().enumerate().filter_map(|(at, definition)| {
            let mut rest = self.clone();
            rest.definitions.remove(at);
            let is_read = rest.definitions.iter().any(|other| other.query.reads(definition));
            (!is_read && rest.triggers().next().is_some()).then_some(rest)
        });
        alone.filter(|alone| alone.definitions.len() < self.definitions.len()).chain(unread).chain(shorter(self))
    }
}

/// The case with fewer steps, the boldest cuts first.
pub fn shorter(case: &Case) -> impl Iterator<Item = Case> {
    let steps = case.steps.len();
    [16, 4, 1].into_iter().flat_map(move |length| {
        (0..steps).step_by(length).map(move |start| {
            let mut rest = case.clone();
            rest.steps.drain(start..steps.min(start + length));
            rest
        })
    })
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
