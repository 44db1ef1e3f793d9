//! The year of a time that names none, such as syslog's `Dec 31 23:59:50`.
//!
//! A log's first time gets a declared year, or else the latest that does not put it after the moment at which the log
//! is known to have existed. Each further time has the year of the one before it, unless New Year lies between them.
//! So `Dec 31`, `Jan 1`, a straggler from `Dec 31` and `Aug 9` are in the years 2025, 2026, 2025 and 2026.
//!
//! A machine that boots before its clock is set writes `Aug 14`, `Jan 1`, `Aug 14`. Such a stray time must not move the
//! rest of the log by a year. So a log that jumps, and then jumps back to where it was, goes on in the year that it left.

use jiff::tz::TimeZone;

use super::spelling::Written;
use crate::{DAY, Date, Micros, Time};

/// A time without a year is first read as if in this one, which has every day that any year has.
pub(super) const LEAP_YEAR: i16 = 2000;
/// By how much a time may be ahead of its arrival, or behind an earlier record across New Year.
const SLACK: Micros = 7 * DAY;
const HALF_A_YEAR: Micros = 183 * DAY;
/// A log that is still being written may well be silent for so long, also across New Year.
const LONG_SILENCE: Micros = 31 * DAY;
/// Leap years are at most so far apart.
const LEAP_GAP: i32 = 8;

/// A day and a time of day.
#[derive(Clone, Copy, Debug)]
pub struct Yearless(pub(super) Written);

/// What decides the year of a log's first time.
#[derive(Clone, Copy, Debug)]
pub enum FirstYear {
    Declared(i32),
    /// Its arrival, or when its file was last changed.
    NotAfter(Time),
}

/// Follows one column's times from year to year.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calendar {
    previous: Option<Time>,
    /// The times before and after the latest step of more than `SLACK`, until the log has moved on from there.
    jump: Option<(Time, Time)>,
}

/// A time that has been given its year.
pub struct Dated(Written);

impl Calendar {
    /// The error says that the year has no such day.
    pub fn place(&mut self, time: Yearless, first: FirstYear) -> Result<Dated, String> {
        let year_of = |time: Time| time.date().civil().0;
        let year = match (self.previous, first) {
            (Some(previous), _) => {
                let year = year_of(previous);
                // It would leap past the moment at which the log is known to have existed.
                let is_stray = matches!(first, FirstYear::NotAfter(moment)
                    if previous <= moment && time.about(year + 1) > moment.plus(SLACK).max(previous.plus(LONG_SILENCE)));
                if let Some(left) = self.jump.and_then(|(left, _)| time.year_near(left))
                    && time.year_near(previous).is_none()
                {
                    left
                } else if time.about(year) < previous.plus(-HALF_A_YEAR) && !is_stray {
                    year + 1
                } else if time.about(year - 1) >= previous.plus(-SLACK) {
                    year - 1
                } else {
                    year
                }
            }
            (None, FirstYear::Declared(year)) => year,
            (None, FirstYear::NotAfter(moment)) => {
                let (limit, latest) = (moment.plus(SLACK), year_of(moment.plus(SLACK)));
                let mut years = (latest - LEAP_GAP..=latest).rev();
                years.find(|&year| time.exactly(year).is_some_and(|clock| clock <= limit)).unwrap_or(latest)
            }
        };
        let Some(clock) = time.exactly(year) else {
            return Err(format!("the time names no year, and {year} has no such day; set the option `year`"));
        };
        self.jump = match self.previous {
            Some(previous) if !is_near(previous, clock) => Some((previous, clock)),
            _ => self.jump.filter(|&(_, landed)| is_near(landed, clock)),
        };
        self.previous = Some(clock);
        Ok(Dated(Written { clock, ..time.0 }))
    }
}

fn is_near(one: Time, other: Time) -> bool {
    (one.0 - other.0).abs() <= SLACK
}

impl Yearless {
    fn year_near(self, other: Time) -> Option<i32> {
        let year = other.date().civil().0;
        (year - 1..=year + 1).find(|&year| is_near(self.about(year), other))
    }

    /// February 29 may run over into March.
    fn about(self, year: i32) -> Time {
        let (_, month, day) = self.0.clock.date().civil();
        Date::from_civil(year, month, 1).start().plus(i64::from(day - 1) * DAY + self.0.clock.0.rem_euclid(DAY))
    }

    fn exactly(self, year: i32) -> Option<Time> {
        let clock = self.about(year);
        ((1..=9999).contains(&year) && clock.date().civil().1 == self.0.clock.date().civil().1).then_some(clock)
    }
}

impl Dated {
    /// `zone` is that of times that name none.
    pub fn time(&self, zone: Option<&TimeZone>) -> Time {
        self.0.instant(zone).clamp(Time::EARLIEST, Time::LATEST)
    }

    pub fn date(&self) -> Date {
        self.0.clock.date()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::TimeReader;

    fn days(first: FirstYear, texts: &[&str]) -> Vec<String> {
        let mut calendar = Calendar::default();
        let day = |text: &&str| {
            let time = TimeReader::default().yearless(&format!("{text} 12:00:00")).unwrap();
            calendar.place(time, first).map_or_else(|error| error, |dated| dated.date().to_string())
        };
        texts.iter().map(day).collect()
    }

    #[test]
    fn the_year_changes_only_at_new_year() {
        let found = days(
            FirstYear::Declared(2025),
            &["Dec 31", "Jan 1", "Dec 31", "Jan 2", "Aug 9", "Jul 1", "Dec 1", "Feb 1"],
        );
        let expected = "2025-12-31 2026-01-01 2025-12-31 2026-01-02 2026-08-09 2026-07-01 2026-12-01 2027-02-01";
        assert_eq!(found.join(" "), expected);
        assert!(days(FirstYear::Declared(2025), &["Feb 29"])[0].contains("2025 has no such day"));
    }

    #[test]
    fn a_stray_time_does_not_move_the_rest() {
        let log = ["Aug 14", "Jan 1", "Jan 1", "Aug 14", "Aug 15"];
        assert_eq!(days(FirstYear::Declared(2025), &log)[3..], ["2025-08-14", "2025-08-15"]);
        let found = days(FirstYear::NotAfter(Date::from_civil(2025, 8, 20).start()), &log);
        assert_eq!(found.join(" "), "2025-08-14 2025-01-01 2025-01-01 2025-08-14 2025-08-15");
    }

    #[test]
    fn the_first_time_is_the_latest_that_is_not_in_the_future() {
        let on = |year, month, day| FirstYear::NotAfter(Date::from_civil(year, month, day).start());
        assert_eq!(days(on(2026, 1, 2), &["Dec 31"]), ["2025-12-31"]);
        assert_eq!(days(on(2025, 12, 31), &["Jan 1"]), ["2026-01-01"]);
        assert_eq!(days(on(2026, 6, 1), &["May 4"]), ["2026-05-04"]);
        assert_eq!(days(on(2026, 6, 1), &["Feb 29"]), ["2024-02-29"]);
    }
}
