//! Times and dates from text: epoch numbers, declared layouts, and zones.

use std::ops::Range;

use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::{Deserialize, Serialize};

use super::spelling::{self, Written};
use super::year::{LEAP_YEAR, Yearless};
use super::{number, quote};
use crate::{Date, Time};

/// A zone of the bundled IANA database, in any letter case, or an offset such as `+02:00`.
pub fn zone(name: &str) -> Result<TimeZone, String> {
    let fixed = || spelling::whole_offset(name).and_then(|seconds| Offset::from_seconds(seconds).ok());
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).or_else(|| fixed().map(TimeZone::fixed)).ok_or_else(
        || {
            format!(
                "{} is not a time zone; use a name such as 'Europe/Berlin' or an offset such as '+02:00'",
                quote(name)
            )
        },
    )
}

/// What a column's `FORMAT` says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TimeFormat {
    /// A count of units since 1970.
    Epoch { unit_ns: i64 },
    /// In jiff's dialect of strftime.
    Layout(String),
}

const EPOCHS: [(&str, i64); 4] =
    [("epoch_s", 1_000_000_000), ("epoch_ms", 1_000_000), ("epoch_us", 1000), ("epoch_ns", 1)];

/// At the end of a layout: milliseconds without leading zeros, so that `35:11` is 35.011 seconds.
const BARE_MILLISECONDS: &str = "%-g";

impl TimeFormat {
    /// Every layout also takes a time in ISO 8601 that ends with this, as in RFC 9557. So a program can send an instant
    /// whole, although the layout may have no fraction, year or zone.
    pub const IN_UTC: &str = "Z[UTC]";

    pub fn parse(text: &str) -> Result<Self, String> {
        if let Some(&(_, unit_ns)) = EPOCHS.iter().find(|(name, _)| text.eq_ignore_ascii_case(name)) {
            return Ok(Self::Epoch { unit_ns });
        }
        let layout = text.replace("%g", "%f").replace(".%f", "%.f").replace("%Z", "%Q");
        // A layout is good if it can read back a date that it wrote.
        let sample = jiff::Timestamp::constant(1_700_000_000, 5_000_000).to_zoned(TimeZone::UTC);
        let written =
            strtime::format(layout.replace(BARE_MILLISECONDS, "5"), &sample).map_err(|error| error.to_string());
        match written.and_then(|written| {
            by_layout(&layout, &written, None).or_else(|cause| yearless_by_layout(&layout, &written, None).ok_or(cause))
        }) {
            Ok(_) => Ok(Self::Layout(layout)),
            Err(cause) => Err(format!(
                "{} is not a time format ({cause}); use a layout with a date, such as '%d/%m/%Y %H:%M:%S', \
                 or epoch_s, epoch_ms, epoch_us or epoch_ns",
                quote(text)
            )),
        }
    }
}

/// Reads the times or dates of one column. By default: any unambiguous spelling, in UTC.
#[derive(Clone, Debug, Default)]
pub struct TimeReader {
    pub format: Option<TimeFormat>,
    /// The zone of times that name none.
    pub zone: Option<TimeZone>,
}

impl TimeReader {
    /// The result lies between `Time::EARLIEST` and `Time::LATEST`.
    #[inline]
    pub fn time(&self, text: &str) -> Result<Time, String> {
        in_range(self.written(text)?.instant(self.zone.as_ref())).ok_or_else(|| out_of_range(text))
    }

    /// What `time` gives for a reading of the clock that names no zone.
    pub fn of_clock(&self, clock: Time) -> Option<Time> {
        in_range(Written { clock: in_range(clock)?, offset_s: None }.instant(self.zone.as_ref()))
    }

    /// For a text that `time` or `date` refuses: what it says, if it lacks nothing but the year.
    pub fn yearless(&self, text: &str) -> Option<Yearless> {
        match &self.format {
            None => spelling::yearless(text, self.zone.as_ref()).map(Yearless),
            Some(TimeFormat::Layout(layout)) => yearless_by_layout(layout, text, self.zone.as_ref()).map(Yearless),
            Some(TimeFormat::Epoch { .. }) => None,
        }
    }

