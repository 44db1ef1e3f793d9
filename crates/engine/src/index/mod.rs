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
//! c: contains(note, 'gift')                  └─ note (Aho-Corasick) ── 'gift': c
//! ```
//!
//! A row with the shop `x` and the amount 200 costs three searches and finds `a`, whatever else is filed.
//!
//! The index may name too many conditions, and never too few. The caller evaluates each one that it names, unless its
//! `Access` is exact, which means that the tests are the whole condition. A condition that would fail on the row must be named
//! too, or the index would hide its reject: in `10 / n > 1 AND shop = 'x'` the division fails for every shop. So an
//! expression that can fail ahead of an indexed test is evaluated once for each row, and names its conditions if it
//! does.

mod needles;
pub mod paths;
pub mod ranges;
mod removal;
mod tiers;

use epzilla_expr::{Expr, Row};
use epzilla_model::Value;
use needles::{Needles, Regexes};
use paths::{Access, Atom, Test};
use ranges::Ranges;
use slab::Slab;
use smallvec::SmallVec;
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
    needles: Tiers<Needles>,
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
        Self { levels, hazards: HashMap::default(), unsettled: Vec::new() }
    }
}

impl<T: Copy + Ord> Index<T> {
    /// Call `settle` before the next `find`.
    pub fn insert(&mut self, access: &Access, target: T) {
        for &hazard in &access.hazards {
            self.hazards.entry(hazard.clone()).or_default().push(target);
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
        branches[at].link(&atom.test, vacant);
        if !matches!(atom.test, Test::Equal(_)) {
            self.unsettled.push(from);
        }
        self.levels.insert(Level::default()) as LevelId
    }

    /// Builds new tests into the search structures: once for any number of insertions.
    pub fn settle(&mut self) {
        self.unsettled.sort_unstable();
        self.unsettled.dedup();
        for id in std::mem::take(&mut self.unsettled) {
            let branches = self.levels.get_mut(id as usize).into_iter().flat_map(|level| &mut level.branches);
            for searches in branches.filter_map(|branch| branch.searches.as_mut()) {
                searches.ranges.settle();
                searches.needles.settle();
                searches.regexes.settle();
            }
        }
    }

    /// Appends, once each, the targets whose condition may hold or fail on the row. `levels` is scratch space.
    #[inline]
    pub fn find(&self, row: &[Value], found: &mut Vec<T>, levels: &mut Vec<LevelId>) {
        let (row, start) = (Row::one(row), found.len());
        let mut next = Some(ROOT);
        while let Some(id) = next {
            let level = &self.levels[id as usize];
            found.extend(level.found.iter().copied());
            for branch in &level.branches {
                if let Ok(value) = branch.subject.eval_ref(row) {
                    branch.follow(&value, levels);
                }
            }
            next = levels.pop();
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

    fn link(&mut self, test: &Test, level: LevelId) {
        if let Test::Equal(value) = test {
            self.equal.insert(value.clone(), level);
            return;
        }
        let searches = self.searches.get_or_insert_default();
        searches.levels.insert(test.clone(), level);
        match test {
            Test::Between(low, high) => searches.ranges.insert((*low, *high), level),
            Test::Holds(anchor, needle) => searches.needles.insert((*anchor, needle.clone()), level),
            Test::Regex(source) => searches.regexes.insert(source.clone(), level),
            Test::Equal(_) => {}
        }
    }

    #[inline]
    fn follow(&self, value: &Value, levels: &mut Vec<LevelId>) {
        if !self.equal.is_empty() {
            levels.extend(self.equal.get(value));
        }
        let Some(searches) = &self.searches else { return };
        if let Some(key) = ranges::key(value) {
            searches.ranges.find(&key, levels);
        }
        if let Some(text) = value.as_str() {
            let start = levels.len();
            searches.needles.find(text, levels);
            searches.regexes.find(text, levels);
            keep_distinct(levels, start);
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
