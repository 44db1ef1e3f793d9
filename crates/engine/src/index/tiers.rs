//! Makes a search structure that can only be built whole take insertions and removals.
//!
//! Keys live in tiers, each at least twice the size of the next, so a key is rebuilt a logarithmic number of times.
//! A removed key is struck out, and its tier is rebuilt once half of it is.

use super::LevelId;
use crate::HashSet;

pub trait Search {
    type Key;
    type Probe: ?Sized;

    /// May reorder the items.
    fn build(items: &mut [(Self::Key, Option<LevelId>)]) -> Self;

    /// Reports the index of each item that the probe meets, at least once.
    fn find(&self, probe: &Self::Probe, found: &mut impl FnMut(usize));
}

pub struct Tiers<S: Search> {
    tiers: Vec<Tier<S>>,
    fresh: Vec<(S::Key, Option<LevelId>)>,
}

struct Tier<S: Search> {
    search: S,
    items: Vec<(S::Key, Option<LevelId>)>,
    struck: usize,
}

impl<S: Search> Default for Tiers<S> {
    fn default() -> Self {
        Self { tiers: Vec::new(), fresh: Vec::new() }
    }
}

impl<S: Search> Tier<S> {
    fn new(mut items: Vec<(S::Key, Option<LevelId>)>) -> Self {
        items.retain(|(_, level)| level.is_some());
        items.shrink_to_fit();
        Self { search: S::build(&mut items), items, struck: 0 }
    }
}

impl<S: Search> Tiers<S> {
    pub fn insert(&mut self, key: S::Key, level: LevelId) {
        self.fresh.push((key, Some(level)));
    }

    pub fn settle(&mut self) {
        if self.fresh.is_empty() {
            return;
        }
        let mut items = std::mem::take(&mut self.fresh);
        while let Some(tier) = self.tiers.pop_if(|tier| tier.items.len() < 2 * items.len()) {
            items.extend(tier.items);
        }
        self.tiers.reserve_exact(1);
        self.tiers.push(Tier::new(items));
    }

    /// Strikes out the keys that lead to `levels`, in one pass.
    pub fn remove(&mut self, levels: &HashSet<LevelId>) {
        let strike = |items: &mut [(S::Key, Option<LevelId>)]| {
            items.iter_mut().filter_map(|(_, level)| level.take_if(|level| levels.contains(level))).count()
        };
        strike(&mut self.fresh);
        self.tiers.retain_mut(|tier| {
            tier.struck += strike(&mut tier.items);
            let is_left = tier.struck < tier.items.len();
            if is_left && 2 * tier.struck > tier.items.len() {
                *tier = Tier::new(std::mem::take(&mut tier.items));
            }
            is_left
        });
    }

    #[inline]
    pub fn find(&self, probe: &S::Probe, found: &mut impl FnMut(LevelId)) {
        for tier in &self.tiers {
            tier.search.find(probe, &mut |item| tier.items[item].1.into_iter().for_each(&mut *found));
        }
    }
}
