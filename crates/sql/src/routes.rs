//! Which of a stream's events a range of key slots needs, so that the others need not be sent.

use std::collections::BTreeSet;

use epzilla_expr::Expr;
use epzilla_model::{Name, Route, Stage};
use serde::{Deserialize, Serialize};

use crate::Program;
use crate::plan::{Plan, Step};

/// The stage in which a route ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    pub stage: Stage,
    /// As in `Staging`.
    pub takes_sums: bool,
}

/// What an event gives without any state.
const STATELESS: (Route<usize>, Destination) = (Route::Event, Destination { stage: Stage::FIRST, takes_sums: false });

/// For every definition of the program. An event is needed where any of its stream's routes leads.
pub fn routes(program: &Program) -> BTreeSet<(Name, Route<Name>, Destination)> {
    let plans: foldhash::HashMap<_, _> =
        program.definitions.iter().map(|it| (it.signature.version, &it.plan)).collect();
    // A stack, since a chain of views can be longer than the call stack is deep.
    let mut open: Vec<(&Plan, _)> = program.definitions.iter().map(|it| (&it.plan, STATELESS)).collect();
    let (mut seen, mut routes) = (BTreeSet::new(), BTreeSet::new());
    while let Some((plan, (route, to))) = open.pop() {
        if !seen.insert((plan.id, matches!(plan.step, Step::Read(_)), route.clone(), to)) {
            continue;
        }
        let passed_through = || route.through(|&column| (column < plan.inputs[0].names().len()).then_some(column));
        let (before, can_fail) = match &plan.step {
            Step::Scan { stream, columns } => {
                routes.insert((stream.clone(), route.through(|&column| columns.get(column).cloned()), to));
                continue;
            }
            Step::Read(read) => {
                open.push((plans[&read.version], (route, to)));
                continue;
            }
            Step::Stateful(operator) => {
                let staging = program.stages.of(plan).expect("each operator has a stage");
                let to = Destination { stage: staging.stage, takes_sums: staging.takes_sums() };
                let routes = operator.ports.iter().map(|port| (Route::Key(port.key.to_vec()), to));
                open.extend(plan.inputs.iter().zip(routes));
                continue;
            }
            Step::Select { filter, columns } => {
                let copied = |&column: &usize| if let Expr::Column(from) = columns[column] { Some(from) } else { None };
                (route.through(copied), filter.can_fail() || columns.iter().any(Expr::can_fail))
            }
            Step::Union => (route.clone(), false),
            Step::Hop { .. } | Step::Unnest { .. } => (passed_through(), false),
            Step::Lookup(lookup) => (passed_through(), lookup.can_fail()),
        };
        // A failure before any operator is reported by the event's own slot.
        for route in [(before, to)].into_iter().chain(can_fail.then_some(STATELESS)) {
            open.extend(plan.inputs.iter().map(|input| (input, route.clone())));
        }
    }
    routes
}
