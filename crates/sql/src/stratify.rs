//! Parts definitions into disjoint sets.

use epzilla_model::Stage;
use foldhash::{HashMap, HashMapExt};
use petgraph::unionfind::UnionFind;

use crate::plan::Step;
use crate::{Definition, Set, Stages};

/// Reading the same stream, table or stateless view joins no sets: each shard can work those out for itself.
pub fn sets(definitions: &[Definition], stages: &Stages) -> Vec<Set> {
    let mut joined = UnionFind::<usize>::new(definitions.len());
    let mut keepers = HashMap::new();
    for (index, definition) in definitions.iter().enumerate() {
        for &read in
            definition.reads.iter().filter(|&&read| definitions[read].keeps_state || definitions[read].is_trigger)
        {
            joined.union(index, read);
        }
        definition.plan.visit(&mut |plan| {
            if matches!(plan.step, Step::Stateful(_)) {
                joined.union(index, *keepers.entry(plan.id).or_insert(index));
            }
        });
    }
    let (mut sets, mut places) = (Vec::<Set>::new(), vec![None; definitions.len()]);
    for (index, component) in joined.into_labeling().into_iter().enumerate() {
        let place = *places[component].get_or_insert(sets.len());
        if place == sets.len() {
            sets.push(Set { members: Vec::new(), last_stage: Stage::FIRST });
        }
        sets[place].members.push(index);
        sets[place].last_stage = sets[place].last_stage.max(stages.last_of(&definitions[index]));
    }
    sets
}
