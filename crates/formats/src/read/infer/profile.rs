//! What the values of one column have shown so far.

use std::collections::BTreeSet;

use epzilla_model::read::{Calendar, quote};
use epzilla_model::{DAY, Micros, Time, Value};

use super::readings::{Readings, is_value};
use crate::read::field::is_like_null;
use crate::read::number::Mark;

#[derive(Clone, Default)]
pub(super) struct Profile {
    /// Without those that are empty or among `null_words`.
    pub values: u64,
    /// The readings that every value has fitted, in their order.
    pub fits: Vec<Fit>,
    /// Spellings such as `NA`, of which there are only so many.
    pub null_words: BTreeSet<String>,
    /// The marks that some number showed to be decimal, and those that could also group digits.
    pub decimal_marks: BTreeSet<char>,
    pub doubtful_marks: BTreeSet<char>,
    /// How many values are words, and the first of them in quotes.
    pub words: u64,
    pub first_word: Option<String>,
    pub holds_objects: bool,
    pub has_elements: bool,
}

#[derive(Clone)]
pub(super) struct Fit {
    /// An index into the readings.
    pub reading: usize,
    pub greatest: Option<f64>,
    pub times: Times,
    /// Once a time has named no year.
    pub calendar: Option<Calendar>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Times {
    earliest: Time,
    latest: Time,
    pub disorder: Micros,
    pub has_time_of_day: bool,
    /// Even if they show a clock, as in `12:00:00 AM`.
    pub is_always_midnight: bool,
    /// Whether any is on another day than the first of a month.
    pub is_finer_than_months: bool,
}

impl Profile {
    /// Adds a cell, or the content of a JSON string.
    pub fn add(&mut self, text: &str, readings: &Readings) {
        if is_like_null(text) && !text.eq_ignore_ascii_case("nan") {
            if !self.null_words.contains(text) {
                self.null_words.insert(text.into());
            }
        } else if !text.trim().is_empty() {
            self.add_value(text.trim(), false, readings);
            match Mark::of(text.trim()) {
                Mark::Is(mark) => _ = self.decimal_marks.insert(mark),
                Mark::Doubtful(mark) => _ = self.doubtful_marks.insert(mark),
                Mark::Absent => {}
            }
        }
    }

    /// Adds a JSON value other than a string or `null`.
    pub fn add_token(&mut self, token: &str, readings: &Readings) {
        self.add_value(token, true, readings);
    }

    fn add_value(&mut self, text: &str, is_token: bool, readings: &Readings) {
        if self.values == 0 {
            self.fits = (0..readings.0.len()).map(Fit::new).collect();
        }
        self.values += 1;
        if !is_value(text) {
            self.words += 1;
            self.first_word.get_or_insert_with(|| quote(text));
        }
        self.fits.retain_mut(|fit| {
            let value = readings.0[fit.reading].read(text, is_token, fit);
            match &value {
                Some(Value::BigInt(number)) => fit.count(*number as f64),
                Some(Value::Double(number)) => fit.count(*number),
                Some(Value::Timestamp(time)) => fit.times.add(*time, text.contains(':')),
                Some(Value::Array(elements)) => self.has_elements |= !elements.is_empty(),
                _ => {}
            }
            value.is_some()
        });
    }
}

impl Fit {
    pub fn new(reading: usize) -> Self {
        Self { reading, greatest: None, times: Times::NONE, calendar: None }
    }

    fn count(&mut self, number: f64) {
        if number.is_finite() {
            self.greatest = Some(self.greatest.map_or(number, |greatest| greatest.max(number)));
        }
    }
}

impl Times {
    const NONE: Self = Self {
        earliest: Time::LATEST,
        latest: Time::EARLIEST,
        disorder: 0,
        has_time_of_day: false,
        is_always_midnight: true,
        is_finer_than_months: false,
    };

    pub fn add(&mut self, time: Time, shows_clock: bool) {
        (self.earliest, self.latest) = (self.earliest.min(time), self.latest.max(time));
        self.disorder = self.disorder.max(self.latest.0 - time.0);
        self.has_time_of_day |= time.0 % DAY != 0 || shows_clock;
        self.is_always_midnight &= time.0 % DAY == 0;
        self.is_finer_than_months |= time.date().civil().2 != 1;
    }

    pub fn span(&self) -> Micros {
        self.latest.0 - self.earliest.0
    }
}
