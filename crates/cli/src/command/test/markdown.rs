//! Finds the fenced `scenario` blocks of a Markdown page.

pub struct Fenced<'a> {
    /// The last heading above it.
    pub heading: Option<&'a str>,
    pub opening: &'a str,
    /// Without the indentation of the fence.
    pub lines: Vec<&'a str>,
}

pub fn scenarios(text: &str) -> Vec<Fenced<'_>> {
    let (mut found, mut heading, mut lines) = (Vec::new(), None, text.lines());
    while let Some(line) = lines.next() {
        let Some((marks, language)) = fence(line) else {
            heading = line.strip_prefix('#').map(|title| title.trim_start_matches('#').trim()).or(heading);
            continue;
        };
        let closes = |line: &str| fence(line).is_some_and(|(end, rest)| end.starts_with(marks) && rest.is_empty());
        let content = lines.by_ref().take_while(|line| !closes(line));
        let content = content.map(|inner| &inner[indentation(inner).min(indentation(line))..]).collect();
        if language.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("scenario")) {
            found.push(Fenced { heading, opening: line.trim(), lines: content });
        }
    }
    found
}

/// In bytes.
pub fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t']).len()
}

/// The marks of a fence, and the text after them.
fn fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let (marks, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (marks.len() >= 3 && !rest.contains('`')).then_some((marks, rest.trim()))
}
