//! Which of a stream's events a range of key slots needs, so that the others need not be sent.

use std::collections::BTreeSet;

use epzilla_expr::Expr;
use epzilla_model::{Name, Route};

use crate::Program;
use crate::plan::{Plan, Step};

/// For every definition of the program. An event is needed where any of its stream's routes leads.
pub fn routes(program: &Program) -> BTreeSet<(Name, Route<Name>)> {
    let plans: foldhash::HashMap<_, _> =
        program.definitions.iter().map(|it| (it.signature.version, &it.plan)).collect();
    // A stack, since a chain of views can be longer than the call stack is deep.
    let mut open: Vec<(&Plan, Route<usize>)> = program.definitions.iter().map(|it| (&it.plan, Route::Event)).collect();
    let (mut seen, mut routes) = (BTreeSet::new(), BTreeSet::new());
    while let Some((plan, route)) = open.pop() {
        if !seen.insert((plan.id, matches!(plan.step, Step::Read(_)), route.clone())) {
            continue;
        }
        let passed_through = || route.through(|&column| (column < plan.inputs[0].names().len()).then_some(column));
        let (before, can_fail) = match &plan.step {
            Step::Scan { stream, columns } => {
                routes.insert((stream.clone(), route.through(|&column| columns.get(column).cloned())));
                continue;
            }
            Step::Read(read) => {
                open.push((plans[&read.version], route));
                continue;
            }
            Step::Stateful(operator) => {
                open.extend(plan.inputs.iter().zip(operator.ports.iter().map(|port| Route::Key(port.key.to_vec()))));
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
        for route in [before].into_iter().chain(can_fail.then_some(Route::Event)) {
            open.extend(plan.inputs.iter().map(|input| (input, route.clone())));
        }
    }
    routes
}
