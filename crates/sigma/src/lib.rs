//! Turns [Sigma](https://sigmahq.io) detection rules into a rules file. `docs/sigma.md` says what each part means.
//!
//! Internal to epzilla: this crate has no stable API. It reads no file and prints nothing.
//!
//! ```text
//! stream                      view of a log source             trigger of a rule
//! the fields, as text   -->   the source's events, with  -->   the condition, or a window or
//! and the whole record        fields in searchable forms       pattern for a correlation
//! ```
//!
//! The file is written from the right. A rule's condition asks its view for each field in some form, the view asks the
//! [`Mapping`] where events have that field, and the stream declares what the views have asked for.
//!
//! ```
//! use epzilla_sigma::{Options, convert};
//! use epzilla_sql::Source;
//!
//! let text = r"
//! title: Whoami
//! detection:
//!   selection: {Image|endswith: '\WhoAmI.exe'}
//!   condition: selection";
//! let conversion = convert(&[Source { name: "whoami.yml".into(), text: text.into() }], &Options::new("events"))?;
//! assert!(conversion.sql.contains(r"WHERE contains(Image, '\whoami.exe¦')"));
//! # Ok::<(), String>(())
//! ```

mod convert;
mod correlation;
mod detection;
mod documents;
mod form;
mod item;
mod logic;
mod mapping;
mod numbers;
mod pattern;
mod regex;
mod sources;
mod sql;
mod stream;
#[cfg(test)]
mod tests;
mod triggers;
mod view;

use std::collections::BTreeMap;
use std::fmt;

pub use convert::convert;
use epzilla_model::{Micros, SECOND};
pub use mapping::Mapping;

/// The error is a reason, in words for the user.
type Outcome<T> = Result<T, String>;

pub struct Options {
    /// For the rules that the mapping sends to no other. It must need no quotes.
    pub stream: String,
    pub mapping: Mapping,
    /// The path of the events' time, in place of the mapping's.
    pub time: Option<String>,
    /// The watermark's.
    pub delay: Micros,
}

impl Options {
    pub fn new(stream: &str) -> Self {
        Self { stream: stream.into(), mapping: Mapping::default(), time: None, delay: 5 * SECOND }
    }
}

pub struct Conversion {
    /// It compiles. Without any trigger it is empty.
    pub sql: String,
    pub triggers: usize,
    /// The number of rules that only serve a correlation.
    pub parts: usize,
    /// The log sources that the mapping leaves out, each with its number of rules.
    pub unlisted: BTreeMap<String, usize>,
    /// One for each rule that cannot be converted.
    pub failures: Vec<Note>,
    pub warnings: Vec<Note>,
}

/// Something to say about a rule.
#[derive(Debug)]
pub struct Note {
    /// The file, and the line on which the rule starts.
    pub place: String,
    pub title: Option<String>,
    pub text: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.title {
            Some(title) => write!(f, "{}: \"{title}\": {}", self.place, self.text),
            None => write!(f, "{}: {}", self.place, self.text),
        }
    }
}
