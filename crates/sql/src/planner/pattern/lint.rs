//! Warnings of patterns that are valid, but lose or hold back their matches.

use epzilla_model::Micros;

use super::program::Compiled;
use crate::diagnostic::Diagnostic;
use crate::plan::{Instruction, Pattern, Skip, Variables};
use crate::syntax::recognize::Recognize;

pub fn warnings(clause: &Recognize, pattern: &Pattern, compiled: &Compiled, ttl: Option<Micros>) -> Vec<Diagnostic> {
    [endless_wait(compiled), short_ttl(clause, pattern, ttl), stuck_skip(clause, pattern, compiled)]
        .into_iter()
        .flatten()
        .collect()
}

fn endless_wait(compiled: &Compiled) -> Option<Diagnostic> {
    let help = "it holds only when the input ends, or once state_ttl forgets the key; on a live stream, bound the pattern with WITHIN instead";
    Some(
        Diagnostic::warning(compiled.end?, "`$` waits for the end of the key's rows, and a stream has none").help(help),
    )
}

fn short_ttl(clause: &Recognize, pattern: &Pattern, ttl: Option<Micros>) -> Option<Diagnostic> {
    let span = clause.within.as_ref()?.span;
    (ttl? < pattern.within? && pattern.remembers_keys()).then(|| {
        Diagnostic::warning(
            span,
            "state_ttl is shorter than WITHIN, so a quiet key can be forgotten in the middle of a match",
        )
        .help("make state_ttl at least as long as WITHIN")
    })
}

fn stuck_skip(clause: &Recognize, pattern: &Pattern, compiled: &Compiled) -> Option<Diagnostic> {
    let (Skip::ToFirst(target) | Skip::ToLast(target)) = &clause.skip else { return None };
    let is_first_row = match pattern.skip {
        Skip::ToFirst(of) => opens_every_match(of, compiled),
        Skip::ToLast(of) => opens_every_match(of, compiled) && takes_only_the_first_row(of, &compiled.program),
        Skip::PastLastRow | Skip::ToNextRow => false,
    };
    is_first_row.then(|| {
        Diagnostic::warning(target.span, "this skips to the match's own first row, so every match will be a reject")
            .help("write `AFTER MATCH SKIP TO NEXT ROW`, or name a later variable")
    })
}

fn opens_every_match(of: Variables, compiled: &Compiled) -> bool {
    compiled.shortest > 0 && compiled.earliest.iter().enumerate().all(|(at, &before)| before > 0 || of >> at & 1 == 1)
}

/// Whether no instruction but the first takes a row for these variables, and none leads back to the first.
fn takes_only_the_first_row(of: Variables, program: &[Instruction]) -> bool {
    program.iter().skip(1).all(|instruction| match *instruction {
        Instruction::Row { variable, .. } => of >> variable & 1 == 0,
        Instruction::Fork(first, second) => first != 0 && second != 0,
        _ => true,
    })
}
