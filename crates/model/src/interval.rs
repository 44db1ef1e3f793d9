//! SQL intervals. Arithmetic is in UTC, where a day is always 24 hours, so only months are kept apart.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::time::{DAY, HOUR, MINUTE, Micros, SECOND};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Interval {
    pub months: i32,
    pub micros: Micros,
}

impl Interval {
    pub fn of(micros: Micros) -> Self {
        Self { months: 0, micros }
    }

    /// The exact length, if there is one: a month has none.
    pub fn fixed(self) -> Option<Micros> {
        (self.months == 0).then_some(self.micros)
    }

    /// The length by which intervals compare. As in PostgreSQL, a month counts as 30 days.
    pub fn nominal(self) -> i128 {
        i128::from(self.months) * i128::from(30 * DAY) + i128::from(self.micros)
    }

    /// A length in its largest whole unit, as a message or a rule would spell it: `90 seconds`.
    pub fn in_words(length: Micros) -> String {
        let units = [(DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (SECOND, "second"), (1000, "millisecond")];
        let whole = |&(size, _): &(Micros, &str)| length % size == 0 && (length != 0 || size == SECOND);
        let (size, unit) = units.into_iter().find(whole).unwrap_or((1, "microsecond"));
        let count = length / size;
        format!("{count} {unit}{}", if count.unsigned_abs() == 1 { "" } else { "s" })
    }
}

/// PostgreSQL's default style: `1 year 2 mons 3 days 04:05:06.5`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts =
            [((self.months / 12).into(), "year"), ((self.months % 12).into(), "mon"), (self.micros / DAY, "day")];
        let mut parts: Vec<String> = counts
            .into_iter()
            .filter(|&(count, _)| count != 0)
            .map(|(count, unit)| format!("{count} {unit}{}", if count == 1 { "" } else { "s" }))
            .collect();
        let rest = (self.micros % DAY).abs();
        if rest != 0 || parts.is_empty() {
            let sign = if self.micros < 0 { "-" } else { "" };
            let fraction = format!(".{:06}", rest % SECOND);
            let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
            parts.push(format!(
                "{sign}{:02}:{:02}:{:02}{fraction}",
                rest / HOUR,
                rest / MINUTE % 60,
                rest / SECOND % 60
            ));
        }
        f.pad(&parts.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_show_as_in_postgresql() {
        let long = Interval { months: 14, micros: 3 * DAY + 4 * HOUR + 6 * SECOND + 500_000 };
        assert_eq!(long.to_string(), "1 year 2 mons 3 days 04:00:06.5");
        assert_eq!(Interval::of(0).to_string(), "00:00:00");
        assert_eq!(Interval::of(-90 * SECOND).to_string(), "-00:01:30");
    }

    #[test]
    fn words_use_the_largest_whole_unit() {
        assert_eq!(
            [0, 90 * SECOND, HOUR, 7].map(Interval::in_words),
            ["0 seconds", "90 seconds", "1 hour", "7 microseconds"]
        );
    }
}
