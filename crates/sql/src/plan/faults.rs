//! A planner that differs on purpose, for the tests of upgrades.

use std::sync::LazyLock;

use epzilla_expr::Expr;

use super::{Plan, Step};

static IS_ON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("EPZILLA_FAULT_PLANNER").is_some());

/// Puts a selection that changes nothing before each operator, which gives every operator another identity.
pub fn detour(step: &Step, inputs: Vec<Plan>) -> Vec<Plan> {
    if !matches!(step, Step::Stateful(_)) || !*IS_ON {
        return inputs;
    }
    let select_all = |input: Plan| {
        let columns = (0..input.names().len()).map(Expr::Column).collect();
        Plan::new(Step::Select { filter: Expr::TRUE, columns }, vec![input])
    };
    inputs.into_iter().map(select_all).collect()
}
