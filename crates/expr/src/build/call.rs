//! Calls a function by its name.

use std::collections::HashSet;
use std::mem::take;
use std::sync::LazyLock;

use epzilla_model::{Type, Value};

use super::coerce::{cast, unify};
use super::logic::case;
use super::matching::search;
use super::network::{self, containment};
use super::overload::{overloads, resolve};
use super::quantified::quantified;
use super::time::{at_time_zone, date_diff, date_trunc, extract, strftime, strptime};
use super::{Built, TypeError, Typed, array, dialects, regex};
use crate::TextPattern;
use crate::function::builtin::Builtin;
use crate::function::{Kind, array as arrays, builtins, variadic};

/// Other names of functions, and the names that they stand for.
const ALIASES: &[(&str, &str)] = &[
    ("array_concat", "array_cat"),
    ("array_has", "array_contains"),
    ("array_join", "array_to_string"),
    ("base64", "to_base64"),
    ("bitand", "&"),
    ("bitnot", "bitwise_not"),
    ("bitor", "|"),
    ("bitwise_and", "&"),
    ("bitwise_or", "|"),
    ("bitwise_xor", "xor"),
    ("bitxor", "xor"),
    ("btrim", "trim"),
    ("ceiling", "ceil"),
    ("char_length", "length"),
    ("character_length", "length"),
    ("date_part", "extract"),
    ("datediff", "date_diff"),
    ("day_of_month", "day"),
    ("day_of_week", "isodow"),
    ("day_of_year", "dayofyear"),
    ("dayofmonth", "day"),
    ("endswith", "ends_with"),
    ("from_unixtime", "to_timestamp"),
    ("get_json_object", "json_extract_string"),
    ("ifnull", "coalesce"),
    ("instr", "strpos"),
    ("json_array_elements_text", "json_array_elements"),
    ("json_build_object", "json_object"),
    ("json_extract", "json_query"),
    ("json_extract_scalar", "json_value"),
    ("json_object_keys", "json_keys"),
    ("json_string", "to_json"),
    ("len", "length"),
    ("levenshtein_distance", "levenshtein"),
    ("list_contains", "array_contains"),
    ("list_extract", "element_at"),
    ("log10", "log"),
    ("mod", "%"),
    ("nvl", "coalesce"),
    ("pow", "power"),
    ("regexp", "regexp_like"),
    ("regexp_matches", "regexp_like"),
    ("shannon_entropy", "entropy"),
    ("split", "string_split"),
    ("st_geometryfromtext", "st_geomfromtext"),
    ("st_makepoint", "st_point"),
    ("st_polygon", "st_geomfromtext"),
    ("startswith", "starts_with"),
    ("str_split", "string_split"),
    ("string_to_array", "string_split"),
    ("substr", "substring"),
    ("to_unixtime", "epoch"),
    ("truncate", "trunc"),
    ("unhex", "from_hex"),
];

/// The functions that have rules of their own for their types, and how each is called.
const FORMS: &[(&str, &str)] = &[
    ("array_append", "array, value"),
    ("array_cat", "array, array"),
    ("array_contains", "array, value"),
    ("array_length", "array"),
    ("array_position", "array, value"),
    ("array_prepend", "value, array"),
    ("array_to_string", "array, separator [, text for NULL]"),
    ("cardinality", "array"),
    ("coalesce", "value, ..."),
    ("concat", "value, ..."),
    ("concat_ws", "separator, value, ..."),
    ("date", "time"),
    ("date_diff", "'unit', start, end"),
    ("date_trunc", "'unit', time [, zone]"),
    ("element_at", "array, position"),
    ("extract", "field FROM time"),
    ("greatest", "value, ..."),
    ("if", "condition, then [, else]"),
    ("least", "value, ..."),
    ("nullif", "value, other"),
    ("position", "part IN text"),
    ("regexp_extract", "text, pattern [, group] [, 'flags']"),
    ("regexp_like", "text, pattern [, 'flags']"),
    ("regexp_replace", "text, pattern, replacement [, 'flags']"),
    ("strftime", "time, 'format'"),
    ("string_split", "text, separator"),
    ("strptime", "text, 'format'"),
    ("timezone", "zone, time"),
    ("try_strptime", "text, 'format'"),
];

