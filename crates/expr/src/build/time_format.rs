//! The time formats of PostgreSQL and of Flink, which has Java's. Both are translated for `strftime` and `strptime`.

use epzilla_model::{Type, Value, read};

use super::call::call;
use super::time::{strftime, strptime, timestamp};
use super::{Built, TypeError, Typed};

/// Longer ones come before those that they start with. One without a translation is refused.
const POSTGRESQL: [(&str, &str); 41] = [
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("MI", "%M"),
    ("SSSS", ""),
    ("SS", "%S"),
    ("MS", "%g"),
    ("US", "%f"),
    ("FF3", "%g"),
    ("FF6", "%f"),
    ("FF", ""),
    ("AM", "%p"),
    ("PM", "%p"),
    ("YYYY", "%Y"),
    ("YYY", ""),
    ("YY", "%y"),
    ("Y", ""),
    ("IYYY", "%G"),
    ("IW", "%V"),
    ("IDDD", ""),
    ("ID", "%u"),
    ("I", ""),
    ("MONTH", "%B"),
    ("MON", "%b"),
    ("MM", "%m"),
    ("DAY", "%A"),
    ("DY", "%a"),
    ("DDD", "%j"),
    ("DD", "%d"),
    ("D", ""),
    ("TZH", ""),
    ("TZM", ""),
    ("TZ", "%Z"),
    ("OF", "%z"),
    ("TH", ""),
    ("W", ""),
    ("CC", ""),
    ("J", ""),
    ("Q", ""),
    ("RM", ""),
    ("AD", ""),
];

const JAVA: [(&str, &str); 30] = [
    ("yyyy", "%Y"),
    ("uuuu", "%Y"),
    ("YYYY", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("DDD", "%j"),
    ("D", "%-j"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("E", "%a"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("s", "%-S"),
    ("SSS", "%g"),
    ("SSSSSS", "%f"),
    ("SSSSSSSSS", "%n"),
    ("a", "%p"),
    ("z", "%Z"),
    ("XXX", "%z"),
    ("Z", "%z"),
];

/// The length of `Wednesday` and of `September`.
const LONGEST_NAME: i64 = 9;

/// A format of `strftime`, and what is done to its text.
#[derive(Default)]
struct Piece {
    format: String,
    /// `upper` or `lower`.
    case: Option<&'static str>,
    is_padded: bool,
}

pub(super) fn to_char(time: Typed, template: &Typed) -> Built {
    let (time, pieces) = (timestamp(time, "the time of `to_char`")?, from_postgresql(constant(template)?)?);
    time.check_repeats(pieces.len())?;
    let mut texts = pieces.into_iter().map(|Piece { format, case, is_padded }| {
        let mut text = strftime(time.clone(), Typed::literal(Value::text(&format)))?;
        if is_padded {
            text = call("rpad", vec![text, Typed::literal(Value::BigInt(LONGEST_NAME))])?;
        }
        case.into_iter().try_fold(text, |text, case| call(case, vec![text]))
    });
    let first = texts.next().unwrap_or_else(|| Ok(Typed::literal(Value::text(""))))?;
    texts.try_fold(first, |all, text| call("||", vec![all, text?]))
}

pub(super) fn date_format(time: Typed, pattern: &Typed) -> Built {
    // A time is written in UTC, which each of these spells in its own way.
    let pattern = constant(pattern)?;
    let offset = if pattern.contains("XXX") { "Z" } else { "+0000" };
    let format = from_java(pattern)?.split("%%").map(|part| part.replace("%z", offset)).collect::<Vec<_>>().join("%%");
    strftime(timestamp(time, "the time of `date_format`")?, Typed::literal(Value::text(&format)))
}

/// Both systems have `to_timestamp` and `to_date`. Only Java's formats have `mm` after the hour, or beside `MM`.
pub(super) fn to_timestamp(text: Typed, format: &Typed) -> Built {
    let format = constant(format)?;
    let is_java = ["h:mm", "H:mm", "Hmm", "MMM"].iter().any(|part| format.contains(part));
    let format = match is_java {
        true => from_java(format)?,
        false => from_postgresql(format)?.into_iter().map(|piece| piece.format).collect(),
    };
    strptime(text, Typed::literal(Value::text(&format)), false)
}

fn constant(format: &Typed) -> Result<&str, TypeError> {
    let text = format.as_text().filter(|_| format.ty == Type::Varchar);
    let text =
        text.ok_or_else(|| TypeError::new("the format must be a text constant").help("write it last, in quotes"))?;
    if text.len() > 200 {
        Err(TypeError::new("a format may have 200 bytes").help("join several with `||`"))
    } else {
        Ok(text)
    }
}

fn unknown(code: &str, example: &str) -> TypeError {
    TypeError::new(format!("{} is not known in this time format", read::quote(code)))
        .help(format!("write one such as {example}, or use `strftime`"))
}

fn from_postgresql(mut rest: &str) -> Result<Vec<Piece>, TypeError> {
    let starts_with = |text: &str, code: &str| text.get(..code.len()).is_some_and(|it| it.eq_ignore_ascii_case(code));
    let mut pieces = vec![Piece::default()];
    while let Some(next) = rest.chars().next() {
        let is_filled = starts_with(rest, "FM");
        let coded = &rest[if is_filled { 2 } else { 0 }..];
        let mut piece = Piece::default();
        if let Some(&(code, format)) = POSTGRESQL.iter().find(|(code, _)| starts_with(coded, code)) {
            let written;
            (written, rest) = coded.split_at(code.len());
            if format.is_empty() {
                return Err(unknown(written, r#"'YYYY-MM-DD HH24:MI:SS', with plain text in "double quotes""#));
            }
            let is_name = format.ends_with(['a', 'A', 'b', 'B', 'p', 'Z']);
            let has_no_zero = is_filled && format.ends_with(['d', 'H', 'I', 'j', 'm', 'M', 'S', 'y']);
            piece.format = if has_no_zero { format.replace('%', "%-") } else { format.into() };
            piece.is_padded = !is_filled && format.ends_with(['A', 'B']);
            piece.case = match written {
                _ if is_name && written == code => Some("upper"),
                _ if is_name && written.starts_with(char::is_lowercase) => Some("lower"),
                _ => None,
            };
        } else {
            let plain;
            (plain, rest) = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
                None => rest.split_at(next.len_utf8()),
            };
            piece.format = plain.replace('%', "%%");
        }
        let is_plain = |piece: &Piece| piece.case.is_none() && !piece.is_padded;
        match pieces.last_mut().filter(|last| is_plain(last) && is_plain(&piece)) {
            Some(last) => last.format += &piece.format,
            None => pieces.push(piece),
        }
    }
    Ok(pieces)
}

fn from_java(mut rest: &str) -> Result<String, TypeError> {
    const EXAMPLE: &str = "'yyyy-MM-dd HH:mm:ss', with plain text in ''single quotes''";
    let mut format = String::new();
    while let Some(next) = rest.chars().next() {
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(next).len());
        if next.is_ascii_alphabetic() || next == '%' {
            format += JAVA.iter().find(|(code, _)| *code == run).ok_or_else(|| unknown(run, EXAMPLE))?.1;
            rest = after;
        } else if let Some(quoted) = rest.strip_prefix('\'') {
            let plain;
            (plain, rest) = quoted.split_once('\'').unwrap_or((quoted, ""));
            format += &if plain.is_empty() { "'".into() } else { plain.replace('%', "%%") };
        } else {
            format += run;
            rest = after;
        }
    }
    Ok(format)
}