    /// The day as it is written, whatever time or zone follows it.
    pub fn date(&self, text: &str) -> Result<Date, String> {
        let compact = (self.format.is_none() && text.len() == 8).then(|| spelling::any(text, None).ok()).flatten();
        let written = compact.map_or_else(|| self.written(text), Ok)?;
        in_range(written.clock).map(Time::date).ok_or_else(|| out_of_range(text))
    }

    /// What `time` gives for the digits of `count`, where that is quick to tell.
    #[inline]
    pub fn epoch(&self, count: i64) -> Option<Time> {
        let unit_ns = match self.format {
            None if is_like_compact_time(count) => return None,
            None => guess_unit_ns(count)?,
            Some(TimeFormat::Epoch { unit_ns }) => unit_ns,
            Some(TimeFormat::Layout(_)) => return None,
        };
        in_range(Time(if unit_ns == 1 { count.div_euclid(1000) } else { count.checked_mul(unit_ns / 1000)? }))
    }

    /// As `epoch` for each of the counts, until one has no time. Gives the number that have.
    #[inline(always)]
    pub fn epochs(&self, counts: &[i64], times: &mut [Time]) -> usize {
        let (least, most) =
            counts.iter().fold((i64::MAX, 0), |(least, most), &count| (least.min(count), most.max(count)));
        // If the ends have one unit so have all, unless the counts that look like dates fit in between.
        if least > 0
            && most - least < COMPACT_MINUTES.end - COMPACT_MINUTES.start
            && let (Some(first), Some(last)) = (self.epoch(least), self.epoch(most))
            && let scale = first.0 / least
            && (scale * least, scale.checked_mul(most)) == (first.0, Some(last.0))
        {
            times.iter_mut().zip(counts).for_each(|(time, count)| *time = Time(count * scale));
            return counts.len();
        }
        times.iter_mut().zip(counts).map_while(|(time, &count)| self.epoch(count).map(|it| *time = it)).count()
    }

    /// Whether the text is in the ISO form, and all that differ from it only in their minutes and seconds have its offset.
    pub fn keeps_offset(&self, text: &str) -> bool {
        let written =
            spelling::iso(text.as_bytes()).filter(|_| self.format.is_none() && text.get(11..13) != Some("24"));
        written.is_some_and(|written| written.offset_s.is_some() || self.zone.is_none())
    }

    #[inline]
    fn written(&self, text: &str) -> Result<Written, String> {
        match &self.format {
            None => spelling::iso(text.as_bytes()).map_or_else(|| undeclared(text, self.zone.as_ref()), Ok),
            Some(TimeFormat::Epoch { unit_ns }) => match number::decimal(text) {
                Ok(count) => since_epoch(text, count, *unit_ns),
                Err(_) => Err(format!("{} is not the epoch number that the column's FORMAT announces", quote(text))),
            },
            Some(TimeFormat::Layout(_)) if let Some(written) = marked_as_utc(text) => Ok(written),
            Some(TimeFormat::Layout(layout)) => by_layout(layout, text, self.zone.as_ref())
                .map_err(|cause| format!("{} does not fit FORMAT {}: {cause}", quote(text), quote(layout))),
        }
    }
}

fn marked_as_utc(text: &str) -> Option<Written> {
    let clock = spelling::iso(text.strip_suffix(TimeFormat::IN_UTC)?.as_bytes())?;
    clock.offset_s.is_none().then_some(Written { offset_s: Some(0), ..clock })
}

