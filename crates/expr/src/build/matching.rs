//! `LIKE`, `~` and their relatives. A constant pattern is compiled once, into its simplest form.

use epzilla_model::{Text, Type, Value};

use super::coerce::expect;
use super::compare::compare;
use super::overload::{apply, choose, resolve};
use super::{Built, TypeError, Typed};
use crate::like::LikePart::{self, Any};
use crate::show::quote;
use crate::{Comparison, Expr, LikePattern, RegexPattern, TextPattern};

pub fn like(operand: Typed, pattern: Typed, escape: Option<Typed>, ignore_case: bool) -> Built {
    let (operand, pattern) = (text(operand, "the left side of LIKE")?, text(pattern, "a pattern")?);
    let escape = text(escape.unwrap_or(Typed::literal(Value::text("\\"))), "ESCAPE")?;
    let (Some(source), Some(escape)) = (pattern.as_text(), escape.as_text()) else {
        return resolve(if ignore_case { "ilike_escape" } else { "like_escape" }, vec![operand, pattern, escape]);
    };
    let pattern = LikePattern::new(source, escape, ignore_case)?;
    let operand = if ignore_case { resolve("lower", vec![operand])? } else { operand };
    let simplest = match pattern.pieces() {
        [] => return compare(Comparison::Equal, operand, Typed::literal(Value::text(""))),
        [LikePart::Text(whole)] => return compare(Comparison::Equal, operand, Typed::literal(Value::text(whole))),
        [LikePart::Text(part), Any] => TextPattern::Prefix(part.into()),
        [Any, LikePart::Text(part)] => TextPattern::Suffix(part.into()),
        [Any, LikePart::Text(part), Any] => TextPattern::Contains(part.into()),
        _ => TextPattern::Like(pattern),
    };
    Ok(matches(operand, simplest))
}

/// For a `LIKE` without `ESCAPE`, and its pattern or array of patterns. A backslash before an ordinary character would
/// vanish, so that a Windows path never matched.
pub fn check_backslashes(patterns: &Value) -> Result<(), TypeError> {
    patterns.as_array().unwrap_or_default().iter().try_for_each(check_backslashes)?;
    let Some(pattern) = patterns.as_str() else { return Ok(()) };
    let mut chars = pattern.chars();
    while chars.any(|c| c == '\\') {
        if !matches!(chars.next(), Some('%' | '_' | '\\')) {
            let (doubled, plain) = (quote(&pattern.replace('\\', r"\\")), quote(pattern));
            return Err(TypeError::new("in a LIKE pattern, a backslash can only stand before `%`, `_` or a backslash")
                .help(format!("to match backslashes write {doubled}, or {plain} ESCAPE ''")));
        }
    }
    Ok(())
}

/// `~`, or `~*`.
pub fn regex_match(operand: Typed, pattern: Typed, ignore_case: bool) -> Built {
    let (operand, pattern) = (text(operand, "the left side of `~`")?, text(pattern, "a pattern")?);
    match pattern.as_text() {
        Some(source) => Ok(matches(operand, TextPattern::Regex(compile_regex(source, ignore_case)?))),
        None => resolve(if ignore_case { "~*" } else { "~" }, vec![operand, pattern]),
    }
}

/// `contains`, `starts_with` or `ends_with`.
pub(super) fn search(name: &str, arguments: Vec<Typed>, pattern: fn(Text) -> TextPattern) -> Built {
    let (builtin, mut arguments) = choose(name, arguments)?;
    Ok(match arguments[1].as_text().map(Text::new) {
        Some(part) => matches(arguments.swap_remove(0), pattern(part)),
        None => apply(builtin, arguments),
    })
}

pub(super) fn text(operand: Typed, role: &str) -> Built {
    expect(operand, Type::Varchar, role).map_err(|error| error.help("convert it with `CAST(x AS VARCHAR)`"))
}

fn matches(operand: Typed, pattern: TextPattern) -> Typed {
    Typed::boolean(Expr::Matches(Box::new(operand.expr), Box::new(pattern)))
}

pub(super) fn compile_regex(source: &str, ignore_case: bool) -> Result<RegexPattern, TypeError> {
    let help = "check its brackets and counts, and escape each sign that stands for itself";
    RegexPattern::new(source, ignore_case).map_err(|fault| TypeError::from(fault).help(help))
}
