//! Runs the regexes that have no good piece of text, many at once. If a set cannot be built, all of it counts as passed.

use epzilla_model::Text;
use regex::RegexSet;

use super::LevelId;
use super::tiers::Search;

pub struct Regexes(Box<[(Option<RegexSet>, usize)]>);

/// A set much larger than this outgrows the regex crate's lazy automaton, and becomes slower than several sets.
const REGEXES_IN_A_SET: usize = 128;

impl Search for Regexes {
    type Key = Text;
    type Probe = str;

    fn build(items: &mut [(Text, Option<LevelId>)]) -> Self {
        let sets = items.chunks(REGEXES_IN_A_SET);
        Self(sets.map(|set| (RegexSet::new(set.iter().map(|(source, _)| source)).ok(), set.len())).collect())
    }

    fn find(&self, text: &str, found: &mut impl FnMut(usize)) {
        for ((set, len), first) in self.0.iter().zip((0..).step_by(REGEXES_IN_A_SET)) {
            match set {
                Some(set) if set.is_match(text) => set.matches(text).iter().for_each(|item| found(first + item)),
                Some(_) => {}
                None => (first..first + len).for_each(&mut *found),
            }
        }
    }
}
