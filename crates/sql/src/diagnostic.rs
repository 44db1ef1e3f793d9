//! Mistakes in the rules: where they are, what to do about them, and how they are shown.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

/// A rules file, or the text of a query given on the command line.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// The bytes from `start` to `end` of the source at index `file`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The smallest span that covers both.
    #[must_use]
    pub fn to(self, other: Self) -> Self {
        Self { file: self.file, start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub span: Span,
    /// A few words beside the underlined text.
    pub label: Option<String>,
    /// What to do about it.
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn error(span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, message: message.into(), span, label: None, help: None }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(span, message) }
    }

    #[must_use]
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Orders them as the sources are, without repeats: what is planned twice, such as a `WITH` query, repeats its
/// mistakes.
pub fn tidy(diagnostics: &mut Vec<Diagnostic>) {
    diagnostics.sort_by(|a, b| (a.span.file, a.span.start, &a.message).cmp(&(b.span.file, b.span.start, &b.message)));
    diagnostics.dedup_by(|a, b| a.span == b.span && a.message == b.message);
}

/// The candidate that `word` is most likely a slip for, in any letter case. The first wins a tie.
pub fn did_you_mean<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    const LONGEST_WORD: usize = 64;
    let word = word.to_lowercase();
    let length = word.chars().count();
    if length > LONGEST_WORD {
        return None;
    }
    let slips = (length + 1) / 3;
    let scored = candidates.into_iter().filter_map(|candidate| {
        let near = candidate.as_ref().chars().count().abs_diff(length) <= slips;
        let distance = near.then(|| strsim::osa_distance(&word, &candidate.as_ref().to_lowercase()))?;
        (distance <= slips).then_some((distance, candidate))
    });
    scored.min_by_key(|(distance, _)| *distance).map(|(_, candidate)| candidate)
}

/// How many characters are shown of a message, and of a source line before and from the start of a span.
const SHOWN_MESSAGE: usize = 1000;
const SHOWN_BEFORE: usize = 120;
const SHOWN_AFTER: usize = 160;

/// Shows each diagnostic with its place and its source line. Nothing in a source reaches a terminal as an escape.
pub fn render(diagnostics: &[Diagnostic], sources: &[Source], color: bool) -> String {
    let renderer = if color { Renderer::styled() } else { Renderer::plain() };
    let renderer = renderer.term_width(4 * (SHOWN_BEFORE + SHOWN_AFTER));
    let mut order: Vec<usize> = (0..diagnostics.len()).collect();
    order.sort_by_key(|&index| diagnostics[index].span);

    let mut shown = vec![String::new(); diagnostics.len()];
    let mut cursor = Cursor::at_start(0);
    for index in order {
        let diagnostic = &diagnostics[index];
        if cursor.file != diagnostic.span.file {
            cursor = Cursor::at_start(diagnostic.span.file);
        }
        let excerpt = sources.get(cursor.file as usize).map(|source| cursor.excerpt(source, diagnostic.span));
        shown[index] = render_one(&renderer, diagnostic, excerpt.as_ref());
    }
    shown.join("\n")
}

fn render_one(renderer: &Renderer, diagnostic: &Diagnostic, excerpt: Option<&Excerpt>) -> String {
    let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
    let mut group = annotate_snippets::Group::with_title(level.primary_title(printable(&diagnostic.message)));
    if let Some(excerpt) = excerpt {
        let label = diagnostic.label.as_deref().map(printable);
        let mark = AnnotationKind::Primary.span(excerpt.marked.clone()).label(label);
        let snippet = Snippet::source(&excerpt.text).line_start(excerpt.line).annotation(mark);
        group = if excerpt.starts_line {
            group.element(snippet.path(&excerpt.name))
        } else {
            group.element(Origin::path(&excerpt.name).line(excerpt.line).char_column(excerpt.column)).element(snippet)
        };
    }
    if let Some(help) = &diagnostic.help {
        group = group.element(Level::HELP.message(printable(help)));
    }
    renderer.render(&[group]) + "\n"
}

