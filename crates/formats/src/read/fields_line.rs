//! Logs that name their columns in a `#fields` line: Zeek's, and the W3C format of IIS, CloudFront and many proxies.
//!
//! Every line that starts with `#` is a directive, and `-` is NULL. A server writes the directives again when it
//! restarts, perhaps with other columns. So a block ends at each, and carries the header that holds for its lines.

use std::borrow::Cow;
use std::fmt::Write;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use epzilla_model::read::{Quoting, ReadOptions, quote};
use memchr::memmem;

use super::block::{Block, Kind, whole_lines};
use super::csv::{self, Ending};
use super::encoding::as_text;
use super::field::Field;
use super::names::Names;
use super::rows::Rows;
use super::window::{Line, Window};
use super::{MAX_TITLE_LINES, ReadError};

/// What the directives so far have said.
#[derive(Clone)]
pub(super) struct Header {
    pub names: Vec<String>,
    /// The cell of each column, if it has one.
    positions: Vec<Option<usize>>,
    delimiter: u8,
    /// The W3C format has quotes, and Zeek's has none.
    quoting: Quoting,
    null: String,
    /// Zeek's word for an empty text or set.
    empty: Option<String>,
    set_separator: String,
}

pub(super) struct Cutter {
    header: Arc<Header>,
    /// For each column, whether the input may lack it.
    is_optional: Vec<bool>,
}

impl Header {
    /// If the input starts with directives, one of which names the fields. With the end of that one.
    pub fn find(window: &mut Window) -> io::Result<Option<(Self, usize)>> {
        let (names, positions) = (Vec::new(), Vec::new());
        let mut header = Self {
            names,
            positions,
            delimiter: b'\t',
            quoting: Quoting::Off,
            null: "-".into(),
            empty: None,
            set_separator: ",".into(),
        };
        let mut at = 0;
        for _ in 0..MAX_TITLE_LINES {
            let Some((_, b'#')) = window.find(at, |byte| !byte.is_ascii_whitespace())? else { break };
            let Line::Until(end) = window.line(at)? else { break };
            if header.obey(&as_text(&window.bytes()[at..end])) {
                return Ok(Some((header, end)));
            }
            at = end;
        }
        Ok(None)
    }

    /// Returns whether the directive names the fields.
    fn obey(&mut self, directive: &str) -> bool {
        let directive = directive.trim_start_matches('\u{feff}').trim();
        let (word, rest) =
            directive.split_at(directive.find(|c: char| !c.is_alphabetic() && !"#_".contains(c)).unwrap_or(0));
        let value = rest.get(1..).unwrap_or_default().trim();
        match &*word.to_ascii_lowercase() {
            "#separator" => {
                let code = value.strip_prefix(r"\x").and_then(|code| u8::from_str_radix(code, 16).ok());
                self.delimiter = code.or(value.bytes().next()).filter(u8::is_ascii).unwrap_or(self.delimiter);
            }
            "#unset_field" => self.null = value.into(),
            "#empty_field" => self.empty = Some(value.into()),
            "#set_separator" if !value.is_empty() => self.set_separator = unescaped(value).into(),
            "#fields" => {
                if rest.starts_with([':', ' ']) {
                    self.delimiter =
                        b"\t,".iter().copied().find(|byte| value.as_bytes().contains(byte)).unwrap_or(b' ');
                    self.quoting = Quoting::Doubled;
                }
                let names = value.split(char::from(self.delimiter)).map(str::trim).filter(|name| !name.is_empty());
                self.names = names.map(String::from).collect();
                return true;
            }
            _ => {}
        }
        false
    }

    /// Finds the columns among the names, and lists those that are needed and not there.
    fn locate(&mut self, fields: &[Field], is_optional: &[bool]) -> Option<String> {
        let names = Names::new(&self.names);
        self.positions = fields.iter().map(|field| names.find(field.def.field()).first().copied()).collect();
        let missing = (0..fields.len()).filter(|&column| self.positions[column].is_none() && !is_optional[column]);
        let missing: Vec<_> = missing.map(|column| format!("`{}`", fields[column].def.field())).collect();
        (!missing.is_empty()).then(|| missing.join(", "))
    }

