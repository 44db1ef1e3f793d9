//! Warns, once for each stream, that a new deadline cannot pass while that stream is silent.

use epzilla_model::SchemaKind;
use epzilla_sql::Diagnostic;
use epzilla_sql::live::Linked;
use epzilla_sql::plan::{JoinKind, Logic, Partitions, Step};
use foldhash::HashSet;

use super::decisions::Decisions;

pub fn warnings(linked: &Linked, decisions: &Decisions) -> Vec<Diagnostic> {
    let stands_still =
        |kind: &SchemaKind| matches!(kind, SchemaKind::Stream { idle_timeout: Some(SchemaKind::NEVER), .. });
    let mut unreported: HashSet<_> =
        linked.schemas.iter().filter(|schema| stands_still(&schema.kind)).map(|schema| &schema.name).collect();
    let mut warnings = Vec::new();
    for definition in &linked.definitions {
        let Some(decision) = decisions.get(&definition.signature.name).filter(|decision| decision.is_new()) else {
            continue;
        };
        definition.plan.visit(&mut |plan| {
            let Step::Stateful(operator) = &plan.step else { return };
            let Some(deadline) = deadline(&operator.logic) else { return };
            for stream in operator.frontier.streams.iter().filter(|stream| unreported.remove(stream)) {
                let message = format!(
                    "{deadline} in `{}` waits for the next event of `{stream}`, whose idle_timeout is 'never'",
                    decision.name
                );
                let help = format!("if `{stream}` can fall silent, leave that option out");
                warnings.push(Diagnostic::warning(decision.span(), message).help(help));
            }
        });
    }
    warnings
}

/// What the operator emits because time has passed, and not because a row has come.
fn deadline(logic: &Logic) -> Option<&'static str> {
    match logic {
        Logic::Join(join) if join.kind != JoinKind::Inner => Some("a deadline"),
        Logic::Grouping(_) | Logic::Fill(_) => Some("the end of a window"),
        Logic::Framed(framed) if framed.partitions == Partitions::Closed => Some("the end of a window"),
        Logic::Pattern(pattern) if pattern.within.is_some() => Some("the timeout of a pattern"),
        _ => None,
    }
}
