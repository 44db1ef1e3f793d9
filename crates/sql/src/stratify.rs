//! Parts definitions into disjoint sets, and finds out whether a set can be split by key slot.

use std::collections::BTreeSet;

use epzilla_expr::Expr;
use epzilla_model::Digest;
use foldhash::{HashMap, HashMapExt};
use petgraph::unionfind::UnionFind;

use crate::plan::{JoinKind, Logic, Operator, Plan, RowsPerMatch, Step};
use crate::{Definition, Set};

/// Reading the same stream, table or stateless view joins no sets: each shard can work those out for itself.
pub fn sets(definitions: &[Definition]) -> Vec<Set> {
    let mut joined = UnionFind::<usize>::new(definitions.len());
    let mut keepers = HashMap::new();
    let splits = keep_their_slots(definitions);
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
            sets.push(Set { members: Vec::new(), splits: true });
        }
        sets[place].members.push(index);
        sets[place].splits &= splits[index];
    }
    sets
}

/// For each definition, whether its own rows stay in their key slots. A set splits if that holds for all its members.
pub fn keep_their_slots(definitions: &[Definition]) -> Vec<bool> {
    let mut analysis = Analysis::default();
    definitions.iter().map(|definition| analysis.splits(definition)).collect()
}

/// Which shards of a split set have a step's rows.
#[derive(Clone)]
enum Home {
    /// All, since no operator has had the rows yet.
    Everywhere,
    /// The one with the slot of their key. For each part of the key, the columns that hold it.
    Key(Vec<BTreeSet<usize>>),
    /// One, but no columns say which.
    Unknown,
}

#[derive(Default)]
struct Analysis {
    /// Of the definitions that keep state, by version.
    homes: HashMap<Digest, Home>,
    has_crossed: bool,
}

impl Analysis {
    fn splits(&mut self, definition: &Definition) -> bool {
        self.has_crossed = false;
        if definition.keeps_state {
            let (home, _) = self.home(&definition.plan);
            self.homes.insert(definition.signature.version, home);
        }
        !self.has_crossed
    }

    /// With the number of columns.
    fn home(&mut self, plan: &Plan) -> (Home, usize) {
        let inputs: Vec<_> = plan.inputs.iter().map(|input| self.home(input)).collect();
        let (first, width) = inputs.first().cloned().unwrap_or((Home::Everywhere, 0));
        match &plan.step {
            Step::Scan { columns, .. } => (Home::Everywhere, columns.len()),
            Step::Read(read) => {
                (self.homes.get(&read.version).cloned().unwrap_or(Home::Everywhere), read.columns.len())
            }
            Step::Select { columns, .. } => {
                let Home::Key(parts) = first else { return (first, columns.len()) };
                let copies = |part: &BTreeSet<usize>| {
                    (0..columns.len())
                        .filter(|&at| matches!(columns[at], Expr::Column(from) if part.contains(&from)))
                        .collect()
                };
                (Home::Key(parts.iter().map(copies).collect()), columns.len())
            }
            Step::Union => (inputs.into_iter().map(|(home, _)| home).fold(Home::Everywhere, either), width),
            Step::Hop { .. } | Step::Unnest { .. } => (first, width + 2),
            Step::Lookup(lookup) => {
                let answers = lookup.summary.as_ref().map_or(1, |summary| summary.aggregates.len());
                (first, width + if lookup.kind == JoinKind::Exists { answers } else { lookup.columns.len() })
            }
            Step::Stateful(operator) => {
                self.has_crossed |= !inputs.iter().zip(&operator.ports).all(|((home, _), port)| match home {
                    Home::Everywhere => true,
                    Home::Key(parts) => {
                        parts.len() == port.key.len()
                            && parts.iter().zip(&port.key).all(|(part, column)| part.contains(column))
                    }
                    Home::Unknown => false,
                });
                (after(operator, width), plan.names().len())
            }
        }
    }
}

fn either(a: Home, b: Home) -> Home {
    match (a, b) {
        (Home::Everywhere, other) | (other, Home::Everywhere) => other,
        (Home::Key(a), Home::Key(b)) if a.len() == b.len() => Home::Key(a.iter().zip(&b).map(|(a, b)| a & b).collect()),
        _ => Home::Unknown,
    }
}

fn after(operator: &Operator, left_width: usize) -> Home {
    let key = &operator.ports[0].key;
    let columns = |part: usize| match &operator.logic {
        Logic::Grouping(_) => BTreeSet::from([part]),
        Logic::Pattern(pattern) if pattern.rows == RowsPerMatch::One => BTreeSet::from([part]),
        Logic::Join(join) if join.kind == JoinKind::Inner => {
            BTreeSet::from([key[part], left_width + operator.ports[1].key[part]])
        }
        _ => BTreeSet::from([key[part]]),
    };
    Home::Key((0..key.len()).map(columns).collect())
}
