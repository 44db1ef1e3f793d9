//! The units of the Gregorian calendar in UTC. Any instant has an answer, also far outside four-digit years.

use epzilla_model::{DAY, Date, HOUR, Interval, MINUTE, Micros, SECOND, Time};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::grid::Grid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Unit {
    pub name: &'static str,
    length: Length,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
enum Length {
    /// One of the units starts `origin` after the epoch.
    Fixed { micros: Micros, origin: Micros },
    /// One of the units starts `origin` months after January of year 0.
    Months { count: i64, origin: i64 },
}

impl<'de> Deserialize<'de> for Unit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        let Named { name } = Named::deserialize(deserializer)?;
        Self::named(&name).ok_or_else(|| D::Error::custom(format!("this release has no unit `{name}`")))
    }
}

const fn fixed(name: &'static str, micros: Micros, origin: Micros) -> Unit {
    Unit { name, length: Length::Fixed { micros, origin } }
}

const fn months(name: &'static str, count: i64, origin: i64) -> Unit {
    Unit { name, length: Length::Months { count, origin } }
}

/// Each unit, and its spellings beside its name and that name with an `s`.
const UNITS: [(Unit, &[&str]); 13] = [
    (fixed("microsecond", 1, 0), &["us", "usec"]),
    (fixed("millisecond", 1000, 0), &["ms", "msec"]),
    (fixed("second", SECOND, 0), &["s", "sec", "secs"]),
    (fixed("minute", MINUTE, 0), &["m", "min", "mins"]),
    (fixed("hour", HOUR, 0), &["h", "hr", "hrs"]),
    (fixed("day", DAY, 0), &["d"]),
    (fixed("week", 7 * DAY, 4 * DAY), &["w"]),
    (months("month", 1, 0), &["mon", "mons"]),
    (months("quarter", 3, 0), &["qtr"]),
    (months("year", 12, 0), &["y", "yr", "yrs"]),
    (months("decade", 120, 0), &[]),
    (months("century", 1200, 12), &["centuries"]),
    (months("millennium", 12_000, 12), &["millennia"]),
];

impl Unit {
    /// The unit with this spelling in lower case.
    pub fn named(word: &str) -> Option<Self> {
        let stem = word.strip_suffix('s').unwrap_or(word);
        UNITS.iter().find(|(unit, others)| unit.name == stem || others.contains(&word)).map(|(unit, _)| *unit)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        UNITS.iter().map(|(unit, _)| unit.name)
    }

    /// The length of a unit that divides the day.
    pub fn within_day(self) -> Option<Micros> {
        if let Length::Fixed { micros: micros @ ..=DAY, .. } = self.length { Some(micros) } else { None }
    }

    /// The windows that `truncate` gives the starts of, with their size.
    pub fn windows(self) -> Option<(Micros, Grid)> {
        match self.length {
            Length::Fixed { micros, origin } => Some((micros, Grid { months: 0, offset: origin })),
            Length::Months { count, origin: 0 } => {
                let grid = Grid { months: count as i32, offset: 0 };
                Some((grid.longest(), grid))
            }
            Length::Months { .. } => None,
        }
    }

    pub fn length(self) -> Interval {
        match self.length {
            Length::Fixed { micros, .. } => Interval::of(micros),
            Length::Months { count, .. } => Interval { months: count as i32, micros: 0 },
        }
    }

    /// How many whole units have passed.
    pub fn elapsed(self, from: Time, to: Time) -> i64 {
        match self.length {
            Length::Fixed { micros, .. } => to.0.saturating_sub(from.0) / micros,
            Length::Months { .. } if to < from => -self.elapsed(to, from),
            Length::Months { count, .. } => {
                let months = month_index(to.date()) - month_index(from.date());
                (months - i64::from(add_months(from, months as i32) > Some(to))) / count
            }
        }
    }

    pub fn truncate(self, time: Time) -> Time {
        match self.length {
            Length::Fixed { micros, origin } => floor(time.plus(-origin), micros).plus(origin),
            Length::Months { count, origin } => first_of_month(self.index(time) * count + origin).start(),
        }
    }

    pub fn boundaries(self, from: Time, to: Time) -> i64 {
        self.index(to).saturating_sub(self.index(from))
    }

    fn index(self, time: Time) -> i64 {
        match self.length {
            Length::Fixed { micros, origin } => time.plus(-origin).0.div_euclid(micros),
            Length::Months { count, origin } => (month_index(time.date()) - origin).div_euclid(count),
        }
    }
}

/// The last multiple of a positive `size` at or before the time.
#[inline]
pub(super) fn floor(time: Time, size: Micros) -> Time {
    time.plus(-time.0.rem_euclid(size))
}

pub(super) fn month_index(date: Date) -> i64 {
    let (year, month, _) = date.civil();
    i64::from(year) * 12 + i64::from(month) - 1
}

pub(super) fn first_of_month(index: i64) -> Date {
    Date::from_civil(index.div_euclid(12) as i32, index.rem_euclid(12) as u8 + 1, 1)
}

/// The same day of another month, or that month's last day.
pub fn add_months(time: Time, count: i32) -> Option<Time> {
    const MOST_MONTHS: u64 = 300_000 * 12;
    if count == 0 {
        return Some(time);
    }
    let month = Some(month_index(time.date()) + i64::from(count)).filter(|month| month.unsigned_abs() < MOST_MONTHS)?;
    let same_day = first_of_month(month).0 + i32::from(time.date().civil().2) - 1;
    let day = same_day.min(first_of_month(month + 1).0 - 1);
    i64::from(day).checked_mul(DAY)?.checked_add(time.0.rem_euclid(DAY)).map(Time)
}

/// 1 for Monday, up to 7 for Sunday.
pub(super) fn weekday(date: Date) -> i64 {
    (i64::from(date.0) + 3).rem_euclid(7) + 1
}

pub(super) fn day_of_year(date: Date) -> i64 {
    i64::from(date.0 - Date::from_civil(date.civil().0, 1, 1).0) + 1
}

/// The Thursday of a date's week, which decides its ISO year and week.
pub(super) fn thursday(date: Date) -> Date {
    Date(date.0 + 4 - weekday(date) as i32)
}
