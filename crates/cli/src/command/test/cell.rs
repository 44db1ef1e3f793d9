//! How a table's cell spells a value. A cell has no type of its own: it is read as the type that it meets.

use std::borrow::Cow;

use epzilla_model::{Type, Value, read};

/// The day of a time that is written without one.
const DAY: &str = "2026-01-01";
/// Two `DOUBLE`s are equal if they differ by no more than this share.
const TOLERANCE: f64 = 1e-12;

/// Cuts at the first `separator` outside quotes, and for a comma also outside brackets. Trims what is before it.
pub fn split_first(text: &str, separator: char) -> (&str, Option<&str>) {
    let (mut quote, mut depth, mut previous) = (None, 0, '[');
    for (at, c) in text.char_indices().filter(|(_, c)| !c.is_whitespace()) {
        match c {
            _ if quote.is_some() => quote = quote.filter(|&open| open != c),
            // Within a word a quote is an apostrophe, and after a closing quote it is a doubled one.
            '\'' | '"' if matches!(previous, '[' | ',') || previous == c => quote = Some(c),
            '[' if separator == ',' => depth += 1,
            ']' if separator == ',' => depth -= 1,
            _ if c == separator && depth == 0 => return (text[..at].trim(), Some(&text[at + 1..])),
            _ => {}
        }
        previous = c;
    }
    (text.trim(), None)
}

fn is_null(cell: &str) -> bool {
    cell.is_empty() || cell.eq_ignore_ascii_case("null")
}

fn unquoted(cell: &str) -> Cow<'_, str> {
    let within = |quote| Some(cell.strip_prefix(quote)?.strip_suffix(quote)?.replace(&str::repeat(quote, 2), quote));
    within("'").or_else(|| within("\"")).map_or(cell.into(), Cow::Owned)
}

fn elements(cell: &str) -> Option<Vec<&str>> {
    let mut rest = Some(cell.strip_prefix('[')?.strip_suffix(']')?).filter(|inner| !inner.trim().is_empty());
    let mut elements = Vec::new();
    while let Some((element, after)) = rest.map(|text| split_first(text, ',')) {
        elements.push(element);
        rest = after;
    }
    Some(elements)
}

pub fn parse(cell: &str, ty: &Type) -> Result<Value, String> {
    let text = unquoted(cell);
    match ty {
        _ if is_null(cell) => Ok(Value::Null),
        Type::Timestamp if text.split_once(':').is_some_and(|(hour, _)| hour.len() <= 2) => {
            read::parse(ty, &format!("{DAY} {text}"))
        }
        // As in an input file, a whole number may be written `12.0` or `1e3`.
        Type::BigInt if let Ok(number) = read::parse(&Type::Decimal(None), &text) => {
            read::parse(ty, &number.canonical().to_string())
        }
        _ => read::parse(ty, &text),
    }
}

pub fn spells(cell: &str, value: &Value) -> bool {
    let ty = match value {
        _ if is_null(cell) => return value.is_null(),
        Value::Null => return false,
        Value::Array(values) => {
            let alike = |cells: Vec<&str>| {
                cells.len() == values.len() && cells.iter().zip(values.iter()).all(|(cell, value)| spells(cell, value))
            };
            return elements(cell).is_some_and(alike);
        }
        _ => value.ty(),
    };
    match (parse(cell, &ty), value) {
        (Ok(Value::Double(a)), Value::Double(b)) if b.is_finite() => (a - b).abs() <= TOLERANCE * b.abs(),
        (parsed, _) => parsed.as_ref() == Ok(value),
    }
}

/// A cell that spells `value`.
pub fn show(value: &Value) -> String {
    match value {
        Value::Varchar(text)
            if is_null(text) || text.trim() != text.as_str() || text.contains(|c| "|,[]#'\"".contains(c)) =>
        {
            format!("'{}'", text.replace('\'', "''"))
        }
        Value::Timestamp(time) => {
            let full = time.to_string();
            full.strip_prefix(DAY).map_or(&*full, |clock| clock.trim_matches(['T', 'Z'])).into()
        }
        Value::Array(values) => format!("[{}]", values.iter().map(show).collect::<Vec<_>>().join(", ")),
        _ => value.to_string(),
    }
}