fn undeclared(text: &str, home: Option<&TimeZone>) -> Result<Written, String> {
    let Ok(count) = number::decimal(text) else { return spelling::any(text, home) };
    let whole = count.to_i64().ok_or_else(|| out_of_range(text))?;
    let ambiguous = |why: &str| Err(format!("{} {why}", quote(text)));
    if is_like_compact_time(whole)
        && let Some((date, clock)) = text.split_at_checked(8)
        && let Ok(written) = spelling::any(&format!("{date}T{clock}"), None)
    {
        // Fourteen digits as milliseconds would lie centuries ahead, but twelve lie in the 1970s.
        return if clock.len() >= 6 {
            Ok(written)
        } else {
            ambiguous("can be read in two ways; give the column FORMAT '%Y%m%d%H%M' or FORMAT 'epoch_ms'")
        };
    }
    if text.find("E+").is_some_and(|digits| digits <= "1.23456".len()) {
        return ambiguous(
            "has lost digits in a spreadsheet; export it in full, or give the column FORMAT 'epoch_s' or 'epoch_ms'",
        );
    }
    match guess_unit_ns(whole) {
        Some(unit_ns) => since_epoch(text, count, unit_ns),
        None => ambiguous(
            "is too small a number to tell what time it means; give the column a FORMAT, such as 'epoch_s', \
             'epoch_ms' or '%Y%m%d', or export a spreadsheet's dates as text",
        ),
    }
}

/// `YYYYMMDDhhmm` and `YYYYMMDDhhmmss` in the years 1900 to 2099.
const COMPACT_MINUTES: Range<i64> = 190_000_000_000..210_000_000_000;
const COMPACT_SECONDS: Range<i64> = 19_000_000_000_000..21_000_000_000_000;

#[inline]
fn is_like_compact_time(count: i64) -> bool {
    COMPACT_MINUTES.contains(&count) || COMPACT_SECONDS.contains(&count)
}

/// Each unit covers the years 1973 to 5138.
#[inline]
fn guess_unit_ns(count: i64) -> Option<i64> {
    match count.unsigned_abs() {
        0..100_000_000 => None,
        100_000_000..100_000_000_000 => Some(1_000_000_000),
        100_000_000_000..100_000_000_000_000 => Some(1_000_000),
        100_000_000_000_000..100_000_000_000_000_000 => Some(1000),
        _ => Some(1),
    }
}

fn since_epoch(text: &str, count: Decimal, unit_ns: i64) -> Result<Written, String> {
    let nanos = count.checked_mul(unit_ns.into()).and_then(|nanos| nanos.round().to_i128());
    let micros = nanos.and_then(|nanos| i64::try_from(nanos.div_euclid(1000)).ok());
    micros.map(|micros| Written { clock: Time(micros), offset_s: Some(0) }).ok_or_else(|| out_of_range(text))
}

fn by_layout(layout: &str, text: &str, home: Option<&TimeZone>) -> Result<Written, String> {
    let (parts, abbreviation) = take_apart(layout, text)?;
    put_together(parts, abbreviation, home)
}

/// As if in `LEAP_YEAR`.
fn yearless_by_layout(layout: &str, text: &str, home: Option<&TimeZone>) -> Option<Written> {
    let (mut parts, abbreviation) = take_apart(layout, text).ok()?;
    if parts.year().is_some() || parts.month().is_none() || parts.day().is_none() {
        return None;
    }
    parts.set_year(Some(LEAP_YEAR)).ok()?;
    parts.set_weekday(None);
    put_together(parts, abbreviation, home).ok()
}

/// With the zone's abbreviation, which jiff does not know.
fn take_apart<'a>(layout: &str, text: &'a str) -> Result<(BrokenDownTime, Option<&'a str>), String> {
    if let Some(layout) = layout.strip_suffix(BARE_MILLISECONDS) {
        let (text, digits) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let millis =
            digits.parse::<i32>().ok().filter(|millis| *millis < 1000).ok_or("it ends with no milliseconds")?;
        let (mut parts, abbreviation) = take_apart(layout, text)?;
        parts.set_subsec_nanosecond(Some(millis * 1_000_000)).map_err(|error| error.to_string())?;
        return Ok((parts, abbreviation));
    }
    let is_abbreviation = |word: &&str| spelling::zone_abbreviations().any(|(name, _)| word.eq_ignore_ascii_case(name));
    if layout.contains("%Q")
        && let Some(word) = text.split(|c: char| !c.is_ascii_alphabetic() && c != '/').find(is_abbreviation)
        && let Ok(parts) = BrokenDownTime::parse(layout.replace("%Q", word), text)
    {
        return Ok((parts, Some(word)));
    }
    let parts = BrokenDownTime::parse(layout, text).or_else(|error| {
        // jiff's `%z` takes neither a colon, nor hours alone, nor `Z`.
        let with_colon = layout.replace("%z", "%:::z");
        let numeric = text.strip_suffix('Z').map(|rest| format!("{rest}+00:00"));
        BrokenDownTime::parse(with_colon, numeric.as_deref().unwrap_or(text)).map_err(|_| error.to_string())
    })?;
    Ok((parts, None))
}

