//! Warns, once for each stream, that a new deadline cannot pass while that stream is silent.

use epzilla_model::SchemaKind;
use epzilla_sql::plan::{JoinKind, Logic, Step};
use epzilla_sql::{Diagnostic, Program};
use foldhash::HashSet;

use super::fates::Fates;

pub fn warnings(program: &Program, fates: &Fates) -> Vec<Diagnostic> {
    let stands_still = |kind: &SchemaKind| matches!(kind, SchemaKind::Stream { idle_timeout: None, .. });
    let mut unreported: HashSet<_> =
        program.schemas.iter().filter(|schema| stands_still(&schema.kind)).map(|schema| &schema.name).collect();
    let mut warnings = Vec::new();
    for definition in &program.definitions {
        let Some(fate) = fates.get(&definition.signature.name).filter(|fate| fate.is_new()) else { continue };
        definition.plan.visit(&mut |plan| {
            let Step::Stateful(operator) = &plan.step else { return };
            let Some(deadline) = deadline(&operator.logic) else { return };
            for stream in operator.frontier.streams.iter().filter(|stream| unreported.remove(stream)) {
                let message = format!(
                    "{deadline} in `{}` waits for the next event of `{stream}`, which has no idle_timeout",
                    fate.name
                );
                let help = format!("if `{stream}` can fall silent, declare it `WITH (idle_timeout = '30s')`");
                warnings.push(Diagnostic::warning(fate.span(), message).help(help));
            }
        });
    }
    warnings
}

/// What the operator emits because time has passed, and not because a row has come.
fn deadline(logic: &Logic) -> Option<&'static str> {
    match logic {
        Logic::Join(join) if join.kind != JoinKind::Inner => Some("a deadline"),
        Logic::Grouping(_) => Some("the end of a window"),
        Logic::Pattern(pattern) if pattern.within.is_some() => Some("the timeout of a pattern"),
        _ => None,
    }
}