/// The name of every scalar function. Some come more than once.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let plain = builtins().filter(|builtin| !builtin.is_operator()).map(|builtin| builtin.name);
    plain.chain(FORMS.iter().chain(dialects::FORMS).chain(ALIASES).map(|&(name, _)| name))
}

/// Whether a call of this name, in lower case, has a meaning of its own.
pub fn is_function(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| function_names().chain(["array", "subscript"]).collect());
    NAMES.contains(&*name.replacen("jsonb_", "json_", 1))
}

/// Some syntax comes as a call too: `array`, `subscript`, an operator of networks, and `= any` or `like all`.
pub fn call(name: &str, mut arguments: Vec<Typed>) -> Built {
    let written = name.to_ascii_lowercase().replacen("jsonb_", "json_", 1);
    let name = look_up(ALIASES, &written).unwrap_or(&written);
    if let (Some((operator, quantifier @ ("any" | "all"))), 2) = (name.split_once(' '), arguments.len()) {
        return quantified(operator, quantifier == "all", arguments.remove(0), arguments.remove(0));
    } else if let Some(built) = of_arrays(name, &mut arguments).or_else(|| dialects::call_of(name, &mut arguments)) {
        return built;
    }
    match (name, arguments.len()) {
        ("coalesce", 1..) => of_common_type(Kind::Coalesce, arguments),
        ("greatest", 1..) => of_common_type(Kind::Builtin(&variadic::GREATEST), arguments),
        ("least", 1..) => of_common_type(Kind::Builtin(&variadic::LEAST), arguments),
        ("nullif", 2) => of_common_type(Kind::Builtin(&variadic::NULLIF), arguments),
        ("concat", 1..) => of_texts(&variadic::CONCAT, arguments),
        ("concat_ws", 2..) => of_texts(&variadic::CONCAT_WS, arguments),
        ("if", 2 | 3) => case(None, vec![(arguments.remove(0), arguments.remove(0))], arguments.pop()),
        ("position", 2) => resolve("strpos", arguments.into_iter().rev().collect()),
        ("substring", 2) if arguments[1].ty == Type::Varchar => {
            regex::substring(arguments.remove(0), arguments.remove(0))
        }
        ("contains", _) => search(name, arguments, TextPattern::Contains),
        ("starts_with", _) => search(name, arguments, TextPattern::Prefix),
        ("ends_with", _) => search(name, arguments, TextPattern::Suffix),
        ("date", 1) => cast(arguments.remove(0), Type::Date, false),
        ("extract", 2) => extract(&arguments.remove(0), arguments.remove(0)),
        ("date_trunc", 2 | 3) => date_trunc(&arguments.remove(0), arguments.remove(0), arguments.pop()),
        ("date_diff", 3) => date_diff(&arguments.remove(0), arguments.remove(0), arguments.remove(0)),
        ("timezone", 2) => at_time_zone(arguments.remove(1), arguments.remove(0)),
        ("strftime", 2) => strftime(arguments.remove(0), arguments.remove(0)),
        ("strptime" | "try_strptime", 2) => strptime(arguments.remove(0), arguments.remove(0), name != "strptime"),
        ("regexp_like", 2 | 3) => regex::like(arguments.remove(0), arguments.remove(0), arguments.pop()),
        ("regexp_extract", 2..=4) => regex::extract(arguments.remove(0), arguments.remove(0), arguments),
        ("regexp_replace", 3 | 4) => {
            regex::replace(arguments.remove(0), arguments.remove(0), arguments.remove(0), arguments.pop())
        }
        (_, 2) if network::OPERATORS.contains(&name) => containment(name, arguments.remove(0), arguments.remove(0)),
        _ if overloads(name).next().is_some() => resolve(name, arguments),
        (_, count) => Err(match look_up(FORMS, name).or_else(|| look_up(dialects::FORMS, name)) {
            Some(form) => TypeError::new(format!(
                "`{written}` does not take {count} argument{}",
                if count == 1 { "" } else { "s" }
            ))
            .help(format!("it is called as {name}({form})")),
            None => unknown(name),
        }),
    }
}

