//! The answer to a `why`.

use serde::{Deserialize, Serialize};

use crate::{Name, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    /// For people, indented as a tree.
    pub lines: Vec<String>,
    /// What a program needs to draw it on a timeline, in the order of the lines.
    pub moments: Vec<Moment>,
    /// In a running system, the text of the trigger's version that it is about.
    pub sql: Option<String>,
}

/// An event or a deadline that a line names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// An index into the lines.
    pub line: usize,
    /// What it is to the alert, such as `event`, `witness`, `deadline` or a pattern's variable.
    pub role: String,
    /// `None` in a stream without `WATERMARK`.
    pub time: Option<Time>,
    /// Of an event.
    pub stream: Option<Name>,
    /// An event's whole text, unless that is very long.
    pub record: Option<String>,
}

impl Explanation {
    /// Adds a line, and the moment that it names.
    pub fn add(&mut self, line: String, moment: Option<Moment>) {
        self.moments.extend(moment.map(|moment| Moment { line: self.lines.len(), ..moment }));
        self.lines.push(line);
    }
}
