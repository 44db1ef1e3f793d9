//! Finds where rows change their key, and so gives each operator its stage.
//!
//! Say a trigger counts by card, and then by shop. The first count is in stage 1. Its rows lie in their card's slot and are
//! needed in their shop's, so the second count is in stage 2. A `SUPPRESS` by shop after it would be in stage 2 as well.
//!
//! The nodes of a system must agree on this, so it follows from the stored plans alone.

use std::collections::BTreeSet;

use epzilla_expr::Expr;
use epzilla_model::{Digest, Stage};
use foldhash::HashMap;

use crate::Definition;
use crate::plan::{JoinKind, Logic, Operator, Plan, RowsPerMatch, Step};
use crate::two_steps::{self, TwoSteps};

/// Of all operators of some definitions, by the identities of their plans.
#[derive(Debug, Default)]
pub struct Stages(HashMap<Digest, Staging>);

/// Where an operator stands, and where its rows come from.
#[derive(Clone, Debug)]
pub struct Staging {
    pub stage: Stage,
    /// Whether any of its rows come from an operator of an earlier stage.
    pub is_fed: bool,
    /// Whether any have passed no operator.
    pub reads_events: bool,
    pub two_steps: Option<TwoSteps>,
}

impl Staging {
    /// Whether `Stage::SUMS` can take the first step for it.
    pub fn takes_sums(&self) -> bool {
        self.reads_events && self.two_steps.is_some()
    }
}

impl Stages {
    /// Each definition comes after those that it reads.
    pub fn new(definitions: &[Definition]) -> Self {
        let mut analysis = Analysis::default();
        for definition in definitions.iter().filter(|definition| definition.keeps_state) {
            let (whereabouts, _) = analysis.follow(&definition.plan);
            analysis.outputs.insert(definition.signature.version, whereabouts);
        }
        analysis.stages
    }

    /// `None` unless the plan's top step is an operator.
    pub fn of(&self, plan: &Plan) -> Option<&Staging> {
        self.0.get(&plan.id).filter(|_| matches!(plan.step, Step::Stateful(_)))
    }

    /// Among its own operators.
    pub fn last_of(&self, definition: &Definition) -> Stage {
        let mut last = Stage::FIRST;
        definition.plan.visit(&mut |plan| last = self.of(plan).map_or(last, |it| it.stage.max(last)));
        last
    }
}

/// Where a step's rows are.
#[derive(Clone)]
struct Whereabouts {
    /// Whether some have passed no operator. Every slot can make those for itself.
    has_events: bool,
    /// Of the others: the first and the last stage that they come from.
    stages: Option<[Stage; 2]>,
    /// For each part of the key in whose slot they lie, the columns that hold it. `None` if no columns say so.
    key: Option<Vec<BTreeSet<usize>>>,
}

impl Whereabouts {
    const EVENTS: Self = Self { has_events: true, stages: None, key: None };

    fn or(self, other: Self) -> Self {
        let has_events = self.has_events || other.has_events;
        let (Some([first, last]), Some(others)) = (self.stages, other.stages) else {
            return Self { has_events, ..if self.stages.is_some() { self } else { other } };
        };
        let keys = self.key.zip(other.key).filter(|(a, b)| a.len() == b.len());
        let key = keys.map(|(a, b)| a.iter().zip(&b).map(|(a, b)| a & b).collect());
        Self { has_events, stages: Some([first.min(others[0]), last.max(others[1])]), key }
    }

    /// The first in which an operator with this key can have them.
    fn stage_for(&self, key: &[usize]) -> Stage {
        let is_kept = self.key.as_ref().is_some_and(|parts| {
            parts.len() == key.len() && parts.iter().zip(key).all(|(part, column)| part.contains(column))
        });
        self.stages.map_or(Stage::FIRST, |[_, last]| if is_kept { last } else { last.next() })
    }
}

#[derive(Default)]
struct Analysis {
    /// Of the definitions that keep state, by version.
    outputs: HashMap<Digest, Whereabouts>,
    stages: Stages,
}

impl Analysis {
    /// With the number of columns.
    fn follow(&mut self, plan: &Plan) -> (Whereabouts, usize) {
        let inputs: Vec<_> = plan.inputs.iter().map(|input| self.follow(input)).collect();
        let (first, width) = inputs.first().cloned().unwrap_or((Whereabouts::EVENTS, 0));
        let all = || inputs.iter().map(|(rows, _)| rows.clone()).fold(first.clone(), Whereabouts::or);
        match &plan.step {
            Step::Scan { columns, .. } => (first, columns.len()),
            Step::Read(read) => (self.outputs.get(&read.version).cloned().unwrap_or(first), read.columns.len()),
            Step::Select { columns, .. } => {
                let copies = |part: &BTreeSet<usize>| {
                    (0..columns.len())
                        .filter(|&at| matches!(columns[at], Expr::Column(from) if part.contains(&from)))
                        .collect()
                };
                let key = first.key.as_ref().map(|parts| parts.iter().map(copies).collect());
                (Whereabouts { key, ..first }, columns.len())
            }
            Step::Union => (all(), width),
            Step::Hop { .. } | Step::Unnest { .. } => (first, width + 2),
            Step::Lookup(lookup) => {
                let answers = lookup.summary.as_ref().map_or(1, |summary| summary.aggregates.len());
                (first, width + if lookup.kind == JoinKind::Exists { answers } else { lookup.columns.len() })
            }
            Step::Stateful(operator) => {
                let needed = inputs.iter().zip(&operator.ports).map(|((rows, _), port)| rows.stage_for(&port.key));
                let (stage, all) = (needed.fold(Stage::FIRST, Stage::max), all());
                let (is_fed, two_steps) = (all.stages.is_some_and(|[first, _]| first < stage), two_steps::of(plan));
                self.stages.0.insert(plan.id, Staging { stage, is_fed, reads_events: all.has_events, two_steps });
                let key = Some(key_after(operator, width));
                (Whereabouts { has_events: false, stages: Some([stage; 2]), key }, plan.names().len())
            }
        }
    }
}

fn key_after(operator: &Operator, left_width: usize) -> Vec<BTreeSet<usize>> {
    let key = &operator.ports[0].key;
    let columns = |part: usize| match &operator.logic {
        Logic::Grouping(_) => BTreeSet::from([part]),
        Logic::Pattern(pattern) if pattern.rows == RowsPerMatch::One => BTreeSet::from([part]),
        Logic::Join(join) if join.kind == JoinKind::Inner => {
            BTreeSet::from([key[part], left_width + operator.ports[1].key[part]])
        }
        _ => BTreeSet::from([key[part]]),
    };
    (0..key.len()).map(columns).collect()
}
