//! What follows the clock in a log's times: `PM`, a zone, and a year, as in `Oct 25 1:55:36 PM PDT 2019`.
//!
//! Each of them may also be the first word of a message, as in `13:55:36 -12 dBm`. So all the lines are compared, and
//! the pattern gets only the endings that this log shows. Where the lines do not settle it, there is a doubt.

use std::collections::BTreeSet;

use epzilla_model::read::{TimeReader, quote, zone, zone_abbreviations};
use regex::{Captures, Regex};

const HALF_OF_DAY: &str = r" ?(?i:[ap]m\b|[ap]\.m\.)";
/// It touches the clock or the word for UTC, so it can be nothing else.
const CLOSE_OFFSET: &str = r"Z\b|[+-]\d\d(?::?\d\d)?\b";
const NAMED_OFFSET: &str = r" (?:GMT|UTC)[+-]\d\d?(?::?\d\d)?\b";
const LONG_OFFSET: &str = r" [+-](?:0\d|1[0-4]):?[034][05]\b";
const SHORT_OFFSET: &str = r" [+-](?:0\d|1[0-4])\b";
const ABBREVIATION: &str = r" [A-Z]{3,4}\b";
const YEAR: &str = r" (?:19|20)\d\d\b";

/// A layout of times with the endings that a log has.
pub(super) struct WholeTime {
    pub regex: String,
    pub format: Option<String>,
    pub doubts: Vec<String>,
}

pub(super) fn complete(clock: &str, format: Option<&str>, lines: &[&str]) -> WholeTime {
    let mut time = WholeTime { regex: clock.into(), format: format.map(String::from), doubts: Vec::new() };
    let endings = format!(
        r"(?<clock>{clock})(?<digits>[.,:]\d+)?(?<half>{HALF_OF_DAY})?(?:(?<close>{CLOSE_OFFSET})|(?<named>{NAMED_OFFSET})|(?<long>{LONG_OFFSET})|(?<short>{SHORT_OFFSET}))?(?:(?<region> [A-Z]\w+/[\w/+-]+)|(?<word>{ABBREVIATION}))?(?<year>{YEAR})?"
    );
    let Ok(endings) = Regex::new(&endings) else { return time };
    let seen = Seen(lines.iter().filter_map(|line| endings.captures(line)).collect());
    if seen.is_usual("digits") {
        time.leave(&seen, "digits");
    }
    if seen.is_usual("half") {
        time.regex += &format!("(?:{HALF_OF_DAY})?");
        time.format = time.format.map(|format| format.replace("%H", "%I") + " %p");
    } else {
        time.leave(&seen, "half");
    }
    let has_zone = time.add_zone(&seen);
    if seen.is_usual("year") && TimeReader::default().yearless(&seen.0[0]["clock"]).is_some() {
        if has_zone || !seen.is_usual("word") {
            time.regex += &format!("(?:{YEAR})?");
        } else {
            time.leave(&seen, "year");
        }
    }
    time
}

/// The first time in each line that has one.
struct Seen<'a>(Vec<Captures<'a>>);

impl<'a> Seen<'a> {
    fn all(&self, ending: &str) -> Vec<&'a str> {
        self.0.iter().filter_map(|time| time.name(ending)).map(|found| found.as_str().trim()).collect()
    }

    fn is_usual(&self, ending: &str) -> bool {
        2 * self.all(ending).len() > self.0.len()
    }
}

impl WholeTime {
    fn leave(&mut self, seen: &Seen, ending: &str) {
        if let Some(text) = seen.all(ending).first() {
            self.doubts.push(format!(
                "{} after a time is left in the message; if it belongs to the time, add it to the group `ts`",
                quote(text)
            ));
        }
    }