/// `None`, with the arguments untouched, if this is not a call of an array function.
fn of_arrays(name: &str, all: &mut Vec<Typed>) -> Option<Built> {
    let has_array = all.iter().any(array::is_array);
    let name = match name {
        "length" if has_array => "cardinality",
        "contains" if has_array => "array_contains",
        other => other,
    };
    Some(match (name, all.len()) {
        ("array", _) => array::construct(take(all)),
        ("cardinality" | "array_length", 1) => array::cardinality(all.remove(0)),
        ("array_length", 2) if all[1].expr.as_literal() == Some(&Value::BigInt(1)) => array::cardinality(all.remove(0)),
        ("subscript", 2) => array::element(&arrays::SUBSCRIPT, all.remove(0), all.remove(0)),
        ("element_at", 2) => array::element(&arrays::ELEMENT_AT, all.remove(0), all.remove(0)),
        ("array_contains", 2) => array::search(&arrays::CONTAINS, all.remove(0), all.remove(0), Type::Boolean),
        ("array_position", 2) => array::search(&arrays::POSITION, all.remove(0), all.remove(0), Type::BigInt),
        ("&&", 2) if has_array => array::overlap(all.remove(0), all.remove(0)),
        ("array_cat", 2) => array::join([all.remove(0), all.remove(0)]),
        ("array_append", 2) => array::append(all.remove(0), all.remove(0), false),
        ("array_prepend", 2) => array::append(all.remove(1), all.remove(0), true),
        ("array_to_string", 2 | 3) => array::to_string(all.remove(0), take(all)),
        ("string_split", 2) => array::split(take(all)),
        _ => return None,
    })
}

fn look_up(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(key, _)| *key == name).map(|&(_, value)| value)
}

fn of_common_type(kind: Kind, mut arguments: Vec<Typed>) -> Built {
    let ty = unify(&mut arguments)?;
    Ok(Typed::applied(kind, arguments, ty))
}

fn of_texts(builtin: &'static Builtin, arguments: Vec<Typed>) -> Built {
    let texts = arguments.into_iter().map(|argument| match argument.ty {
        // As in PostgreSQL, only a cast spells out the prefix length of a single host.
        Type::Inet => resolve("abbrev", vec![argument]),
        _ => cast(argument, Type::Varchar, false),
    });
    Ok(Typed::applied(Kind::Builtin(builtin), texts.collect::<Result<Vec<_>, _>>()?, Type::Varchar))
}

fn unknown(name: &str) -> TypeError {
    let unrepeatable =
        || TypeError::new(format!("there is no `{name}`: the same events must always give the same alerts"));
    match name {
        "now" | "current_timestamp" | "current_date" | "current_time" | "localtimestamp" | "localtime" | "today"
        | "clock_timestamp" | "getdate" => unrepeatable().help("use the event's own time column"),
        "proctime" => unrepeatable().help("declare a column `arrived TIMESTAMP METADATA FROM 'arrival_time'`"),
        "prev" | "next" | "classifier" | "match_number" | "match_rowtime" => {
            TypeError::new(format!("`{name}` works only inside MATCH_RECOGNIZE"))
                .help("put it in MEASURES or DEFINE; elsewhere, `lag(x) OVER (ORDER BY ts)` reads the row before")
        }
        "random" | "rand" | "uuid" | "gen_random_uuid" => {
            unrepeatable().help("derive it from the event: `id % 100 = 0` samples one in a hundred")
        }
        _ => {
            let most_edits = (name.len() / 3).clamp(1, 3);
            let near = function_names().filter(|known| known.len().abs_diff(name.len()) <= most_edits);
            let nearest = near.map(|known| (strsim::osa_distance(known, name), known)).min();
            let help = match nearest.filter(|&(edits, _)| edits <= most_edits) {
                Some((_, known)) => format!("did you mean `{known}`?"),
                None => "docs/functions.md lists every function".into(),
            };
            TypeError::new(format!("there is no function `{name}`")).help(help)
        }
    }
}
