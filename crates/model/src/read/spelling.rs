//! Times that are written out, in any order and punctuation that leaves one reading.
//!
//! `iso` reads the spelling that machines write, quickly. `any` reads that and the rest.

use jiff::tz::TimeZone;

use super::quote;
use super::timestamp::offset_at;
use super::year::LEAP_YEAR;
use crate::{DAY, Date, HOUR, MINUTE, Micros, SECOND, Time};

/// What a calendar and a clock show, counted as if in UTC, and their offset if the text gives one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Written {
    pub clock: Time,
    pub offset_s: Option<i32>,
}

impl Written {
    /// `zone` is that of times that name none.
    #[inline]
    pub fn instant(self, zone: Option<&TimeZone>) -> Time {
        let offset_s = self.offset_s.or_else(|| zone.map(|zone| offset_at(zone, self.clock)));
        self.clock.plus(-i64::from(offset_s.unwrap_or(0)) * SECOND)
    }
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const FILLERS: [&str; 7] = ["t", "at", "of", "st", "nd", "rd", "th"];
/// Abbreviations with one common meaning, in minutes.
#[rustfmt::skip]
const ZONES: [(&str, i32); 41] = [
    ("z", 0), ("ut", 0), ("utc", 0), ("gmt", 0),
    ("est", -300), ("edt", -240), ("cdt", -300), ("mst", -420), ("mdt", -360), ("pst", -480), ("pdt", -420),
    ("akst", -540), ("akdt", -480), ("hst", -600), ("adt", -180), ("nst", -210), ("ndt", -150), ("brt", -180),
    ("wet", 0), ("west", 60), ("cet", 60), ("cest", 120), ("eet", 120), ("eest", 180), ("msk", 180), ("idt", 180),
    ("wat", 60), ("sast", 120), ("eat", 180),
    ("pkt", 300), ("wib", 420), ("hkt", 480), ("sgt", 480), ("jst", 540), ("kst", 540),
    ("awst", 480), ("acst", 570), ("aest", 600), ("aedt", 660), ("nzst", 720), ("nzdt", 780),
];
/// Those with several, each with the zone that it most often means. A declared zone that uses one settles it.
const AMBIGUOUS_ZONES: [(&str, &str); 4] =
    [("cst", "America/Chicago"), ("ist", "Asia/Kolkata"), ("bst", "Europe/London"), ("ast", "America/Halifax")];

/// All that a time may end with, in lower case. One that has several meanings comes with its likeliest zone.
pub fn zone_abbreviations() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    let ambiguous = AMBIGUOUS_ZONES.into_iter().map(|(name, zone)| (name, Some(zone)));
    ZONES.into_iter().map(|(name, _)| (name, None)).chain(ambiguous)
}

/// What an abbreviation means, in seconds. `home` is the declared zone, and `clock` the time that it stands after.
pub(super) fn abbreviated_offset(word: &str, home: Option<&TimeZone>, clock: Time) -> Option<i32> {
    // The neighbouring days show both meanings of an hour that the clocks repeat.
    let at_home = [0, -DAY, DAY].into_iter().find_map(|shift| {
        let info = home?.to_offset_info(jiff::Timestamp::from_microsecond(clock.plus(shift).0).ok()?);
        info.abbreviation().eq_ignore_ascii_case(word).then(|| info.offset().seconds())
    });
    at_home.or_else(|| ZONES.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|(_, minutes)| minutes * 60))
}

/// `YYYY-MM-DD[Thh:mm[:ss[.f]][Z|+hh:mm]]`, also with slashes or a space.
#[inline]
pub(super) fn iso(text: &[u8]) -> Option<Written> {
    let pair =
        |a: u8, b: u8| (a.is_ascii_digit() && b.is_ascii_digit()).then(|| u32::from((a - b'0') * 10 + (b - b'0')));
    let &[y0, y1, y2, y3, b'-' | b'/', m0, m1, b'-' | b'/', d0, d1, ref rest @ ..] = text else { return None };
    let midnight = date(pair(y0, y1)? * 100 + pair(y2, y3)?, pair(m0, m1)?, pair(d0, d1)?)?.start();
    let &[b'T' | b' ', h0, h1, b':', m0, m1, ref rest @ ..] = rest else {
        return rest.is_empty().then_some(Written { clock: midnight, offset_s: None });
    };
    let (second, mut rest) = match *rest {
        [b':', s0, s1, ref rest @ ..] => (pair(s0, s1)?, rest),
        [b'.' | b',', ..] => return None,
        _ => (0, rest),
    };
    let clock = Time(midnight.0 + time_of_day(pair(h0, h1)?, pair(m0, m1)?, second)? + fraction(&mut rest));
    let offset_s = match rest {
        [] => return Some(Written { clock, offset_s: None }),
        [b'Z'] => 0,
        _ => offset(&mut rest).filter(|_| rest.is_empty())?,
    };
    Some(Written { clock, offset_s: Some(offset_s) })
}

