//! Calls a function by its name.

use epzilla_model::Type;

use super::coerce::{cast, unify};
use super::logic::case;
use super::matching::search;
use super::overload::{overloads, resolve};
use super::time::{at_time_zone, date_diff, date_trunc, extract};
use super::{Built, TypeError, Typed};
use crate::TextPattern;
use crate::function::builtin::Builtin;
use crate::function::{Kind, builtins, variadic};

/// Other names of functions, and the names that they stand for.
const ALIASES: &[(&str, &str)] = &[
    ("btrim", "trim"),
    ("ceiling", "ceil"),
    ("char_length", "length"),
    ("character_length", "length"),
    ("date_part", "extract"),
    ("datediff", "date_diff"),
    ("day_of_month", "day"),
    ("day_of_year", "dayofyear"),
    ("day_of_week", "isodow"),
    ("dayofmonth", "day"),
    ("from_unixtime", "to_timestamp"),
    ("ifnull", "coalesce"),
    ("instr", "strpos"),
    ("len", "length"),
    ("log10", "log"),
    ("mod", "%"),
    ("pow", "power"),
    ("substr", "substring"),
    ("to_unixtime", "epoch"),
];

/// The functions that have rules of their own for their types, and how each is called.
const FORMS: &[(&str, &str)] = &[
    ("coalesce", "value, ..."),
    ("concat", "value, ..."),
    ("concat_ws", "separator, value, ..."),
    ("date", "time"),
    ("date_diff", "'unit', start, end"),
    ("date_trunc", "'unit', time [, zone]"),
    ("extract", "field FROM time"),
    ("greatest", "value, ..."),
    ("if", "condition, then [, else]"),
    ("least", "value, ..."),
    ("nullif", "value, other"),
    ("position", "part IN text"),
    ("timezone", "zone, time"),
];

/// The name of every scalar function. Some come more than once.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let plain = builtins().filter(|builtin| !builtin.is_operator()).map(|builtin| builtin.name);
    plain.chain(FORMS.iter().chain(ALIASES).map(|&(name, _)| name))
}

pub fn call(name: &str, mut arguments: Vec<Typed>) -> Built {
    let written = name.to_ascii_lowercase();
    let name = look_up(ALIASES, &written).unwrap_or(&written);
    match (name, arguments.len()) {
        ("coalesce", 1..) => of_common_type(Kind::Coalesce, arguments),
        ("greatest", 1..) => of_common_type(Kind::Builtin(&variadic::GREATEST), arguments),
        ("least", 1..) => of_common_type(Kind::Builtin(&variadic::LEAST), arguments),
        ("nullif", 2) => of_common_type(Kind::Builtin(&variadic::NULLIF), arguments),
        ("concat", 1..) => of_texts(&variadic::CONCAT, arguments),
        ("concat_ws", 2..) => of_texts(&variadic::CONCAT_WS, arguments),
        ("if", 2 | 3) => case(None, vec![(arguments.remove(0), arguments.remove(0))], arguments.pop()),
        ("position", 2) => resolve("strpos", arguments.into_iter().rev().collect()),
        ("contains", _) => search(name, arguments, TextPattern::Contains),
        ("starts_with", _) => search(name, arguments, TextPattern::Prefix),
        ("ends_with", _) => search(name, arguments, TextPattern::Suffix),
        ("date", 1) => cast(arguments.remove(0), Type::Date, false),
        ("extract", 2) => extract(&arguments.remove(0), arguments.remove(0)),
        ("date_trunc", 2 | 3) => date_trunc(&arguments.remove(0), arguments.remove(0), arguments.pop()),
        ("date_diff", 3) => date_diff(&arguments.remove(0), arguments.remove(0), arguments.remove(0)),
        ("timezone", 2) => at_time_zone(arguments.remove(1), arguments.remove(0)),
        _ if overloads(name).next().is_some() => resolve(name, arguments),
        (_, count) => Err(match look_up(FORMS, name) {
            Some(form) => TypeError::new(format!(
                "`{written}` does not take {count} argument{}",
                if count == 1 { "" } else { "s" }
            ))
            .help(format!("it is called as {name}({form})")),
            None => unknown(name),
        }),
    }
}

fn look_up(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(key, _)| *key == name).map(|&(_, value)| value)
}

fn of_common_type(kind: Kind, mut arguments: Vec<Typed>) -> Built {
    let ty = unify(&mut arguments)?;
    Ok(Typed::applied(kind, arguments, ty))
}

fn of_texts(builtin: &'static Builtin, arguments: Vec<Typed>) -> Built {
    let texts = arguments.into_iter().map(|argument| cast(argument, Type::Varchar, false));
    Ok(Typed::applied(Kind::Builtin(builtin), texts.collect::<Result<Vec<_>, _>>()?, Type::Varchar))
}

fn unknown(name: &str) -> TypeError {
    let unrepeatable =
        || TypeError::new(format!("there is no `{name}`: the same events must always give the same alerts"));
    match name {
        "now" | "current_timestamp" | "current_date" | "current_time" | "localtimestamp" | "localtime" | "today"
        | "clock_timestamp" | "getdate" => unrepeatable().help("use the event's own time column"),
        "random" | "rand" | "uuid" | "gen_random_uuid" => {
            unrepeatable().help("derive it from the event: `id % 100 = 0` samples one in a hundred")
        }
        _ => {
            let most_edits = (name.len() / 3).clamp(1, 3);
            let near = function_names().filter(|known| known.len().abs_diff(name.len()) <= most_edits);
            let nearest = near.map(|known| (strsim::osa_distance(known, name), known)).min();
            let help =
                nearest.filter(|&(edits, _)| edits <= most_edits).map(|(_, known)| format!("did you mean `{known}`?"));
            TypeError { message: format!("there is no function `{name}`"), help }
        }
    }
}
