//! Which of a stream's events a range of key slots needs, so that the others need not be sent.

use std::collections::BTreeSet;

use epzilla_expr::Expr;
use epzilla_model::{Name, Route, Stage};
use serde::{Deserialize, Serialize};

use crate::plan::{Plan, Step};
use crate::{Program, Stages};

/// The stage in which a route ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    pub stage: Stage,
    /// As in `Staging`.
    pub takes_sums: bool,
}

/// Where a step's rows are needed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Heading(Route<usize>, Destination);

impl Heading {
    /// That of a definition's own rows, and of whatever else an event gives without any state.
    pub const STATELESS: Self = Self(Route::Event, Destination { stage: Stage::FIRST, takes_sums: false });

    /// That of one of the plan's inputs, if this is the plan's.
    #[must_use]
    pub fn of_input(&self, plan: &Plan, port: usize, stages: &Stages) -> Self {
        let route = match &plan.step {
            Step::Stateful(operator) => {
                let staging = stages.of(plan).expect("each operator has a stage");
                let to = Destination { stage: staging.stage, takes_sums: staging.takes_sums() };
                return Self(Route::Key(operator.ports[port].key.clone()), to);
            }
            Step::Select { columns, .. } => {
                self.0.through(|&column| if let Expr::Column(from) = columns[column] { Some(from) } else { None })
            }
            Step::Hop { .. } | Step::Unnest { .. } | Step::Lookup(_) => {
                self.0.through(|&column| (column < plan.inputs[0].names().len()).then_some(column))
            }
            Step::Union | Step::Scan { .. } | Step::Read(_) => self.0.clone(),
        };
        Self(route, self.1)
    }

    /// If a step fails on such a row of an event, the slot of this key in this stage reports it, since that has to try the step
    /// anyway. Without one, the event's own slot must try it too.
    pub fn reporter(&self) -> Option<(Stage, &[usize])> {
        if let Self(Route::Key(key), Destination { stage, takes_sums: false }) = self {
            Some((*stage, key))
        } else {
            None
        }
    }
}

/// For every definition of the program. An event is needed where any of its stream's routes leads.
pub fn routes(program: &Program) -> BTreeSet<(Name, Route<Name>, Destination)> {
    let plans: foldhash::HashMap<_, _> =
        program.definitions.iter().map(|it| (it.signature.version, &it.plan)).collect();
    // A stack, since a chain of views can be longer than the call stack is deep.
    let mut open: Vec<(&Plan, _)> = program.definitions.iter().map(|it| (&it.plan, Heading::STATELESS)).collect();
    let (mut seen, mut routes) = (BTreeSet::new(), BTreeSet::new());
    while let Some((plan, heading)) = open.pop() {
        if !seen.insert((plan.id, matches!(plan.step, Step::Read(_)), heading.clone())) {
            continue;
        }
        match &plan.step {
            Step::Scan { stream, columns } => {
                routes.insert((stream.clone(), heading.0.through(|&column| columns.get(column).cloned()), heading.1));
            }
            Step::Read(read) => open.push((plans[&read.version], heading)),
            step => {
                for (port, input) in plan.inputs.iter().enumerate() {
                    let before = heading.of_input(plan, port, &program.stages);
                    open.extend(
                        (step.can_fail() && before.reporter().is_none()).then_some((input, Heading::STATELESS)),
                    );
                    open.push((input, before));
                }
            }
        }
    }
    routes
}
