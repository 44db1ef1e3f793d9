//! Finds where a JSON value ends by its brackets and quotes alone, as its bytes arrive and in constant memory.
//!
//! A broken value ends before a line that starts with `{` where JSON allows none, so it does not swallow the next.

use super::plain::end_of_plain_text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Closed,
    /// Another record starts before this one is closed.
    Broken,
    /// The input ends.
    CutShort,
}

#[derive(Default)]
pub(super) struct Extent {
    depth: usize,
    /// One bit for each of the innermost open brackets: whether it is an array's.
    arrays: u128,
    in_string: bool,
    escaped: bool,
    /// The last byte outside strings that was not blank.
    last: u8,
    /// The blanks so far, while the line has nothing else.
    indent: Option<usize>,
    /// The least indentation of the value's later lines. What is indented further belongs to the value.
    least_indent: Option<usize>,
}

impl Extent {
    /// For the rest of a value of which `depth` brackets are open.
    pub fn inside(depth: usize) -> Self {
        Self { depth, arrays: u128::MAX, last: b',', ..Self::default() }
    }

    /// Takes the next bytes. If the value ends within them, tells where and how.
    pub fn feed(&mut self, bytes: &[u8]) -> Option<(usize, End)> {
        let mut at = 0;
        while at < bytes.len() {
            if self.in_string {
                at += usize::from(std::mem::take(&mut self.escaped) && bytes[at] != b'\n');
                at = end_of_plain_text(bytes, at);
                let byte = *bytes.get(at)?;
                self.escaped = byte == b'\\';
                self.in_string = byte != b'"' && byte != b'\n';
                if byte != b'\n' {
                    at += 1;
                    if self.depth == 0 && !self.in_string {
                        return Some((at, End::Closed));
                    }
                }
                continue;
            }
            if self.depth > 0 && self.indent.is_none() {
                at = self.pass_members(bytes, at);
            }
            let byte = *bytes.get(at)?;
            match byte {
                b'\n' | b',' | b']' | b'}' if self.depth == 0 && self.last != 0 => return Some((at, End::Closed)),
                b'\n' => self.indent = Some(0),
                b' ' | b'\t' | b'\r' => self.indent = self.indent.map(|indent| indent + 1),
                _ => {
                    if self.indent.take().is_some_and(|indent| self.starts_record(byte, indent)) {
                        return Some((at, End::Broken));
                    }
                    if self.token(byte) {
                        return Some((at + 1, End::Closed));
                    }
                }
            }
            at += 1;
        }
        None
    }

    /// Passes what changes nothing but `last`: all up to a bracket, a line end, or a string that needs care.
    #[inline]
    fn pass_members(&mut self, bytes: &[u8], mut at: usize) -> usize {
        while let Some(&byte) = bytes.get(at) {
            if byte == b'"' {
                let end = end_of_plain_text(bytes, at + 1);
                if bytes.get(end) != Some(&b'"') {
                    break;
                }
                at = end;
            } else if byte < b' ' || matches!(byte, b'[' | b']' | b'{' | b'}') {
                break;
            }
            if byte != b' ' {
                self.last = byte;
            }
            at += 1;
        }
        at
    }

    fn starts_record(&mut self, byte: u8, indent: usize) -> bool {
        let least = *self.least_indent.insert(self.least_indent.map_or(indent, |least| least.min(indent)));
        let allowed = matches!(self.last, b':' | b'[') || (self.last == b',' && self.arrays & 1 == 1);
        byte == b'{' && !allowed && indent == least
    }

    /// Whether the byte closes the value.
    #[inline]
    fn token(&mut self, byte: u8) -> bool {
        self.last = byte;
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => (self.depth, self.arrays) = (self.depth + 1, self.arrays << 1 | u128::from(byte == b'[')),
            b'}' | b']' => {
                (self.depth, self.arrays) = (self.depth.saturating_sub(1), self.arrays >> 1);
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }
}
