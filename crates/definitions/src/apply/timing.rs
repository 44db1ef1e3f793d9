//! Warns that a changed definition may lose or repeat alerts, because it goes on as if it had always been there.
//!
//! Say a deadline goes from 30 minutes to 10. An event that is 20 minutes old has given no alert, and its new deadline
//! lies before the apply. The other way round, it has alerted and will again. And a `SUPPRESS` that is built from the log
//! counts rows that were never given.

use epzilla_catalog::Derived;
use epzilla_model::{Interval, Micros, Name};
use epzilla_sql::plan::{Closing, JoinKind, Logic, Partitions, Plan, Step, reaches};
use epzilla_sql::{Definition, Diagnostic};
use foldhash::HashMap;

use super::Context;
use super::decisions::Decisions;
use crate::load;

/// `new` are the rows of those among `definitions` that the apply brings, with their births.
pub fn warnings(
    context: &Context,
    decisions: &Decisions,
    definitions: &[Definition],
    new: &[Derived],
) -> Vec<Diagnostic> {
    let is_rebuilt = |row: &&Derived| {
        let decision = decisions.get(&row.name).filter(|decision| !decision.is_named_in_drop());
        decision.and_then(|decision| decision.ended()?.derived()).is_some() && row.warm_states().next().is_some()
    };
    let rebuilt: HashMap<_, _> = new.iter().filter(is_rebuilt).map(|row| (&row.name, row)).collect();
    if rebuilt.is_empty() {
        return Vec::new();
    }
    let names = Vec::from_iter(new.iter().map(|row| &row.name).filter(|name| rebuilt.contains_key(name)).cloned());
    let earlier = load(context.catalog, &names).program.definitions;
    let earlier: HashMap<_, _> = earlier.iter().map(|it| (&it.signature.name, &it.plan)).collect();
    let mut warnings = Vec::new();
    for (definition, reach) in definitions.iter().zip(reaches(definitions, |_, _| false)) {
        let name = &definition.signature.name;
        let (Some(row), Some(old), Some(decision)) = (rebuilt.get(name), earlier.get(name), decisions.get(name)) else {
            continue;
        };
        if context.facts.past.latest_event(context.catalog, &reach.streams).is_none() {
            continue;
        }
        if let Some(message) = changed_wait(name, old, &definition.plan) {
            let help = "`epzilla query` with --since shows the rows concerned";
            warnings.push(Diagnostic::warning(decision.span(), message).help(help));
        }
        let is_built = |plan: &&Plan| row.birth.as_ref().is_some_and(|birth| !birth.kept.contains_key(&plan.id));
        if !suppressions(old).is_empty() && suppressions(&definition.plan).iter().any(is_built) {
            let message = format!(
                "the SUPPRESS of `{name}` is built anew, from the new version's rows and not from the alerts that were \
                 given, so a key's next alert may be held back or come early"
            );
            let help = "with `history = 'none'` none is held back, but all its state starts empty";
            warnings.push(Diagnostic::warning(decision.span(), message).help(help));
        }
    }
    warnings
}

/// Of the first wait that has another length now.
fn changed_wait(name: &Name, old: &Plan, new: &Plan) -> Option<String> {
    let (mut gone, mut come) = (waits(old), Vec::new());
    for wait in waits(new) {
        match gone.iter().position(|other| *other == wait) {
            Some(at) => _ = gone.remove(at),
            None => come.push(wait),
        }
    }
    let (what, before, after) =
        come.into_iter().find_map(|(what, after)| Some((what, gone.iter().find(|it| it.0 == what)?.1, after)))?;
    let [from, to] = [before, after].map(Interval::in_words);
    let outcome = if after < before {
        format!(
            "an alert that is still awaited is lost if it is now due before this apply, as for events {to} to {from} old"
        )
    } else {
        format!("events that have alerted may alert again, if they are less than {to} old")
    };
    Some(format!("{what} in `{name}` goes from {from} to {to}, so {outcome}"))
}

/// For how long each of its own operators holds a row back to see what follows.
fn waits(plan: &Plan) -> Vec<(&'static str, Micros)> {
    let mut waits = Vec::new();
    plan.visit(&mut |plan| {
        let Step::Stateful(operator) = &plan.step else { return };
        match &operator.logic {
            Logic::Join(join) if join.kind != JoinKind::Inner => {
                waits.extend(join.deadlines.iter().map(|it| ("a deadline", it.offset.max(0))).min());
            }
            Logic::Grouping(grouping) => match grouping.closing {
                Closing::Session { gap, .. } => waits.push(("the gap of a session", gap)),
                Closing::At { .. } => waits.extend(plan.window_size().map(|size| ("the length of a window", size))),
            },
            Logic::Pattern(pattern) => waits.extend(pattern.within.map(|within| ("the timeout of a pattern", within))),
            Logic::Framed(framed) if framed.partitions == Partitions::Closed => {
                waits.extend(plan.window_size().map(|size| ("the length of a window", size)));
            }
            Logic::Framed(framed) => {
                waits.extend(framed.reach(operator.ttl)[1].filter(|it| *it > 0).map(|it| ("the end of a frame", it)))
            }
            Logic::Join(_) | Logic::Sliding(_) | Logic::Suppress(_) | Logic::AsOf(_) | Logic::Fill(_) => {}
        }
    });
    waits
}

fn suppressions(plan: &Plan) -> Vec<&Plan> {
    let mut all = Vec::new();
    plan.visit(&mut |plan| {
        if matches!(&plan.step, Step::Stateful(operator) if matches!(operator.logic, Logic::Suppress(_))) {
            all.push(plan);
        }
    });
    all
}
