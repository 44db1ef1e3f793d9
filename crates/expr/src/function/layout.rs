//! The formats of `strftime` and `strptime`: written as in DuckDB, and translated once for jiff.

use epzilla_model::read::{TimeFormat, TimeReader, quote};
use epzilla_model::{Text, Time};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::fault::Try;
use crate::pattern::check_size;

/// The letters that mean the same to both.
const SHARED: &str = "aAbBdDeFGhHIjmMpRSTuUVwWyY%";
/// The others, with what writes them and what reads them.
const TRANSLATED: &[(char, &str, &str)] = &[
    ('c', "%F %T", "%F %T"),
    ('x', "%F", "%F"),
    ('X', "%T", "%T"),
    ('g', "%3f", "%f"),
    ('f', "%6f", "%f"),
    ('n', "%9f", "%f"),
    ('z', "+00", "%z"),
    ('Z', "UTC", "%Q"),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub source: Text,
    writing: String,
    reading: String,
    has_year: bool,
    pub has_zone: bool,
}

impl Layout {
    pub fn new(source: &str) -> Try<Self> {
        Self::with_letters(source).map(|(layout, _)| layout)
    }

    /// With the letter of each of its codes.
    fn with_letters(source: &str) -> Try<(Self, String)> {
        check_size(source)?;
        let (mut writing, mut reading, mut letters) = (String::new(), String::new(), String::new());
        let mut rest = source;
        while let Some((plain, after)) = rest.split_once('%') {
            let unpadded = after.strip_prefix('-').filter(|after| after.starts_with(|c| "dHIjmMSy".contains(c)));
            let mut chars = unpadded.unwrap_or(after).chars();
            let letter = chars.next().unwrap_or(' ');
            let code = &rest[plain.len()..rest.len() - chars.as_str().len()];
            let (write, read) = match TRANSLATED.iter().find(|(known, ..)| *known == letter) {
                Some(&(_, write, read)) => (write, read),
                None if SHARED.contains(letter) => (code, code),
                None => return Err(Fault::new(format!("{} means nothing in a time format", quote(code)))),
            };
            writing.extend([plain, write]);
            reading.extend([plain, read]);
            letters.push(letter);
            rest = chars.as_str();
        }
        let has_year = letters.contains(|c| "cxDFGyY".contains(c));
        let reading = [if has_year { "" } else { "%Y " }, &reading, rest].concat();
        let has_zone = letters.contains(['z', 'Z']);
        Ok((Self { source: source.into(), writing: writing + rest, reading, has_year, has_zone }, letters))
    }

    pub(super) fn write(&self, time: Time) -> Try<Text> {
        let clock = DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(SignedDuration::from_micros(time.0));
        let text = clock.and_then(|clock| jiff::fmt::strtime::format(&self.writing, clock));
        text.map(Text::from).map_err(|_| Fault::new(format!("cannot write {time} as {}", quote(&self.source))))
    }

    /// As in DuckDB, a time without a year is in 1900.
    fn read(&self, text: &str) -> Option<Time> {
        let reader = TimeReader { format: Some(TimeFormat::Layout(self.reading.clone())), zone: None };
        if self.has_year { reader.time(text) } else { reader.time(&format!("1900 {text}")) }.ok()
    }
}

/// Whether a format of `strptime` reads a month and no year.
pub fn lacks_year(format: &str) -> bool {
    Layout::with_letters(format)
        .is_ok_and(|(layout, letters)| !layout.has_year && letters.contains(|c| "bBhmj".contains(c)))
}

/// Reads a time by the first layout that fits.
pub(super) fn read(layouts: &[Layout], text: &str) -> Try<Time> {
    layouts.iter().find_map(|layout| layout.read(text.trim())).ok_or_else(|| {
        let formats: Vec<_> = layouts.iter().map(|layout| quote(&layout.source)).collect();
        let (text, formats) = (quote(text), formats.join(" or "));
        Fault::new(format!("{text} is not a time of the format {formats}; `try_strptime` gives NULL instead"))
    })
}
