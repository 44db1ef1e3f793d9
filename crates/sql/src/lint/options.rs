//! A `state_ttl` that does nothing, and a label that was meant to be an option.

use crate::declare;
use crate::diagnostic::{Diagnostic, did_you_mean};
use crate::options::one_slip_from;
use crate::plan::{Logic, Plan, Step};
use crate::syntax::ast::Setting;

const STATE_TTL: &str = "state_ttl";
const SWITCHES: [&str; 7] = ["active", "disable", "disabled", "mute", "muted", "pause", "paused"];

pub fn check_options<'a>(options: &'a [Setting], plan: &'a Plan) -> impl Iterator<Item = Diagnostic> + 'a {
    options.iter().filter_map(|Setting { name, value }| {
        if name.name.is(STATE_TTL) {
            let message = "this state_ttl has no effect, because nothing in the query keeps a key for ever";
            let help = "remove it; a view that this query reads needs a state_ttl of its own";
            return (!uses_ttl(plan)).then(|| Diagnostic::warning(name.span, message).help(help));
        } else if SWITCHES.iter().any(|it| name.name.is(it)) {
            let message = format!("`{name}` is only a label, and pauses nothing");
            return Some(Diagnostic::warning(name.span, message).help("to pause a trigger, write `enabled = 'false'`"));
        }
        let is_near = name.name.is("ttl") || did_you_mean(name.name.as_str(), [STATE_TTL]).is_some();
        let is_refused = one_slip_from(&name.name).is_some();
        (is_near && !is_refused && declare::duration_option(value).is_ok()).then(|| {
            Diagnostic::warning(name.span, format!("`{name}` is only a label, and makes nothing forget a key"))
                .help("did you mean `state_ttl`?")
        })
    })
}

fn uses_ttl(plan: &Plan) -> bool {
    let of_join = |logic: &Logic| if let Logic::Join(join) = logic { join.loose?.ttl } else { None };
    matches!(&plan.step, Step::Stateful(operator) if operator.ttl.or(of_join(&operator.logic)).is_some())
        || plan.inputs.iter().any(uses_ttl)
}