    /// Returns whether the times have any.
    fn add_zone(&mut self, seen: &Seen) -> bool {
        let is_abbreviation = |word: &&str| zone_abbreviations().any(|(name, _)| name.eq_ignore_ascii_case(word));
        let words = Vec::from_iter(seen.all("word").into_iter().filter(is_abbreviation));
        let regions = Vec::from_iter(seen.all("region").into_iter().filter(|name| zone(name).is_ok()));
        // Each way of writing a zone, and how many times have it.
        let mut ways =
            vec![(CLOSE_OFFSET.to_owned(), seen.all("close").len()), (NAMED_OFFSET.into(), seen.all("named").len())];
        for (ending, regex) in [("long", LONG_OFFSET), ("short", SHORT_OFFSET)] {
            if self.are_offsets(seen, ending) {
                ways.push((regex.into(), seen.all(ending).len()));
            }
        }
        let offsets: usize = ways.iter().map(|(_, count)| count).sum();
        if words.len() == seen.0.len() && offsets == 0 {
            self.regex += ABBREVIATION;
            self.format.iter_mut().for_each(|format| *format += " %Z");
            return true;
        }
        let areas = BTreeSet::from_iter(regions.iter().filter_map(|name| name.split('/').next()));
        ways.push((format!(r" (?:{})/[\w/+-]+", Vec::from_iter(areas).join("|")), regions.len()));
        ways.push((format!(r" (?:{})\b", with_other_seasons(&words).join("|")), words.len()));
        let with_zone: usize = ways.iter().map(|(_, count)| count).sum();
        if let Some(format) = &mut self.format {
            // A `FORMAT` has no optional parts.
            match ways.iter().find(|(_, count)| *count == seen.0.len()) {
                Some((regex, _)) => {
                    self.regex += &format!("(?:{regex})");
                    *format += if offsets > 0 { " %z" } else { " %Z" };
                }
                None if with_zone > 0 => self.doubts.push(
                    "only some times name a zone, which is left in the message; the option `timezone` sets one".into(),
                ),
                None => {}
            }
            return with_zone > 0;
        }
        let used = ways.iter().enumerate().filter(|(nth, (_, count))| *nth == 0 || *count > 0);
        self.regex += &format!("(?:{})?", Vec::from_iter(used.map(|(_, (regex, _))| regex.as_str())).join("|"));
        if (1..seen.0.len()).contains(&with_zone) {
            self.doubts.push(format!(
                "{with_zone} of the first {} times name a zone, and the others are in that of the option `timezone`, \
                 or else in UTC",
                seen.0.len()
            ));
        }
        with_zone > 0
    }

    /// Whether the signed numbers after a space are offsets. Nobody writes another number as `+03` or `-10:00`.
    fn are_offsets(&mut self, seen: &Seen, ending: &str) -> bool {
        let numbers = seen.all(ending);
        let Some(first) = numbers.first() else { return false };
        if 2 * numbers.iter().filter(|number| number[1..].starts_with('0') || number.contains(':')).count()
            >= numbers.len()
        {
            return true;
        }
        // A zone has at most a summer time and a winter time.
        if numbers.len() < seen.0.len() || BTreeSet::from_iter(&numbers).len() > 2 {
            self.leave(seen, ending);
            return false;
        }
        self.doubts.push(format!(
            "{} after a time is read as its offset from UTC; if it is not, take it out of the group `ts`",
            quote(first)
        ));
        true
    }
}

/// `PST` for `PDT` and `CEST` for `CET`, so that the pattern still fits when the clocks have changed.
fn with_other_seasons(words: &[&str]) -> Vec<String> {
    let place = |word: &str| match word {
        "BST" => "GM".to_owned(),
        _ => ["ST", "DT", "T"].iter().find_map(|season| word.strip_suffix(season)).unwrap_or(word).to_owned(),
    };
    let places = BTreeSet::from_iter(words.iter().map(|word| place(word)));
    zone_abbreviations()
        .map(|(name, _)| name.to_ascii_uppercase())
        .filter(|name| places.contains(&place(name)))
        .collect()
}
