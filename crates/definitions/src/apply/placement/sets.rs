//! Finds the sets that new definitions form, among themselves and with live ones.
//!
//! Two definitions are in one set if one reads the other and that keeps state or is a trigger, or if they share an
//! operator.

use std::collections::BTreeMap;

use epzilla_catalog::Derived;
use epzilla_model::{Digest, Name};
use foldhash::HashMap;
use petgraph::unionfind::UnionFind;

use crate::apply::Context;
use crate::apply::decisions::Decisions;
use crate::shard_groups::binds;

#[derive(Default)]
pub struct Set<'a> {
    /// Indexes into the new rows.
    pub new: Vec<usize>,
    /// If any of them must move, these are all its live members. Otherwise they may be only some.
    pub live: Vec<&'a Derived>,
}

pub fn find<'a>(context: &Context<'a>, decisions: &Decisions, new: &[Derived]) -> Vec<Set<'a>> {
    let places = new.iter().enumerate().map(|(place, row)| (row.name.clone(), place)).collect();
    let mut graph = Graph { context, decisions, new, live: Vec::new(), places, joined: UnionFind::new(new.len()) };
    let mut keepers = HashMap::default();
    for (place, row) in new.iter().enumerate() {
        graph.join_reads(place, row);
        for state in row.states() {
            graph.joined.union(place, *keepers.entry(state).or_insert(place));
        }
    }
    let sets = graph.sets();
    if sets.iter().all(|set| set.live.iter().all(|row| row.shard == set.live[0].shard)) {
        return sets;
    }
    graph.complete_live_sets();
    graph.sets()
}

struct Graph<'a, 'b> {
    context: &'b Context<'a>,
    decisions: &'b Decisions<'b>,
    new: &'b [Derived],
    /// Their places follow those of the new ones.
    live: Vec<&'a Derived>,
    places: HashMap<Name, usize>,
    joined: UnionFind<usize>,
}

impl<'a> Graph<'a, '_> {
    fn join_reads(&mut self, place: usize, row: &Derived) {
        for name in &row.reads {
            match self.places.get(name).and_then(|&read| Some((read, self.new.get(read)?))) {
                Some((read, new)) => _ = binds(new) && self.joined.union(place, read),
                None => self.join_live(place, self.context.catalog.get(name).filter(|live| binds(live))),
            }
        }
    }

    fn join_live(&mut self, place: usize, rows: impl IntoIterator<Item = &'a Derived>) {
        for row in rows.into_iter().filter(|row| !self.decisions.ends(&row.name)) {
            let other = *self.places.entry(row.name.clone()).or_insert_with(|| {
                self.live.push(row);
                self.joined.new_set()
            });
            self.joined.union(place, other);
        }
    }

    fn complete_live_sets(&mut self) {
        let mut sharers = HashMap::<Digest, Vec<&Derived>>::default();
        for row in self.context.catalog.all::<Derived>() {
            row.states().for_each(|state| sharers.entry(state).or_default().push(row));
        }
        let mut next = 0;
        while let Some(&row) = self.live.get(next) {
            let place = self.new.len() + next;
            self.join_reads(place, row);
            if binds(row) {
                self.join_live(place, self.context.readers.of(&row.name));
            }
            for state in row.states() {
                self.join_live(place, sharers.remove(&state).unwrap_or_default());
            }
            next += 1;
        }
    }

    fn sets(&mut self) -> Vec<Set<'a>> {
        let mut sets = BTreeMap::<usize, Set>::new();
        for place in 0..self.new.len() + self.live.len() {
            let set = sets.entry(self.joined.find_mut(place)).or_default();
            match place.checked_sub(self.new.len()) {
                None => set.new.push(place),
                Some(live) => set.live.push(self.live[live]),
            }
        }
        sets.into_values().collect()
    }
}
