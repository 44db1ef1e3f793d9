//! A `state_ttl` that does nothing, and a label that was meant to be one.

use crate::declare;
use crate::diagnostic::{Diagnostic, did_you_mean};
use crate::plan::{Plan, Step};
use crate::syntax::ast::Setting;

const STATE_TTL: &str = "state_ttl";

pub fn check_options<'a>(options: &'a [Setting], plan: &'a Plan) -> impl Iterator<Item = Diagnostic> + 'a {
    options.iter().filter_map(|Setting { name, value }| {
        if name.name.is(STATE_TTL) {
            let message = "this state_ttl has no effect, because nothing in the query keeps a key for ever";
            let help = "remove it; a view that this query reads needs a state_ttl of its own";
            return (!uses_ttl(plan)).then(|| Diagnostic::warning(name.span, message).help(help));
        }
        let is_near = name.name.is("ttl") || did_you_mean(name.name.as_str(), [STATE_TTL]).is_some();
        (is_near && declare::duration_option(value).is_ok()).then(|| {
            Diagnostic::warning(name.span, format!("`{name}` is only a label, and makes nothing forget a key"))
                .help("did you mean `state_ttl`?")
        })
    })
}

fn uses_ttl(plan: &Plan) -> bool {
    matches!(&plan.step, Step::Stateful(operator) if operator.ttl.is_some()) || plan.inputs.iter().any(uses_ttl)
}
