//! A date in one column and the time of day in another, which only together are the event's time.

use epzilla_model::read::{TimeReader, quote, zone};
use epzilla_model::{DAY, Micros, Type, Value};

use super::profile::{Fit, Times};
use super::readings::Readings;
use crate::read::field::is_like_null;
use crate::read::names::essence;

const DATE_WORDS: [&str; 7] = ["date", "day", "datum", "fecha", "data", "dia", "dt"];
const CLOCK_WORDS: [&str; 11] =
    ["timeofday", "time", "hour", "clock", "uhrzeit", "zeit", "hora", "heure", "ora", "tod", "tm"];
const ZONE_WORDS: [&str; 3] = ["utc", "gmt", "local"];
/// After so many, the readable times of day must be the majority.
const UNREADABLE_AT_FIRST: u64 = 100;

#[derive(Clone)]
pub(super) struct Pair {
    /// Places among the labels.
    pub date: usize,
    pub clock: usize,
    /// What their names have in common, such as `pickup`. `None` if they have no names.
    pub subject: Option<String>,
    /// The records that have both.
    pub values: u64,
    /// The readings under which every date has been a whole day. None is left once a time of day is not one.
    fits: Vec<Fit>,
    counts_hours: bool,
    /// With this, each time of day is a number that is filled up with zeros to so many digits: `930` is 09:30.
    pub digits: Option<usize>,
    longest: usize,
    /// How many times of day cannot be read, and the first of them in quotes.
    pub unreadable: u64,
    pub first_unreadable: Option<String>,
    /// Whether a name says UTC, or a time of day has its zone.
    pub knows_zone: bool,
}

/// `Date` and `Time`, or `pickup_date` and `pickup_time`, but not `date` and `response_time`. Each comes
/// once for each way of reading its times of day, the likeliest first.
pub(super) fn by_name(labels: &[&str], readings: &Readings) -> Vec<Pair> {
    let subjects = |words: &[&str]| {
        Vec::from_iter(labels.iter().enumerate().filter_map(|(place, label)| Some((place, subject(label, words)?))))
    };
    let clocks = subjects(&CLOCK_WORDS);
    let pair = |(date, subject): (usize, String)| {
        let with = |wanted: &str| clocks.iter().find(|(clock, other)| *clock != date && other == wanted);
        let &(clock, _) = with(&subject).or_else(|| with(""))?;
        let counts_hours = essence(labels[clock]).contains("hour");
        let knows_zone =
            [date, clock].iter().any(|&it| ["utc", "gmt"].iter().any(|word| essence(labels[it]).contains(word)));
        let pair = Pair { subject: Some(subject), counts_hours, knows_zone, ..Pair::new(date, clock, readings) };
        Some([None, Some(4), Some(6)].map(|digits| Pair { digits, ..pair.clone() }))
    };
    subjects(&DATE_WORDS).into_iter().filter_map(pair).flatten().collect()
}

/// Without names, any two neighbours may be a pair.
pub(super) fn by_position(columns: usize, readings: &Readings) -> Vec<Pair> {
    (1..columns).map(|clock| Pair::new(clock - 1, clock, readings)).collect()
}

/// The rest of a name that starts or ends with one of the words.
fn subject(label: &str, words: &[&str]) -> Option<String> {
    let name = essence(label);
    let without =
        |name: &str, word: &str| name.strip_suffix(word).or_else(|| name.strip_prefix(word)).map(String::from);
    let name = ZONE_WORDS.iter().find_map(|zone| without(&name, zone)).unwrap_or(name);
    words.iter().find_map(|word| without(&name, word))
}

impl Pair {
    fn new(date: usize, clock: usize, readings: &Readings) -> Self {
        let of_times = (0..readings.0.len()).filter(|&reading| readings.0[reading].ty == Type::Timestamp);
        Self {
            date,
            clock,
            subject: None,
            values: 0,
            fits: of_times.map(Fit::new).collect(),
            counts_hours: false,
            digits: None,
            longest: 0,
            unreadable: 0,
            first_unreadable: None,
            knows_zone: false,
        }
    }

    pub fn is_possible(&self) -> bool {
        !self.fits.is_empty()
    }

    pub fn add(&mut self, date: &str, clock: &str, readings: &Readings) {
        let (date, clock) = (date.trim(), clock.trim());
        if [date, clock].iter().any(|text| text.is_empty() || is_like_null(text)) {
            return;
        }
        let Some(since_midnight) = self.time_of_day(clock) else {
            self.unreadable += 1;
            self.first_unreadable.get_or_insert_with(|| quote(clock));
            // A number that does not fit shows that this is the wrong way to read them, and only names show a pair.
            if self.subject.is_none()
                || clock.parse::<f64>().is_ok()
                || self.digits.is_some() && clock.contains(':')
                || self.unreadable > self.values.max(UNREADABLE_AT_FIRST)
            {
                self.fits.clear();
            }
            return;
        };
        if self.values == 0 {
            let in_tokyo = TimeReader { format: None, zone: zone("+09:00").ok() };
            self.knows_zone |= in_tokyo.time(&format!("1970-01-01 {clock}")).is_ok_and(|time| time.0 == since_midnight);
        }
        self.longest = self.longest.max(clock.len());
        self.values += 1;
        self.fits.retain_mut(|fit| match readings.0[fit.reading].read(date, false, fit) {
            Some(Value::Timestamp(day)) if day.0 % DAY == 0 => {
                fit.times.add(day.plus(since_midnight), true);
                true
            }
            _ => false,
        });
    }

    /// It is read as the computed column will read it. A bare number is rather a duration, unless it is called an hour.
    fn time_of_day(&self, text: &str) -> Option<Micros> {
        if let Some(digits) = self.digits {
            let is_meant = text.len() <= digits && text.bytes().all(|byte| byte.is_ascii_digit());
            let time = is_meant.then(|| TimeReader::default().time(&format!("1970-01-01 {text:0>digits$}")).ok())?;
            return time.map(|time| time.0);
        }
        let is_meant = self.counts_hours
            || text.parse::<f64>().is_err()
            || self.subject.is_some() && matches!(text.len(), 4 | 6) && !text.contains('.');
        is_meant.then(|| TimeReader::default().time(&format!("1970-01-01 {text}")).ok())?.map(|time| time.0)
    }

    /// Of the whole times, if the dates are read in this way.
    pub fn times(&self, reading: usize) -> Option<Times> {
        let shows_hours = self.digits.is_none_or(|digits| self.longest + 1 >= digits);
        self.fits
            .iter()
            .find(|fit| fit.reading == reading && self.values > self.unreadable && shows_hours)
            .map(|fit| fit.times)
    }
}
