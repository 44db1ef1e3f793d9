//! Instants and dates, and their RFC 3339 spelling.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A length of time in microseconds.
pub type Micros = i64;

pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;

/// An instant, in microseconds since 1970-01-01 UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// The watermark of a stream that has had no event.
    pub const START: Self = Self(i64::MIN);
    /// The watermark of a stream that has ended.
    pub const END: Self = Self(i64::MAX);
    /// 0001-01-01T00:00:00Z, the earliest time that an event may carry.
    pub const EARLIEST: Self = Self(-62_135_596_800 * SECOND);
    /// 9999-12-31T23:59:59.999999Z, the latest time that an event may carry.
    pub const LATEST: Self = Self(253_402_300_800 * SECOND - 1);

    /// Moves the instant. `START` and `END` stay where they are, and nothing else reaches them.
    #[inline]
    #[must_use]
    pub fn plus(self, offset: Micros) -> Self {
        if self == Self::START || self == Self::END {
            return self;
        }
        Self(self.0.saturating_add(offset).clamp(i64::MIN + 1, i64::MAX - 1))
    }

    #[inline]
    pub fn date(self) -> Date {
        Date(self.0.div_euclid(DAY) as i32)
    }

    /// Appends RFC 3339 in UTC, with no, three or six digits of fraction.
    pub fn write(self, out: &mut Vec<u8>) {
        self.date().write(out);
        self.write_clock(out);
    }

    /// Appends what follows the date, from `T` to `Z`.
    #[inline]
    pub fn write_clock(self, out: &mut Vec<u8>) {
        let of_day = self.0.rem_euclid(DAY);
        let [hour, minute, second] = [of_day / HOUR, of_day / MINUTE % 60, of_day / SECOND % 60].map(digits::<2>);
        out.extend_from_slice(&[b'T', hour[0], hour[1], b':', minute[0], minute[1], b':', second[0], second[1]]);
        let fraction = of_day % SECOND;
        if fraction != 0 {
            out.push(b'.');
            out.extend_from_slice(&digits::<3>(fraction / 1000));
            if fraction % 1000 != 0 {
                out.extend_from_slice(&digits::<3>(fraction % 1000));
            }
        }
        out.push(b'Z');
    }
}

/// A calendar day, counted from 1970-01-01.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Date(pub i32);

// Counting years from 1 March puts the leap day last. The calendar repeats every 400 years.
// jiff has these conversions too, but only for four-digit years, and a time plus an interval may leave them.
const DAYS_IN_400_YEARS: i64 = 146_097;
const DAYS_FROM_MARCH_OF_YEAR_0: i64 = 719_468;

impl Date {
    /// The caller has checked that the month has this day.
    pub fn from_civil(year: i32, month: u8, day: u8) -> Self {
        let year = i64::from(year) - i64::from(month <= 2);
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        let day_of_year = (153 * ((i64::from(month) + 9) % 12) + 2) / 5 + i64::from(day) - 1;
        Self((365 * year + leap_days + day_of_year - DAYS_FROM_MARCH_OF_YEAR_0) as i32)
    }

    /// The year, month and day.
    pub fn civil(self) -> (i32, u8, u8) {
        let days = i64::from(self.0) + DAYS_FROM_MARCH_OF_YEAR_0;
        let (cycle, of_cycle) = (days.div_euclid(DAYS_IN_400_YEARS), days.rem_euclid(DAYS_IN_400_YEARS));
        let (century, of_century) =
            ((4 * of_cycle + 3) / DAYS_IN_400_YEARS, (4 * of_cycle + 3) % DAYS_IN_400_YEARS / 4);
        let (year, of_year) = ((4 * of_century + 3) / 1461, (4 * of_century + 3) % 1461 / 4);
        let from_march = (5 * of_year + 2) / 153;
        let month = (from_march + 2) % 12 + 1;
        let year = 400 * cycle + 100 * century + year + i64::from(month <= 2);
        (year as i32, month as u8, (of_year - (153 * from_march + 2) / 5 + 1) as u8)
    }

    /// Midnight in UTC.
    pub fn start(self) -> Time {
        Time(i64::from(self.0).saturating_mul(DAY))
    }

    /// Appends `YYYY-MM-DD`.
    pub fn write(self, out: &mut Vec<u8>) {
        let (year, month, day) = self.civil();
        if (0..=9999).contains(&year) {
            out.extend_from_slice(&digits::<4>(year.into()));
        } else {
            out.extend_from_slice(format!("{year:+07}").as_bytes());
        }
        let [month, day] = [month.into(), day.into()].map(digits::<2>);
        out.extend_from_slice(&[b'-', month[0], month[1], b'-', day[0], day[1]]);
    }
}

#[inline]
fn digits<const N: usize>(number: i64) -> [u8; N] {
    let mut rest = number as u32;
    let mut digits = [b'0'; N];
    for digit in digits.iter_mut().rev() {
        *digit += (rest % 10) as u8;
        rest /= 10;
    }
    digits
}

macro_rules! show_by_writing {
    ($($kind:ty: $format:ident),*) => {$(
        impl fmt::$format for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut text = Vec::with_capacity(27);
                self.write(&mut text);
                f.pad(&String::from_utf8_lossy(&text))
            }
        }
    )*};
}

show_by_writing!(Time: Display, Time: Debug, Date: Display, Date: Debug);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn civil_dates_agree_with_jiff() {
        let mut expected = jiff::civil::date(1, 1, 1);
        for days in (Time::EARLIEST.date().0..Time::LATEST.date().0 - 37).step_by(37) {
            let civil = (i32::from(expected.year()), expected.month() as u8, expected.day() as u8);
            assert_eq!(Date(days).civil(), civil);
            assert_eq!(Date::from_civil(civil.0, civil.1, civil.2), Date(days));
            expected += jiff::Span::new().days(37);
        }
    }

    #[test]
    fn times_show_only_the_fraction_that_they_have() {
        assert_eq!(Time(0).to_string(), "1970-01-01T00:00:00Z");
        assert_eq!(Time(1_500_000).to_string(), "1970-01-01T00:00:01.500Z");
        assert_eq!(Time(-1).to_string(), "1969-12-31T23:59:59.999999Z");
        assert_eq!(Time::LATEST.plus(1).to_string(), "+010000-01-01T00:00:00Z");
    }

    #[test]
    fn the_ends_of_time_do_not_move() {
        assert_eq!(Time::END.plus(-DAY), Time::END);
        assert_eq!(Time::START.plus(DAY), Time::START);
        assert!(Time(5).plus(i64::MAX) < Time::END);
    }
}