/// `home` is the declared zone.
pub(super) fn any(text: &str, home: Option<&TimeZone>) -> Result<Written, String> {
    let written = Parts::of(text).ok_or(UNKNOWN).and_then(|parts| parts.written(home));
    written.map_err(|cause| format!("{} {cause}", quote(text)))
}

/// A month's name, a day and a time of day, read as if in `LEAP_YEAR`.
pub(super) fn yearless(text: &str, home: Option<&TimeZone>) -> Option<Written> {
    let mut parts = Parts::of(text)?;
    if parts.named_month.is_none() || parts.clock.is_none() || !matches!(parts.numbers[..], [(_, 1..=2)]) {
        return None;
    }
    parts.numbers.push((LEAP_YEAR as u32, 4));
    parts.written(home).ok()
}

const UNKNOWN: &str = "is not a time; write it like 2026-03-01T08:00:00Z, or give the column a FORMAT";

#[derive(Default)]
struct Parts {
    /// The numbers of the date in their order, each with its count of digits.
    numbers: Vec<(u32, usize)>,
    named_month: Option<u32>,
    dotted: bool,
    clock: Option<([u32; 3], Micros)>,
    afternoon: Option<bool>,
    offset_s: Option<i32>,
    zone: Option<TimeZone>,
    abbreviation: Option<&'static str>,
}

impl Parts {
    fn of(text: &str) -> Option<Self> {
        Self::read(text.to_ascii_lowercase().replace(['\u{a0}', '\u{202f}'], " ").replace(".m.", "m").as_bytes())
    }

    fn written(&self, home: Option<&TimeZone>) -> Result<Written, &'static str> {
        let midnight = self.date().ok_or(UNKNOWN)??.start();
        let clock = midnight.plus(self.time_of_day().ok_or("has a time of day that does not exist")?);
        let offset_s = match (self.offset_s, self.abbreviation) {
            (None, Some(word)) => Some(abbreviated_offset(word, home, clock).ok_or(
                "names a zone that has several meanings; set the option `timezone` to the place that is meant",
            )?),
            (offset_s, _) => offset_s.or_else(|| self.zone.as_ref().map(|zone| offset_at(zone, clock))),
        };
        Ok(Written { clock, offset_s })
    }

    fn read(mut rest: &[u8]) -> Option<Self> {
        let mut parts = Self::default();
        while let Some(&byte) = rest.first() {
            match byte {
                b'0'..=b'9' => parts.number(&mut rest)?,
                b'a'..=b'z' => parts.word(&mut rest)?,
                b'+' | b'-' if parts.clock.is_some() => parts.offset_s = Some(offset(&mut rest)?),
                b'(' if (parts.offset_s.is_some() || parts.abbreviation.is_some()) && rest.ends_with(b")") => break,
                b' ' | b',' | b'-' | b'/' | b'.' | b':' | b'_' | b'[' | b']' => rest = &rest[1..],
                _ => return None,
            }
        }
        Some(parts)
    }

    fn number(&mut self, rest: &mut &[u8]) -> Option<()> {
        let digits = take(rest, |byte| byte.is_ascii_digit());
        let has_date = self.numbers.len() + usize::from(self.named_month.is_some()) == 3;
        if digits.len() == 8 && self.numbers.is_empty() {
            self.numbers = vec![(value(&digits[..4]), 4), (value(&digits[4..6]), 2), (value(&digits[6..]), 2)];
        } else if has_date || (digits.len() <= 2 && rest.starts_with(b":")) {
            return self.clock.replace(clock(digits, rest)?).is_none().then_some(());
        } else if digits.len() <= 4 {
            self.dotted |= self.numbers.is_empty() && rest.starts_with(b".");
            self.numbers.push((value(digits), digits.len()));
        } else {
            return None;
        }
        Some(())
    }

    fn word(&mut self, rest: &mut &[u8]) -> Option<()> {
        let start = *rest;
        let word = str::from_utf8(take(rest, |byte| byte.is_ascii_lowercase())).ok()?;
        let begins = |name: &&str| word.len() >= 3 && name.starts_with(word);
        if let Some(month) = MONTHS.iter().position(begins) {
            return self.named_month.replace(month as u32 + 1).is_none().then_some(());
        } else if let Some((name, _)) = zone_abbreviations().find(|(name, _)| *name == word) {
            self.abbreviation.get_or_insert(name);
        } else if word == "am" || word == "pm" {
            self.afternoon = Some(word == "pm");
        } else if rest.starts_with(b"/") {
            *rest = start;
            self.zone = Some(TimeZone::get(str::from_utf8(take(rest, |byte| !b" ]".contains(&byte))).ok()?).ok()?);
        } else if !WEEKDAYS.iter().any(begins) && !FILLERS.contains(&word) {
            // After an offset, an abbreviation only repeats it.
            return ((self.offset_s.is_some() || self.abbreviation.is_some())
                && rest.is_empty()
                && word.ends_with('t'))
            .then_some(());
        }
        Some(())
    }

    /// `None` if the parts are not those of a date at all.
    fn date(&self) -> Option<Result<Date, &'static str>> {
        let (year, month, day) = match (self.named_month, &self.numbers[..]) {
            (Some(month), &[(year, 4), (day, 1..=2)] | &[(day, 1..=2), (year, 4)]) => (year, month, day),
            (None, &[(year, 4), (month, 1..=2), (day, 1..=2)]) => (year, month, day),
            (None, &[(month, 1..=2), (day @ 13.., 2), (year, 4)]) if !self.dotted => (year, month, day),
            (None, &[(day, 1..=2), (month, 1..=2), (year, 4)]) if self.dotted || day > 12 || day == month => {
                (year, month, day)
            }
            (None, &[(_, 1..=2), (_, 1..=2), (_, 4)]) => {
                return Some(Err("may have the day or the month first; say which with the column's FORMAT, \
                    such as '%d/%m/%Y %H:%M' or '%m/%d/%Y'"));
            }
            (None, &[_, _, _]) | (Some(_), &[_, _]) => {
                return Some(Err("has no four-digit year; give the column a FORMAT, such as '%d/%m/%y' or '%d-%b-%y'"));
            }
            _ => return None,
        };
        Some(date(year, month, day).ok_or("is not a day of the calendar"))
    }

    fn time_of_day(&self) -> Option<Micros> {
        let ([hour, minute, second], fraction) = self.clock.unwrap_or_default();
        let hour = match self.afternoon {
            Some(afternoon) if hour <= 12 => hour % 12 + 12 * u32::from(afternoon),
            Some(false) => return None,
            _ => hour,
        };
        Some(time_of_day(hour, minute, second)? + fraction)
    }
}

