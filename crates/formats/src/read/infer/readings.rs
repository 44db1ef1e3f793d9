//! The ways in which a column might be read, the most telling first.

use std::ops::Range;

use epzilla_model::read::{self, FirstYear, TimeFormat, TimeReader};
use epzilla_model::{Date, Type, Value};

use super::Outline;
use super::profile::Fit;
use crate::read::number::{self, Mark, Separators};

/// A double keeps this many digits, and a longer whole number is a code.
const DOUBLE_DIGITS: usize = 15;
/// After a plus sign, this many digits are a telephone number.
const TELEPHONE_DIGITS: usize = 8;

const DAYS_OR_MONTHS_FIRST: [&str; 4] = ["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"];
const OTHER_DATES: [&str; 10] = [
    "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%d.%m.%y", "%m.%d.%Y", "%d-%b-%y",
    "%d %b %y",
];
const CLOCKS: [&str; 15] = [
    "",
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S%.f",
    " %I:%M %p",
    " %I:%M:%S %p",
    ", %H:%M:%S",
    ", %I:%M:%S %p",
    " %H:%M:%S%.f %z",
    "T%H:%M:%S%.f",
    " %I:%M:%S%.f %p",
    " %I:%M:%S%.f%p",
    " %I:%M:%S%.f %p %z",
    " %H:%M:%S%.f %Z",
    " %I:%M:%S%.f %p %Z",
];
const NUMERIC_TIMES: [&str; 7] =
    ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "epoch_s", "epoch_ms", "epoch_us", "epoch_ns"];

pub(super) struct Readings(pub Vec<Reading>);

pub(super) struct Reading {
    pub ty: Type,
    pub format: Option<String>,
    /// For a number, the decimal mark that it assumes.
    pub mark: Option<char>,
    /// A time that is written as a number, which only its column's name can tell from one.
    pub needs_name: bool,
    times: TimeReader,
}

impl Readings {
    pub fn new(outline: &Outline) -> Self {
        let with_clocks = |dates: &'static [&str]| {
            CLOCKS.iter().flat_map(move |clock| dates.iter().map(move |date| Reading::time(&format!("{date}{clock}"))))
        };
        let number = |ty: Type| ['.', ','].map(|mark| Reading { mark: Some(mark), ..Reading::of(ty.clone()) });
        let elements = [Type::BigInt, Type::Double, Type::Boolean, Type::Inet, Type::Double.array(), Type::Varchar];
        let mut all = Vec::from([Type::Boolean, Type::Inet, Type::Interval].map(Reading::of));
        all.extend(NUMERIC_TIMES.map(|format| Reading { needs_name: true, ..Reading::time(format) }));
        all.extend([Type::BigInt, Type::Double].into_iter().flat_map(number));
        // A file whose days are all past the 12th needs no layout, but the next file of its kind will.
        all.extend(with_clocks(&DAYS_OR_MONTHS_FIRST));
        all.push(Reading::of(Type::Timestamp));
        all.extend(with_clocks(&OTHER_DATES).chain(["%Y-%m", "%m/%Y", "%b %Y"].map(Reading::time)));
        all.extend(elements.map(|element| Reading::of(element.array())));
        all.extend(outline.places.iter().filter_map(|place| place.format.as_deref()).map(Reading::time));
        let zone =
            outline.options.iter().find(|(name, _)| *name == "timezone").and_then(|(_, zone)| read::zone(zone).ok());
        // Only for an abbreviation.
        let may_have_one = |it: &&mut Reading| it.format.as_ref().is_none_or(|format| format.contains("%Z"));
        all.iter_mut().filter(may_have_one).for_each(|it| it.times.zone.clone_from(&zone));
        Self(all)
    }
}

impl Reading {
    fn of(ty: Type) -> Self {
        Self { ty, format: None, mark: None, needs_name: false, times: TimeReader::default() }
    }

    fn time(format: &str) -> Self {
        let times = TimeReader { format: TimeFormat::parse(format).ok(), zone: None };
        Self { format: Some(format.into()), times, ..Self::of(Type::Timestamp) }
    }

    /// `None` if the text cannot be read so, or is unlikely to be meant so. A JSON token always has a decimal point.
    pub fn read(&self, text: &str, is_token: bool, fit: &mut Fit) -> Option<Value> {
        if let Some(mark) = self.mark {
            return self.number(text, if is_token { '.' } else { mark });
        }
        let is_meant = match &self.ty {
            Type::Boolean => ["true", "false", "yes", "no"].iter().any(|word| text.eq_ignore_ascii_case(word)),
            Type::Timestamp => self.needs_name == text.parse::<f64>().is_ok(),
            Type::Interval => {
                matches!(text.find(':'), Some(1 | 2))
                    && text.len() >= "0:00".len()
                    && text.bytes().all(|byte| b"0123456789:.".contains(&byte))
            }
            Type::Array(element) => text.starts_with('[') && is_array_of(element, text, is_token),
            _ => !is_token && text.matches(['.', ':']).count() > 1,
        };
        let Ok(value) = is_meant.then(|| read::parse_with(&self.ty, text, &self.times))? else {
            let time = self.times.yearless(text).filter(|_| self.ty == Type::Timestamp)?;
            // Any year shows the order of the times.
            let dated = fit.calendar.get_or_insert_default().place(time, FirstYear::Declared(2000));
            return Some(dated.map_or(Value::Null, |dated| Value::Timestamp(dated.time(None))));
        };
        match value {
            Value::Timestamp(time) if !self.likely_days().contains(&time.date()) => None,
            value => Some(value),
        }
    }

    fn likely_days(&self) -> Range<Date> {
        let years = match (self.needs_name, &self.times.format) {
            (true, Some(TimeFormat::Epoch { .. })) => 1980..2100,
            (true, _) => 1900..2100,
            (false, Some(_)) => 1000..10_000,
            (false, None) => 1..10_000,
        };
        Date::from_civil(years.start, 1, 1)..Date::from_civil(years.end, 1, 1)
    }

    fn number(&self, text: &str, mark: char) -> Option<Value> {
        let unsigned = text.trim_start_matches(['+', '-', '\u{2212}']);
        let has_fraction = match Mark::of(text) {
            Mark::Absent => false,
            Mark::Is(shown) => text.contains(shown),
            Mark::Doubtful(shown) => shown == mark,
        };
        let is_whole = !has_fraction && !text.contains(char::is_alphabetic);
        let is_code = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..])
            || (is_whole && text.starts_with('+') && unsigned.len() >= TELEPHONE_DIGITS);
        let fits = if self.ty == Type::BigInt { is_whole } else { !is_whole || unsigned.len() <= DOUBLE_DIGITS };
        (fits && !is_code).then(|| number::parse(&self.ty, text, Separators::initial(Some(mark), None)).ok())?
    }
}

/// A cell such as `[INFO]` is no array, and `["007"]` is none of numbers.
fn is_array_of(element: &Type, text: &str, is_token: bool) -> bool {
    match element {
        Type::Varchar => is_token || text == "[]" || text[1..].starts_with(['"', '\'']),
        Type::Inet => text == "[]" || text[1..].trim_start().starts_with(['"', '\'']),
        _ => !text.contains(['"', '\'']),
    }
}

/// Whether it looks like a number, a time or the like, and not like a word.
pub(super) fn is_value(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    !text.starts_with(char::is_alphabetic) && digits > text.chars().filter(|c| c.is_alphabetic()).count()
}