fn put_together(
    mut parts: BrokenDownTime,
    abbreviation: Option<&str>,
    home: Option<&TimeZone>,
) -> Result<Written, String> {
    let mut read = || {
        if let Some(instant) = parts.timestamp() {
            return Ok(Written { clock: Time(instant.as_microsecond()), offset_s: Some(0) });
        }
        if parts.day().is_none() && parts.day_of_year().is_none() && parts.weekday().is_none() {
            parts.set_day(Some(1))?;
            parts.set_month(parts.month().or(Some(1)))?;
        }
        let clock = parts.to_datetime()?.duration_since(jiff::civil::date(1970, 1, 1).into());
        let clock = Time(clock.as_nanos().div_euclid(1000) as i64);
        let named = parts.iana_time_zone().map(TimeZone::get).transpose()?;
        let offset_s = parts.offset().map(Offset::seconds).or_else(|| named.map(|zone| offset_at(&zone, clock)));
        Ok(Written { clock, offset_s })
    };
    let written = read().map_err(|error: jiff::Error| error.to_string())?;
    let Some(word) = abbreviation.filter(|_| written.offset_s.is_none()) else { return Ok(written) };
    match spelling::abbreviated_offset(word, home, written.clock) {
        None => Err(format!("{word} has several meanings; set the option `timezone` to the place that is meant")),
        offset_s => Ok(Written { offset_s, ..written }),
    }
}

/// As in PostgreSQL, a reading that a change of the clocks skips or repeats means the later instant.
pub(super) fn offset_at(zone: &TimeZone, clock: Time) -> i32 {
    let as_utc = jiff::Timestamp::from_microsecond(clock.0).unwrap_or(jiff::Timestamp::MAX);
    match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(as_utc)).offset() {
        AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { after: offset, .. } => offset.seconds(),
    }
}

#[inline]
fn in_range(time: Time) -> Option<Time> {
    (Time::EARLIEST..=Time::LATEST).contains(&time).then_some(time)
}

