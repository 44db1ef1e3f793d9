//! The predicate index: given a row, it finds the few conditions that may hold, however many there are.
//!
//! Testing 200,000 triggers on each event would be hopeless. But most conditions hold simple tests, such as an
//! equality, a range or a piece of text, which a search structure can answer for all conditions together. The index is
//! a tree of those. A level has a branch for each expression that its conditions test. For each test that the row's
//! value passes, the branch leads to a deeper level, with the conditions that have that test.
//!
//! ```text
//! a: shop = 'x' AND amount > 100        root ── shop (hash) ── 'x' ── amount (ranges) ── > 100: a
//! b: shop = 'x' AND amount > 500             │                                        └─ > 500: b
//! c: contains(note, 'gift')                  └─ note (needles) ── 'gift': c
//! ```
//!
//! A row with the shop `x` and the amount 200 costs three searches and finds `a`, whatever else is filed.
//!
//! A condition is filed under its rarest tests only. Its other pieces of text are known from the same pass over the text, so
//! they are checked against its [`Clue`] before it is named.
//!
//! The index may name too many conditions, and never too few. The caller evaluates each one that it names, unless its
//! `Access` is exact, which means that the tests are the whole condition. A condition that would fail on the row must be named
//! too, or the index would hide its reject: in `10 / n > 1 AND shop = 'x'` the division fails for every shop. So an
//! expression that can fail ahead of an indexed test is evaluated once for each row, and names its conditions if it
//! does.

mod needles;
pub mod paths;
pub mod ranges;
mod regexes;
mod removal;
mod texts;
mod tiers;

use std::hash::Hash;

use epzilla_expr::{Clue, Expr, Row};
use epzilla_model::Value;
use paths::{Access, Atom, Test};
use ranges::Ranges;
use regexes::Regexes;
use slab::Slab;
use smallvec::SmallVec;
use texts::{Hits, NeedleId, TextId, Texts};
use tiers::Tiers;

use crate::HashMap;

type LevelId = u32;
const ROOT: LevelId = 0;

pub struct Index<T> {
    levels: Slab<Level<T>>,
    /// Expressions that can fail ahead of an indexed test, each with the conditions in which it stands.
    hazards: HashMap<Expr, Vec<T>>,
    /// Levels with tests that `settle` has yet to build in.
    unsettled: Vec<LevelId>,
    texts: Texts,
    clues: HashMap<T, Clue<(TextId, NeedleId)>>,
}

/// Storage that outlives a search.
#[derive(Default)]
pub struct Scratch {
    levels: Vec<LevelId>,
    hits: Hits,
}

struct Level<T> {
    found: SmallVec<[T; 2]>,
    branches: Vec<Branch>,
}

struct Branch {
    subject: Expr,
    subject_hash: u64,
    equal: HashMap<Value, LevelId>,
    searches: Option<Box<Searches>>,
}

/// The tests that a hash table cannot answer.
#[derive(Default)]
struct Searches {
    ranges: Tiers<Ranges>,
    /// Of the text with that number.
    needles: HashMap<NeedleId, LevelId>,
    text: TextId,
    regexes: Tiers<Regexes>,
    levels: HashMap<Test, LevelId>,
}

impl<T> Default for Level<T> {
    fn default() -> Self {
        Self { found: SmallVec::new(), branches: Vec::new() }
    }
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        let mut levels = Slab::new();
        levels.insert(Level::default());
        Self {
            levels,
            hazards: HashMap::default(),
            unsettled: Vec::new(),
            texts: Texts::default(),
            clues: HashMap::default(),
        }
    }
}

impl<T: Copy + Ord + Hash> Index<T> {
    /// Call `settle` before the next `find`.
    pub fn insert(&mut self, access: &Access, target: T) {
        for &hazard in &access.hazards {
            self.hazards.entry(hazard.clone()).or_default().push(target);
        }
        if !access.clue.is_none() {
            self.clues.insert(target, access.clue.map(&mut |(subject, needle)| self.texts.acquire(subject, needle)));
        }
        for path in &access.paths {
            let level = path.iter().fold(ROOT, |level, atom| self.descend_or_grow(level, atom));
            self.levels[level as usize].found.push(target);
        }
    }

    fn descend_or_grow(&mut self, from: LevelId, atom: &Atom) -> LevelId {
        let (vacant, subject_hash) = (self.levels.vacant_key() as LevelId, atom.subject_hash());
        let branches = &mut self.levels[from as usize].branches;
        let at = branches
            .iter()
            .position(|branch| branch.subject_hash == subject_hash && branch.subject == *atom.subject)
            .unwrap_or_else(|| {
                // Most levels have one branch, and there can be a level for every trigger.
                if branches.is_empty() {
                    branches.reserve_exact(1);
                }
                branches.push(Branch {
                    subject: atom.subject.clone(),
                    subject_hash,
                    equal: HashMap::default(),
                    searches: None,
                });
                branches.len() - 1
            });
        if let Some(level) = branches[at].level(&atom.test) {
            return level;
        }
        branches[at].link(atom, vacant, &mut self.texts);
        if atom.test.is_in_tiers() {
            self.unsettled.push(from);
        }
        self.levels.insert(Level::default()) as LevelId
    }