/// `h[:mm[:ss[.f]]]`, also with dots or with nothing between the parts. `digits` is the first run of them.
fn clock(digits: &[u8], rest: &mut &[u8]) -> Option<([u32; 3], Micros)> {
    let mut parts: Vec<u32> = matches!(digits.len(), 1 | 2 | 4 | 6).then(|| digits.chunks(2).map(value).collect())?;
    let separator = rest.first().copied().filter(|byte| b":.".contains(byte));
    while parts.len() < 3 && separator.is_some() && rest.first().copied() == separator {
        *rest = &rest[1..];
        parts.push(
            Some(take(rest, |byte| byte.is_ascii_digit())).filter(|digits| matches!(digits.len(), 1 | 2)).map(value)?,
        );
    }
    let fraction = if parts.len() == 3 { fraction(rest) } else { 0 };
    Some((std::array::from_fn(|part| parts.get(part).copied().unwrap_or(0)), fraction))
}

#[inline]
fn date(year: u32, month: u32, day: u32) -> Option<Date> {
    let valid = jiff::civil::Date::new(year as i16, month as i8, day as i8).is_ok();
    valid.then(|| Date::from_civil(year as i32, month as u8, day as u8))
}

/// A leap second and `24:00` run over into what follows.
#[inline]
fn time_of_day(hour: u32, minute: u32, second: u32) -> Option<Micros> {
    let valid = (hour < 24 && minute < 60 && second <= 60) || (hour, minute, second) == (24, 0, 0);
    valid.then(|| i64::from(hour) * HOUR + i64::from(minute) * MINUTE + i64::from(second) * SECOND)
}

/// Digits past the microsecond are dropped.
#[inline]
fn fraction(rest: &mut &[u8]) -> Micros {
    let [b'.' | b',', b'0'..=b'9', ..] = **rest else { return 0 };
    *rest = &rest[1..];
    let digits = take(rest, |byte| byte.is_ascii_digit());
    let kept = digits.len().min(6);
    i64::from(value(&digits[..kept]) * [100_000, 10_000, 1000, 100, 10, 1][kept - 1])
}

/// An offset that is the whole of `text`, in seconds.
pub(super) fn whole_offset(text: &str) -> Option<i32> {
    let mut rest = text.as_bytes();
    offset(&mut rest).filter(|_| rest.is_empty())
}

/// `+h`, `+hh`, `+hhmm` or `+hh:mm`, in seconds.
fn offset(rest: &mut &[u8]) -> Option<i32> {
    let sign = match rest.split_off_first()? {
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    let (hours, minutes) = match *take(rest, |byte| byte.is_ascii_digit() || byte == b':') {
        [ref hours @ .., b':', m0, m1] | [ref hours @ .., m0, m1] if matches!(hours, [_] | [_, _]) => (hours, [m0, m1]),
        ref hours => (hours, *b"00"),
    };
    let valid = matches!(hours.len(), 1 | 2) && hours.iter().chain(&minutes).all(u8::is_ascii_digit);
    (valid && value(hours) <= 18 && value(&minutes) < 60)
        .then(|| sign * (value(hours) * 3600 + value(&minutes) * 60) as i32)
}

#[inline]
fn take<'a>(rest: &mut &'a [u8], wanted: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().position(|&byte| !wanted(byte)).unwrap_or(rest.len()));
    taken
}

#[inline]
fn value(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'))
}
