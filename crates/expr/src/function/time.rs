//! Operators and functions of timestamps, dates and intervals, in UTC.

use epzilla_model::{DAY, Date, HOUR, Interval, MINUTE, Micros, SECOND, Time, Type};

use super::arithmetic::divisor;
use super::calendar::{add_months, day_of_year, thursday, weekday};
use super::cast::double_to_integer;
use crate::Fault;
use crate::fault::Try;

table! {
    "+"(time: Time, length: Interval) -> Try<Time> = add(time, length);
    "+"(length: Interval, time: Time) -> Try<Time> = add(time, length);
    "-"(a: Time, b: Time) -> Interval = Interval::of(a.0.saturating_sub(b.0));
    "-"(time: Time, length: Interval) -> Try<Time> = add(time, negate(length)?);
    "+"(date: Date, days: i64) -> Try<Date> = add_days(date, days);
    "+"(days: i64, date: Date) -> Try<Date> = add_days(date, days);
    "-"(a: Date, b: Date) -> i64 = i64::from(a.0) - i64::from(b.0);
    "-"(date: Date, days: i64) -> Try<Date> = add_days(date, days.saturating_neg());
    "+"(a: Interval, b: Interval) -> Try<Interval> =
        interval(a.months.checked_add(b.months), a.micros.checked_add(b.micros));
    "-"(a: Interval, b: Interval) -> Try<Interval> =
        interval(a.months.checked_sub(b.months), a.micros.checked_sub(b.micros));
    "-"(length: Interval) -> Try<Interval> = negate(length);
    "*"(length: Interval, factor: f64) -> Try<Interval> = scale(length, factor, 1.0);
    "*"(factor: f64, length: Interval) -> Try<Interval> = scale(length, factor, 1.0);
    "/"(length: Interval, parts: f64) -> Try<Interval> = scale(length, 1.0, divisor(parts)?);
    "abs"(length: Interval) -> Try<Interval> = if length.nominal() < 0 { negate(length) } else { Ok(length) };

    "epoch"(time: Time) -> f64 = time.0 as f64 / SECOND as f64;
    "epoch"(length: Interval) -> f64 = total_micros(length) / SECOND as f64;
    "epoch_ms"(time: Time) -> i64 = time.0.div_euclid(1000);
    "epoch_ms"(length: Interval) -> i64 = (total_micros(length) / 1000.0) as i64;
    "epoch_ms"(millis: i64) -> Try<Time> = timestamp(millis.checked_mul(1000));
    "epoch_us"(time: Time) -> i64 = time.0;
    "to_timestamp"(seconds: f64) -> Try<Time> = timestamp(double_to_integer(seconds * SECOND as f64));
    "make_date"(year: i64, month: i64, day: i64) -> Try<Date> = make_date(year, month, day);
    "make_interval"(years: i64, months: i64, weeks: i64, days: i64, hours: i64, mins: i64, secs: f64) -> Try<Interval> = {
        let total = |parts: &[(i64, i64)]| parts.iter().map(|&(count, unit)| i128::from(count) * i128::from(unit)).sum::<i128>();
        let micros = double_to_integer(secs * SECOND as f64)
            .map(|micros| total(&[(weeks, 7 * DAY), (days, DAY), (hours, HOUR), (mins, MINUTE), (micros, 1)]));
        interval(total(&[(years, 12), (months, 1)]).try_into().ok(), micros.and_then(|micros| micros.try_into().ok()))
    };

    "millennium"(time: Time) -> i64 = (year(time.date()) + 999).div_euclid(1000);
    "century"(time: Time) -> i64 = (year(time.date()) + 99).div_euclid(100);
    "decade"(time: Time) -> i64 = year(time.date()).div_euclid(10);
    "year"(time: Time) -> i64 = year(time.date());
    "quarter"(time: Time) -> i64 = time.date().civil().1.div_ceil(3).into();
    "month"(time: Time) -> i64 = time.date().civil().1.into();
    "day"(time: Time) -> i64 = time.date().civil().2.into();
    "hour"(time: Time) -> i64 = time.0.rem_euclid(DAY) / HOUR;
    "minute"(time: Time) -> i64 = time.0.rem_euclid(HOUR) / MINUTE;
    "second"(time: Time) -> i64 = time.0.rem_euclid(MINUTE) / SECOND;
    "millisecond"(time: Time) -> i64 = time.0.rem_euclid(MINUTE) / 1000;
    "microsecond"(time: Time) -> i64 = time.0.rem_euclid(MINUTE);
    "dayofweek"(time: Time) -> i64 = weekday(time.date()) % 7;
    "isodow"(time: Time) -> i64 = weekday(time.date());
    "dayofyear"(time: Time) -> i64 = day_of_year(time.date());
    "week"(time: Time) -> i64 = (day_of_year(thursday(time.date())) + 6) / 7;
    "isoyear"(time: Time) -> i64 = year(thursday(time.date()));

    "year"(length: Interval) -> i64 = (length.months / 12).into();
    "month"(length: Interval) -> i64 = (length.months % 12).into();
    "day"(length: Interval) -> i64 = length.micros / DAY;
    "hour"(length: Interval) -> i64 = length.micros % DAY / HOUR;
    "minute"(length: Interval) -> i64 = length.micros % HOUR / MINUTE;
    "second"(length: Interval) -> i64 = length.micros % MINUTE / SECOND;
    "millisecond"(length: Interval) -> i64 = length.micros % MINUTE / 1000;
    "microsecond"(length: Interval) -> i64 = length.micros % MINUTE;
}