    /// Builds new tests into the search structures: once for any number of insertions.
    pub fn settle(&mut self) {
        self.texts.settle();
        self.unsettled.sort_unstable();
        self.unsettled.dedup();
        for id in std::mem::take(&mut self.unsettled) {
            let branches = self.levels.get_mut(id as usize).into_iter().flat_map(|level| &mut level.branches);
            for searches in branches.filter_map(|branch| branch.searches.as_mut()) {
                searches.ranges.settle();
                searches.regexes.settle();
            }
        }
    }

    /// Appends, once each, the targets whose condition may hold or fail on the row.
    #[inline]
    pub fn find(&self, row: &[Value], found: &mut Vec<T>, Scratch { levels, hits }: &mut Scratch) {
        let (row, start) = (Row::one(row), found.len());
        if !self.texts.is_empty() {
            self.texts.begin(hits);
        }
        let mut next = Some(ROOT);
        while let Some(id) = next {
            let level = &self.levels[id as usize];
            found.extend(level.found.iter().copied());
            for branch in &level.branches {
                branch.follow(row, levels);
                if let Some(searches) = branch.searches.as_ref().filter(|searches| !searches.needles.is_empty()) {
                    self.texts.search(searches.text, row, hits);
                    searches.follow_needles(hits, levels);
                }
            }
            next = levels.pop();
        }
        if !self.clues.is_empty() {
            keep_distinct(found, start);
            let mut has = |&(text, needle): &(TextId, NeedleId)| {
                self.texts.search(text, row, hits);
                hits.has(needle)
            };
            let is_refuted = |target: &mut T| self.clues.get(target).is_some_and(|clue| !clue.holds(&mut has));
            found.extract_if(start.., is_refuted).for_each(drop);
        }
        if !self.hazards.is_empty() {
            found.extend(
                self.hazards.iter().filter(|(hazard, _)| hazard.eval(row).is_err()).flat_map(|(_, targets)| targets),
            );
        }
        keep_distinct(found, start);
    }
}

impl Branch {
    fn level(&self, test: &Test) -> Option<LevelId> {
        match test {
            Test::Equal(value) => self.equal.get(value).copied(),
            _ => self.searches.as_ref()?.levels.get(test).copied(),
        }
    }

    fn link(&mut self, Atom { subject, test }: &Atom, level: LevelId, texts: &mut Texts) {
        if let Test::Equal(value) = test {
            self.equal.insert(value.clone(), level);
            return;
        }
        let searches = self.searches.get_or_insert_default();
        searches.levels.insert(test.clone(), level);
        match test {
            Test::Between(low, high) => searches.ranges.insert((*low, *high), level),
            Test::Holds(needle) => {
                let (text, id) = texts.acquire(subject, needle);
                searches.text = text;
                searches.needles.insert(id, level);
            }
            Test::Regex(source) => searches.regexes.insert(source.clone(), level),
            Test::Equal(_) => {}
        }
    }

    /// All tests but the needles.
    #[inline(always)]
    fn follow(&self, row: Row, levels: &mut Vec<LevelId>) {
        let searches = self.searches.as_ref().filter(|searches| searches.levels.len() > searches.needles.len());
        if self.equal.is_empty() && searches.is_none() {
            return;
        }
        let Ok(value) = &self.subject.eval_ref(row) else { return };
        if !self.equal.is_empty() {
            levels.extend(self.equal.get(&**value));
        }
        let Some(searches) = searches else { return };
        if let Some(key) = ranges::key(value) {
            searches.ranges.find(&key, &mut |level| levels.push(level));
        }
        if let Some(text) = value.as_str() {
            searches.regexes.find(text, &mut |level| levels.push(level));
        }
    }
}

impl Searches {
    #[inline(always)]
    fn follow_needles(&self, hits: &Hits, levels: &mut Vec<LevelId>) {
        let found = hits.of(self.text);
        if self.needles.len() <= 2 * found.len() {
            levels.extend(self.needles.iter().filter(|(id, _)| hits.has(**id)).map(|(_, level)| level));
        } else {
            levels.extend(found.iter().filter_map(|id| self.needles.get(id)));
        }
    }
}

/// Sorts the items from `start` on and drops their repeats.
#[inline]
fn keep_distinct<T: Copy + Ord>(items: &mut Vec<T>, start: usize) {
    if items.len() - start < 2 {
        return;
    }
    items[start..].sort_unstable();
    let mut kept = start + 1;
    for at in start + 1..items.len() {
        if items[at] != items[kept - 1] {
            items[kept] = items[at];
            kept += 1;
        }
    }
    items.truncate(kept);
}

#[cfg(test)]
mod tests;
