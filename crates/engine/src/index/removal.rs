//! Takes conditions out of the index, and frees whatever served only them.
//!
//! Many conditions can stand in one list, so each list is swept once however many of them go.

use std::hash::Hash;

use super::paths::{Access, Atom, Test};
use super::texts::{NeedleId, TextId};
use super::{Branch, Index, LevelId, ROOT};
use crate::HashSet;

struct Removal<T> {
    targets: HashSet<T>,
    swept: HashSet<LevelId>,
    freed: HashSet<LevelId>,
    /// The branches whose searches still lead to freed levels, by level and subject.
    stale: HashSet<(LevelId, u64)>,
    /// Once for each use that has ended.
    needles: Vec<(TextId, NeedleId)>,
}

impl<T: Copy + Eq + Hash> Index<T> {
    /// Undoes the `insert` of each.
    pub fn remove(&mut self, conditions: &[(Access, T)]) {
        let (swept, freed, stale, needles) = Default::default();
        let targets = conditions.iter().map(|(_, target)| *target).collect();
        let mut removal = Removal { targets, swept, freed, stale, needles };
        for clue in conditions.iter().filter_map(|(_, target)| self.clues.remove(target)) {
            clue.map(&mut |needle| removal.needles.push(*needle));
        }
        for hazard in conditions.iter().flat_map(|(access, _)| &access.hazards).copied().collect::<HashSet<_>>() {
            let Some(targets) = self.hazards.get_mut(hazard) else { continue };
            targets.retain(|target| !removal.targets.contains(target));
            if targets.is_empty() {
                self.hazards.remove(hazard);
            }
        }
        for path in conditions.iter().flat_map(|(access, _)| &access.paths) {
            self.prune(ROOT, path, &mut removal);
        }
        self.texts.release(&removal.needles);
        for (id, subject_hash) in removal.stale {
            let branches = self.levels.get_mut(id as usize).into_iter().flat_map(|level| &mut level.branches);
            let stale = branches.filter(|branch| branch.subject_hash == subject_hash);
            for searches in stale.filter_map(|branch| branch.searches.as_mut()) {
                searches.ranges.remove(&removal.freed);
                searches.regexes.remove(&removal.freed);
            }
        }
    }

    /// Returns whether the level is now empty.
    fn prune(&mut self, id: LevelId, path: &[Atom], removal: &mut Removal<T>) -> bool {
        let place = id as usize;
        if let Some((atom, rest)) = path.split_first() {
            let (subject_hash, branches) = (atom.subject_hash(), &self.levels[place].branches);
            if let Some(at) = branches
                .iter()
                .position(|branch| branch.subject_hash == subject_hash && branch.subject == *atom.subject)
                && let Some(below) = branches[at].level(&atom.test)
                && self.prune(below, rest, removal)
            {
                self.levels.remove(below as usize);
                if atom.test.is_in_tiers() {
                    removal.freed.insert(below);
                    removal.stale.insert((id, subject_hash));
                }
                let needle =
                    if let Test::Holds(needle) = &atom.test { self.texts.id(atom.subject, needle) } else { None };
                removal.needles.extend(needle);
                if self.levels[place].branches[at].unlink(&atom.test, needle.map(|(_, id)| id)) {
                    self.levels[place].branches.swap_remove(at);
                }
            }
        } else if removal.swept.insert(id) {
            self.levels[place].found.retain(|target| !removal.targets.contains(target));
        }
        self.levels[place].found.is_empty() && self.levels[place].branches.is_empty()
    }
}

impl Branch {
    /// Returns whether the branch now leads nowhere.
    fn unlink(&mut self, test: &Test, needle: Option<NeedleId>) -> bool {
        if let Test::Equal(value) = test {
            self.equal.remove(value);
        } else if let Some(searches) = &mut self.searches {
            searches.levels.remove(test);
            needle.map(|id| searches.needles.remove(&id));
            self.searches.take_if(|searches| searches.levels.is_empty());
        }
        self.equal.is_empty() && self.searches.is_none()
    }
}
