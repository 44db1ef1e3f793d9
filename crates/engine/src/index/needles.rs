//! Finds the text tests that a text passes: Aho-Corasick for fixed pieces, and regex sets for the rest.
//!
//! If a library cannot build its automaton, every test counts as passed. That is slow, and still right.

use aho_corasick::AhoCorasick;
use epzilla_model::Text;
use regex::RegexSet;

use super::LevelId;
use super::tiers::Search;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Anchor {
    Start,
    Anywhere,
    End,
}

pub struct Needles {
    automaton: Option<AhoCorasick>,
    anchors: Box<[Anchor]>,
}

impl Search for Needles {
    type Key = (Anchor, Text);
    type Probe = str;

    fn build(items: &mut [(Self::Key, Option<LevelId>)]) -> Self {
        // A table of states is several times faster than the compact form, and takes some 200 bytes a byte of needle.
        const MOST_BYTES_FOR_A_TABLE: usize = 64 << 10;
        let needles = items.iter().map(|((_, needle), _)| needle.as_bytes());
        let is_small = needles.clone().map(<[u8]>::len).sum::<usize>() <= MOST_BYTES_FOR_A_TABLE;
        let automaton =
            AhoCorasick::builder().kind(is_small.then_some(aho_corasick::AhoCorasickKind::DFA)).build(needles).ok();
        Self { automaton, anchors: items.iter().map(|((anchor, _), _)| *anchor).collect() }
    }

    fn find(&self, text: &str, found: &mut impl FnMut(usize)) {
        let Some(automaton) = &self.automaton else { return (0..self.anchors.len()).for_each(found) };
        for hit in automaton.find_overlapping_iter(text) {
            let item = hit.pattern().as_usize();
            match self.anchors[item] {
                Anchor::Start if hit.start() != 0 => {}
                Anchor::End if hit.end() != text.len() => {}
                _ => found(item),
            }
        }
    }
}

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
