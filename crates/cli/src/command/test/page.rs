//! The text of a scenario file. Every piece of a scenario is a slice of it, and so knows its own place.

use std::iter;
use std::path::Path;

use epzilla_sql::{Diagnostic, Source, Span, did_you_mean};

pub struct Page<'a> {
    pub source: &'a Source,
    line_starts: Vec<usize>,
}

impl<'a> Page<'a> {
    pub fn new(source: &'a Source) -> Self {
        let line_starts = iter::once(0).chain(source.text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { source, line_starts }
    }

    pub fn path(&self) -> &'a Path {
        Path::new(&self.source.name)
    }

    /// Without folders.
    pub fn file_name(&self) -> &'a str {
        self.path().file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    fn offset(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.source.text.as_ptr().addr()
    }

    /// The text from the start of `first` to the end of `last`.
    pub fn between(&self, first: &str, last: &str) -> &'a str {
        &self.source.text[self.offset(first)..self.offset(last) + last.len()]
    }

    pub fn line(&self, part: &str) -> usize {
        self.line_starts.partition_point(|&start| start <= self.offset(part))
    }

    /// `file:line`.
    pub fn place(&self, part: &str) -> String {
        format!("{}:{}", self.source.name, self.line(part))
    }

    pub fn span(&self, part: &str) -> Span {
        Span { file: 0, start: self.offset(part) as u32, end: (self.offset(part) + part.len()) as u32 }
    }

    pub fn mistake(&self, part: &str, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.span(part), message)
    }

    /// `word` is none of the `known` things of its `kind`.
    pub fn unknown<'k>(&self, kind: &str, word: &str, known: impl Iterator<Item = &'k str> + Clone) -> Diagnostic {
        const LISTED: usize = 12;
        let listed: Vec<_> = known.clone().take(LISTED).collect();
        self.mistake(word, format!("there is no {kind} `{word}`")).help(match did_you_mean(word, known) {
            Some(near) => format!("did you mean `{near}`?"),
            None if listed.is_empty() => "define it under `rules`".into(),
            None => format!("use one of: {}", listed.join(", ")),
        })
    }
}

/// Makes a diagnostic about a text of its own point into the `home` from which that text was cut.
pub fn moved(diagnostic: Diagnostic, home: Span) -> Diagnostic {
    let Span { start, end, .. } = diagnostic.span;
    Diagnostic { span: Span { start: home.start + start, end: home.start + end, ..home }, ..diagnostic }
}
