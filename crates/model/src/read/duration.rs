//! Intervals as PostgreSQL, ISO 8601 and configuration files spell them.

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use super::quote;
use crate::{DAY, HOUR, Interval, MINUTE, Micros, SECOND};

/// The spellings of each unit, and its length in months and microseconds.
const UNITS: [(&[&str], i32, Micros); 10] = [
    (&["us", "µs", "usec", "usecs", "microsecond", "microseconds"], 0, 1),
    (&["ms", "msec", "msecs", "millisecond", "milliseconds"], 0, 1000),
    (&["s", "sec", "secs", "second", "seconds"], 0, SECOND),
    (&["m", "min", "mins", "minute", "minutes"], 0, MINUTE),
    (&["h", "hr", "hrs", "hour", "hours"], 0, HOUR),
    (&["d", "day", "days"], 0, DAY),
    (&["w", "week", "weeks"], 0, 7 * DAY),
    (&["mon", "mons", "month", "months"], 1, 0),
    (&["quarter", "quarters"], 3, 0),
    (&["y", "yr", "yrs", "year", "years"], 12, 0),
];

pub(super) fn parse(text: &str) -> Result<Interval, String> {
    let lower = text.to_lowercase();
    let (body, negated) = match lower.strip_suffix(" ago") {
        Some(body) => (body, true),
        None => (lower.as_str(), lower.starts_with("-p")),
    };
    let sum = match body.strip_prefix("-p").or_else(|| body.strip_prefix('p')) {
        Some(iso) => {
            let (date, time) = iso.split_once('t').unwrap_or((iso, ""));
            Sum::of(&(date.replace('m', "mon") + time))
        }
        None => Sum::of(body),
    };
    sum.and_then(|sum| sum.interval(negated)).ok_or_else(|| {
        format!("{} is not an INTERVAL; write a number and a unit, such as '5 minutes' or '30s'", quote(text))
    })
}

#[derive(Default)]
struct Sum {
    months: Decimal,
    micros: Decimal,
}

impl Sum {
    fn of(text: &str) -> Option<Self> {
        let mut sum = Self::default();
        let mut rest = text.trim_start();
        loop {
            let (amount, after) = split(rest, |c| c.is_ascii_digit() || "+-.:".contains(c));
            let (unit, after) = split(after.trim_start(), char::is_alphabetic);
            match unit {
                "" if amount.contains(':') => sum.add_clock(amount)?,
                "" if amount == "0" => {}
                _ => {
                    let &(_, months, micros) = UNITS.iter().find(|(names, ..)| names.contains(&unit))?;
                    sum.add(amount, months, micros)?;
                }
            }
            rest = after.trim_start_matches([' ', ',']);
            if rest.is_empty() {
                return Some(sum);
            }
        }
    }

    fn add(&mut self, amount: &str, months: i32, micros: Micros) -> Option<()> {
        let amount = super::number::decimal(amount).ok()?;
        self.months = self.months.checked_add(amount.checked_mul(months.into())?)?;
        self.micros = self.micros.checked_add(amount.checked_mul(micros.into())?)?;
        Some(())
    }

    fn add_clock(&mut self, clock: &str) -> Option<()> {
        let (sign, clock) = clock.strip_prefix('-').map_or((1, clock), |rest| (-1, rest));
        let mut units = [HOUR, MINUTE, SECOND].into_iter();
        clock.split(':').try_for_each(|part| self.add(part, 0, sign * units.next()?))
    }

    /// As in PostgreSQL, a fraction of a month is counted at 30 days.
    fn interval(self, negated: bool) -> Option<Interval> {
        let (months, micros) = if negated { (-self.months, -self.micros) } else { (self.months, self.micros) };
        let micros = micros.checked_add(months.fract() * Decimal::from(30 * DAY))?;
        Some(Interval { months: months.trunc().to_i32()?, micros: micros.round().to_i64()? })
    }
}

fn split(text: &str, wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings() {
        for (text, expected) in [
            ("5 Minutes", "00:05:00"),
            ("1 day 02:00:00", "1 day 02:00:00"),
            ("1h30m", "01:30:00"),
            ("1.5h", "01:30:00"),
            ("500ms", "00:00:00.5"),
            ("-00:01:30", "-00:01:30"),
            ("2 hours ago", "-02:00:00"),
            ("1.5 months", "1 mon 15 days"),
            ("PT5M", "00:05:00"),
            ("P1Y2M3DT4H", "1 year 2 mons 3 days 04:00:00"),
        ] {
            assert_eq!(parse(text).unwrap().to_string(), expected);
        }
        for text in ["", "5", "minutes", "5 parsecs", "P", "1:2:3:4", "99999999999999 days", "5s!"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