fn year(date: Date) -> i64 {
    date.civil().0.into()
}

/// A computed time lies in the years that an event may carry.
fn timestamp(micros: Option<Micros>) -> Try<Time> {
    let time = micros.map(Time).filter(|time| (Time::EARLIEST..=Time::LATEST).contains(time));
    time.ok_or_else(|| Fault::out_of_range(Type::Timestamp))
}

fn interval(months: Option<i32>, micros: Option<Micros>) -> Try<Interval> {
    let both = months.zip(micros).ok_or_else(|| Fault::out_of_range(Type::Interval));
    both.map(|(months, micros)| Interval { months, micros })
}

fn add(time: Time, length: Interval) -> Try<Time> {
    timestamp(add_months(time, length.months).and_then(|time| time.0.checked_add(length.micros)))
}

fn add_days(date: Date, days: i64) -> Try<Date> {
    let start = timestamp(days.saturating_add(date.0.into()).checked_mul(DAY));
    start.map(Time::date).map_err(|_| Fault::out_of_range(Type::Date))
}

fn negate(length: Interval) -> Try<Interval> {
    interval(length.months.checked_neg(), length.micros.checked_neg())
}

/// As in PostgreSQL, a fraction of a month becomes days, at 30 a month.
fn scale(length: Interval, factor: f64, parts: f64) -> Try<Interval> {
    let months = f64::from(length.months) * factor / parts;
    let micros = length.micros as f64 * factor / parts + months.fract() * (30 * DAY) as f64;
    interval(double_to_integer(months.trunc()).and_then(|months| months.try_into().ok()), double_to_integer(micros))
}

/// As in PostgreSQL, a year counts as 365.25 days and any other month as 30.
fn total_micros(length: Interval) -> f64 {
    let days = f64::from(length.months / 12) * 365.25 + f64::from(length.months % 12) * 30.0;
    days * DAY as f64 + length.micros as f64
}

fn make_date(year: i64, month: i64, day: i64) -> Try<Date> {
    let date = || {
        let civil = (i32::try_from(year).ok()?, u8::try_from(month).ok()?, u8::try_from(day).ok()?);
        let date = Date::from_civil(civil.0, civil.1, civil.2);
        ((1..=9999).contains(&year) && date.civil() == civil).then_some(date)
    };
    date().ok_or_else(|| Fault::new(format!("{year}-{month:02}-{day:02} is not a date")))
}
