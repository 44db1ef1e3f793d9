//! The `regexp_` functions. Their flags become part of the pattern, and a constant pattern is compiled once.

use epzilla_model::{Type, Value};

use super::coerce::expect;
use super::logic::case;
use super::matching::{compile_regex, regex_match, text};
use super::overload::resolve;
use super::{Built, TypeError, Typed};
use crate::function::Kind;
use crate::function::rewrite::Rewrite;

pub(super) fn like(operand: Typed, pattern: Typed, flags: Option<Typed>) -> Built {
    let operand = text(operand, "the first argument of `regexp_like`")?;
    regex_match(operand, flagged(pattern, letters(flags.as_ref())?)?, false)
}

/// `rest` holds the group, the flags, both or neither.
pub(super) fn extract(operand: Typed, pattern: Typed, mut rest: Vec<Typed>) -> Built {
    let has_two = rest.len() == 2;
    let flags = rest.pop_if(|last| has_two || last.ty == Type::Varchar);
    let group = expect(rest.pop().unwrap_or(Typed::literal(Value::BigInt(0))), Type::BigInt, "a group's number")?;
    rewrite(Rewrite::Extract, operand, flagged(pattern, letters(flags.as_ref())?)?, group)
}

/// As in PostgreSQL: the first group if there is one, else the match, and NULL if nothing matches.
pub(super) fn substring(operand: Typed, pattern: Typed) -> Built {
    let Some(source) = pattern.as_text() else {
        let help = "for a position write `x::BIGINT`, and for a pattern that changes use `regexp_extract`";
        return Err(TypeError::new("the pattern of `substring` must be a text constant").help(help));
    };
    operand.check_repeats(2)?;
    let group = Typed::literal(Value::BigInt((compile_regex(source, false)?.regex().captures_len() > 1).into()));
    let found = rewrite(Rewrite::Extract, operand.clone(), pattern.clone(), group)?;
    case(None, vec![(regex_match(operand, pattern, false)?, found)], None)
}

pub(super) fn replace(operand: Typed, pattern: Typed, replacement: Typed, flags: Option<Typed>) -> Built {
    let letters = letters(flags.as_ref())?;
    let how = if letters.contains('g') { Rewrite::ReplaceAll } else { Rewrite::ReplaceFirst };
    rewrite(how, operand, flagged(pattern, &letters.replace('g', ""))?, text(replacement, "a replacement")?)
}

fn rewrite(how: Rewrite, operand: Typed, pattern: Typed, last: Typed) -> Built {
    let compiled = pattern.as_text().map(|source| compile_regex(source, false)).transpose()?;
    let arguments = [text(operand, "the text to search")?, pattern, last];
    Ok(Typed::applied(Kind::Rewrite { how, compiled }, arguments, Type::Varchar))
}

fn letters(flags: Option<&Typed>) -> Result<&str, TypeError> {
    let error = || TypeError::new("the flags must be a text constant").help("write them last, in quotes: 'i'");
    flags.map_or(Some(""), Typed::as_text).ok_or_else(error)
}

fn flagged(pattern: Typed, letters: &str) -> Built {
    let inline = |letter| match letter {
        'i' => Ok("(?i)"),
        'c' => Ok("(?-i)"),
        's' => Ok("(?s)"),
        'm' | 'n' => Ok("(?m)"),
        'x' => Ok("(?x)"),
        _ => Err(TypeError::new(format!("`{letter}` is not a flag of this function"))
            .help("the flags are i (ignore case), c, s, m, n and x; `regexp_replace` also takes g (every match)")),
    };
    let prefix = letters.chars().map(inline).collect::<Result<String, _>>()?;
    let pattern = text(pattern, "a pattern")?;
    if prefix.is_empty() { Ok(pattern) } else { resolve("||", vec![Typed::literal(Value::text(&prefix)), pattern]) }
}