fn printable(text: &str) -> String {
    let mut chars = text.chars().map(|c| if c.is_whitespace() { ' ' } else { harmless(c) });
    let shown: String = chars.by_ref().take(SHOWN_MESSAGE).collect();
    if chars.next().is_some() { shown + "..." } else { shown }
}

/// Replaces what could steer a terminal or reorder a line.
fn harmless(c: char) -> char {
    let steers = c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if steers && c != '\t' { char::REPLACEMENT_CHARACTER } else { c }
}

/// The line on which a span starts, or the part of a long line around it.
struct Excerpt {
    name: String,
    line: usize,
    column: usize,
    starts_line: bool,
    text: String,
    marked: Range<usize>,
}

/// A place in a source. It only moves forward, so any number of diagnostics costs one pass over the text.
struct Cursor {
    file: u32,
    offset: usize,
    line: usize,
    column: usize,
}

impl Cursor {
    fn at_start(file: u32) -> Self {
        Self { file, offset: 0, line: 1, column: 1 }
    }

    fn excerpt(&mut self, source: &Source, span: Span) -> Excerpt {
        let start = source.text.floor_char_boundary(span.start as usize);
        let (before, after) = source.text.split_at(start);
        let passed = &before[self.offset..];
        for c in if self.offset == 0 { passed.trim_start_matches('\u{feff}') } else { passed }.chars() {
            (self.line, self.column) = if c == '\n' { (self.line + 1, 1) } else { (self.line, self.column + 1) };
        }
        self.offset = start;

        let starts_line = self.column <= SHOWN_BEFORE;
        let lead: Vec<char> = before.chars().rev().take((self.column - 1).min(SHOWN_BEFORE)).collect();
        let mut text = String::from(if starts_line { "" } else { "..." });
        text.extend(lead.into_iter().rev().map(harmless));
        let mut marked = text.len()..text.len();
        for (count, (offset, c)) in after.char_indices().take_while(|(_, c)| !matches!(c, '\n' | '\r')).enumerate() {
            if count == SHOWN_AFTER {
                text.push_str("...");
                break;
            }
            text.push(harmless(c));
            if start + offset < span.end as usize {
                marked.end = text.len();
            }
        }
        Excerpt { name: printable(&source.name), line: self.line, column: self.column, starts_line, text, marked }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn show(text: &str, blamed: &str) -> String {
        let start = text.find(blamed).unwrap() as u32;
        let span = Span { file: 0, start, end: start + blamed.len() as u32 };
        let diagnostic = Diagnostic::error(span, "no such column").label("here").help("did you mean `kind`?");
        render(&[diagnostic], &[Source { name: "rules.sql".into(), text: text.into() }], false)
    }

    #[test]
    fn a_mistake_shows_its_place_its_line_and_a_hint() {
        let expected = "\
error: no such column
 --> rules.sql:2:8
  |
2 | SELECT knd FROM e;
  |        ^^^ here
  |
  = help: did you mean `kind`?
";
        assert_eq!(show("\u{feff}-- größe\r\nSELECT knd FROM e;\r\n", "knd"), expected);
    }

    #[test]
    fn columns_count_characters_and_escapes_are_disarmed() {
        let shown = show("\u{feff}\t'é\u{1b}[2J\u{9b}' knd", "knd");
        assert!(shown.contains("rules.sql:1:11"), "{shown}");
        assert!(!shown.contains(['\u{1b}', '\u{9b}']));
    }

    #[test]
    fn a_huge_line_is_cut_and_keeps_its_column() {
        let shown = show(&format!("{0}knd{0}", "é".repeat(50_000)), "knd");
        assert!(shown.contains("rules.sql:1:50001") && shown.contains("knd") && shown.len() < 1500, "{shown}");
    }

    #[test]
    fn only_near_words_are_suggested() {
        let suggest = |word| did_you_mean(word, ["k", "kind", "amount"]);
        assert_eq!(["knd", "AMUONT", "x", "price"].map(suggest), [Some("kind"), Some("amount"), None, None]);
    }
}