    pub fn decoder(&self, fields: &[Field]) -> impl FnMut(&mut Rows, Range<usize>) {
        let mut cells = Vec::new();
        move |rows, span| {
            let line = rows.text[span.clone()].trim_end_matches(' ');
            // IIS fills the room that it has reserved with NULs.
            if line.trim_matches(|c: char| c.is_whitespace() || c == '\0').is_empty() {
                return;
            }
            // CloudFront has spaces between the names and tabs between the values.
            let delimiter = if self.delimiter == b' ' && line.contains('\t') { b'\t' } else { self.delimiter };
            let fits = [self.quoting, Quoting::Off].into_iter().any(|quoting| {
                csv::split(line.as_bytes(), delimiter, quoting, false, &mut cells) == Ending::Complete
                    && cells.len() == self.names.len()
            });
            if !fits {
                let (found, named) = (cells.len(), self.names.len());
                return rows
                    .reject(span, format!("the `#fields` line names {named} values, and this line has {found}"));
            }
            rows.read_fields(span, fields, |index, field, column, separators| {
                let Some(cell) = self.positions[index].map(|position| cells[position].text(line)) else {
                    return field.push_null(column, "is not in the `#fields` line");
                };
                let is_empty = self.empty.as_deref() == Some(&*cell);
                if cell == self.null {
                    field.push_null(column, "is not set")
                } else if field.def.ty.element().is_some() && self.quoting == Quoting::Off {
                    let elements = cell
                        .split(&self.set_separator)
                        .filter(|_| !is_empty)
                        .map(|element| Some(element).filter(|it| *it != self.null).map(unescaped));
                    field.push_text(column, &serde_json::Value::from_iter(elements).to_string(), separators)
                } else if is_empty {
                    field.push_text(column, "", separators)
                } else if self.quoting == Quoting::Off {
                    field.push_cell(column, &unescaped(&cell), separators)
                } else {
                    field.push_cell(column, &cell, separators)
                }
            });
        }
    }
}

/// Zeek writes a backslash as `\\` and any byte as `\xNN`. Bytes that are not UTF-8 keep that form.
fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    while let Some(&first) = rest.first() {
        let mut code = [0];
        let (byte, len) = match rest {
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', b'x', high, low, ..] if hex::decode_to_slice([*high, *low], &mut code).is_ok() => (code[0], 4),
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[len..];
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        chunk.invalid().iter().for_each(|byte| _ = write!(text, r"\x{byte:02x}"));
    }
    text.into()
}

impl Cutter {
    /// Consumes the directives at the start, if the input is of this kind.
    pub fn open(window: &mut Window, fields: &[Field], options: &ReadOptions) -> Result<Option<Self>, ReadError> {
        let Some((mut header, end)) = Header::find(window)? else { return Ok(None) };
        let is_optional = Vec::from_iter(fields.iter().map(|field| options.lets_input_lack(&field.def)));
        if let Some(missing) = header.locate(fields, &is_optional) {
            let names: Vec<_> = header.names.iter().take(csv::NAMES_SHOWN).map(|name| quote(name)).collect();
            return Err(ReadError::Unusable(format!(
                "the `#fields` line lacks {missing}: it has {}; say where a column is with FROM 'its field'",
                names.join(", ")
            )));
        }
        window.consume(end);
        Ok(Some(Self { header: Arc::new(header), is_optional }))
    }

    /// Takes a directive or at least one record, or gives `false` at the end of the input.
    pub fn cut(&mut self, window: &mut Window, block: &mut Block, fields: &[Field]) -> io::Result<bool> {
        block.header = Some(Arc::clone(&self.header));
        let Line::Until(first) = window.line(0)? else { return block.cut_lines(window) };
        let (number, line) = (window.line_number(), as_text(&window.bytes()[..first]).into_owned());
        if line.trim_start_matches('\u{feff}').starts_with('#') {
            window.insist_on_waiting()?;
            let header = Arc::make_mut(&mut self.header);
            if header.obey(&line)
                && let Some(missing) = header.locate(fields, &self.is_optional)
                && window.notes().is_empty()
            {
                window.note(format!("the `#fields` line {number} lacks {missing}, left NULL from there on"));
            }
            window.consume(first);
            return Ok(true);
        }
        let lines = whole_lines(window.bytes());
        let directives = ["\n#", "\n\u{feff}#"].into_iter().filter_map(|start| memmem::find(lines, start.as_bytes()));
        let len = directives.min().map_or(lines.len(), |at| at + 1).max(first);
        block.take(window, len, number, Kind::Lines);
        Ok(true)
    }
}
