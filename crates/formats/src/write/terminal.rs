//! Text that is safe to show on a terminal.

use std::borrow::Cow;

/// Spells out, as `\n` or `\u{1b}`, every character that could steer a terminal, break a line or reorder it.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{206f}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\r\n\u{9b}\u{202e}\x7f"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}\u{7f}");
        assert_eq!(printable("Zoë 東京 'a\\b'"), "Zoë 東京 'a\\b'");
    }
}