fn out_of_range(text: &str) -> String {
    format!("{} lies outside the years 1 to 9999", quote(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(format: Option<&str>, zone_name: Option<&str>, text: &str) -> String {
        let format = format.map(|format| TimeFormat::parse(format).unwrap());
        let reader = TimeReader { format, zone: zone_name.map(|name| zone(name).unwrap()) };
        reader.time(text).map_or_else(|error| error, |time| time.to_string())
    }

    #[test]
    fn epochs_in_bulk_are_those_of_each_count() {
        let counts = [-5, 0, 1, 999, 1000, 99_999_999_999, 100_000_000_000, 189_999_999_999, 200_000_000_000];
        let counts = [&counts[..], &[210_000_000_000, 1_770_000_000_000, 1_770_000_000_001, i64::MAX]].concat();
        for format in [None, Some("epoch_s"), Some("epoch_ms"), Some("epoch_ns"), Some("%Y")] {
            let reader = TimeReader { format: format.map(|format| TimeFormat::parse(format).unwrap()), zone: None };
            for some in (1..=3).flat_map(|len| counts.windows(len)) {
                let mut times = [Time(0); 3];
                let count = reader.epochs(some, &mut times);
                let each: Vec<_> = some.iter().map_while(|&count| reader.epoch(count)).collect();
                assert_eq!(times[..count], each, "{format:?} {some:?}");
            }
        }
    }

    #[test]
    fn every_unambiguous_spelling_gives_the_same_instant() {
        let spellings = "2026-03-01T20:00:00Z|2026-03-01 20:00|2026/3/1 8:00 p.m.|2026-03-01t21:00:00,000+01|\
            20260301T200000Z|20260301200000|2026-03-01 15:00:00 -0500|2026-03-01 21:00 Europe/Berlin|\
            2026-03-01T21:00:00+01:00[Europe/Berlin]|Sun, 01 Mar 2026 20:00:00 GMT|Sun Mar  1 15:00:00 EST 2026|\
            March 1st, 2026 at 8 PM|01/Mar/2026:13:00:00 -0700|1-MAR-2026 20:00|01.03.2026 20:00|2026.03.01 20.00.00|\
            Sun Mar 01 2026 21:00:00 GMT+0100 (Central European Standard Time)|2026-03-01 20:00:00 +0000 UTC|\
            1772395200|1772395200000|1772395200000000|1772395200000000000|1772395200.0|1.7723952e9";
        for text in spellings.split('|') {
            assert_eq!(read(None, None, text), "2026-03-01T20:00:00Z", "{text}");
        }
        assert_eq!(read(None, None, "3/25/2026 12:30 AM"), "2026-03-25T00:30:00Z");
        assert_eq!(read(None, None, "2026-03-01T24:00:00"), "2026-03-02T00:00:00Z");
        assert_eq!(read(None, None, "2026-03-01 00:00:00.123456789"), "2026-03-01T00:00:00.123456Z");
    }

    #[test]
    fn what_is_ambiguous_names_format() {
        for text in [
            "03/04/2026 08:00",
            "46082.5",
            "20260301",
            "202603010800",
            "01-Mar-26",
            "1.77235E+12",
            "Mar 1 08:00",
            "soon",
        ] {
            assert!(read(None, None, text).contains("FORMAT"), "{text}");
        }
        for text in ["2026-02-30", "2026-03-01 25:00", "0000-01-01", "2026-03-01 13:00 AM", "2026-03-01 08:00 IST", ""]
        {
            assert!(TimeReader::default().time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_abbreviation_with_several_meanings_has_that_of_the_declared_zone() {
        assert_eq!(read(None, None, "2026-05-04 01:00:00.000 PDT"), "2026-05-04T08:00:00Z");
        assert_eq!(read(Some("%d/%m/%Y %H:%M %Z"), None, "04/05/2026 01:00 PDT"), "2026-05-04T08:00:00Z");
        assert_eq!(read(None, Some("America/Chicago"), "2026-11-01 01:30 CDT"), "2026-11-01T06:30:00Z");
        assert_eq!(read(None, Some("America/Chicago"), "2026-11-01 01:30 CST"), "2026-11-01T07:30:00Z");
        assert_eq!(read(None, Some("Asia/Shanghai"), "2026-11-01 09:30 CST"), "2026-11-01T01:30:00Z");
        assert!(read(None, Some("Europe/Berlin"), "2026-11-01 01:30 CST").contains("`timezone`"));
    }

    #[test]
    fn layouts_and_zones() {
        assert_eq!(read(Some("%d/%m/%Y"), Some("+02:00"), "03/04/2026"), "2026-04-02T22:00:00Z");
        assert_eq!(read(Some("%F %T.%f%z"), None, "2026-03-01 09:00:00.5+01:00"), "2026-03-01T08:00:00.500Z");
        assert_eq!(read(Some("%m/%d/%y %I:%M %p"), None, "3/4/26 1:05 PM"), "2026-03-04T13:05:00Z");
        assert_eq!(read(Some("%Y-%m"), None, "2026-03"), "2026-03-01T00:00:00Z");
        assert_eq!(read(Some("epoch_s"), Some("Asia/Tokyo"), "-1.5"), "1969-12-31T23:59:58.500Z");
        assert_eq!(read(None, Some("europe/berlin"), "2026-10-25 02:30"), "2026-10-25T01:30:00Z");
        assert_eq!(read(None, Some("Europe/Berlin"), "2026-03-29 02:30"), "2026-03-29T01:30:00Z");
        for layout in ["yyyy-MM-dd", "%H:%M", "%Y %!", "%"] {
            assert!(TimeFormat::parse(layout).is_err(), "{layout}");
        }
    }
}
