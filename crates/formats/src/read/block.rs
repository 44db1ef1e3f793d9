//! Whole records as text, and what they decode to.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::Encoding;
use epzilla_model::{Batch, ColumnDef, Origin};
use memchr::{memchr, memrchr};

use super::encoding::{self, as_text};
use super::number::Separators;
use super::rows::Rows;
use super::window::{Line, Window};
use super::years::Years;
use super::{BLOCK_BYTES, Layout, MAX_RECORD_BYTES, Syntax, csv, fields_line, json};

/// How much of an oversized record its reject shows.
const EXCERPT_BYTES: usize = 1024;

pub struct Block {
    layout: Arc<Layout>,
    text: String,
    /// Where the text has a U+FFFD in place of bytes that are not valid in `encoding`, ascending.
    replaced: Vec<usize>,
    encoding: &'static Encoding,
    parts: Vec<Part>,
    records: usize,
    /// Those of the last `Kind::Numbers`.
    separators: Option<Separators>,
    /// The `#fields` line that holds for all its records, in a file that has such lines.
    pub(super) header: Option<Arc<fields_line::Header>>,
    years: Years,
    /// If it had to be decoded in its turn.
    decoded: Option<Box<Decoded>>,
}

/// A part starts in the text where the one before it ends.
struct Part {
    end: usize,
    number: u64,
    kind: Kind,
}

#[derive(PartialEq)]
pub(super) enum Kind {
    /// Each line is a record.
    Lines,
    Record,
    Reject(String),
    /// No text. The separators hold for the rest of the block.
    Numbers(Separators),
}

pub struct Decoded {
    pub batch: Arc<Batch>,
    /// In the order of the input.
    pub malformed: Vec<Malformed>,
    layout: Arc<Layout>,
    text: String,
    spans: Vec<Range<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    pub origin: Origin,
    /// How many rows of the batch came before.
    pub row: usize,
    pub message: String,
    pub record: String,
    /// The record is also the batch's row number `row`, with U+FFFD for its invalid bytes and without its unreadable
    /// fields. Otherwise it has no row.
    pub is_evaluated: bool,
}

impl Block {
    pub(super) fn new(layout: Arc<Layout>, years: Years) -> Self {
        let (text, replaced, parts) = (String::new(), Vec::new(), Vec::new());
        Self {
            layout,
            text,
            replaced,
            encoding: encoding_rs::UTF_8,
            parts,
            records: 0,
            separators: None,
            header: None,
            years,
            decoded: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.text.len() >= BLOCK_BYTES
    }

    /// Moves the first `len` bytes of the window here, as the line or record of this `number`.
    pub(super) fn take(&mut self, window: &mut Window, len: usize, number: u64, kind: Kind) {
        if self.text.is_empty() {
            // What has arrived will follow, and growing record by record would copy it over and over.
            self.text.reserve(window.bytes().len().min(BLOCK_BYTES).max(len));
        }
        encoding::append_checked(&window.bytes()[..len], &mut self.text, &mut self.replaced);
        self.encoding = window.source().encoding;
        window.consume(len);
        self.records += if kind == Kind::Lines { (window.line_number() - number) as usize } else { 1 };
        match self.parts.last_mut() {
            Some(last) if kind == Kind::Lines && last.kind == Kind::Lines => last.end = self.text.len(),
            _ => self.mark(number, kind),
        }
    }

    pub(super) fn mark(&mut self, number: u64, kind: Kind) {
        self.parts.push(Part { end: self.text.len(), number, kind });
    }

    /// Applies to the records that are taken from now on.
    pub(super) fn read_numbers_with(&mut self, separators: Separators) {
        if self.separators.replace(separators) != Some(separators) {
            self.mark(0, Kind::Numbers(separators));
        }
    }

    /// Rejects the record at the start of the window, which the caller then skips.
    pub(super) fn reject_oversized(&mut self, window: &Window, number: u64) {
        self.text.push_str(&as_text(&window.bytes()[..EXCERPT_BYTES]));
        let fix = match self.layout.syntax {
            Syntax::Json(_) => "if it is a document that holds the events, name their array with the option `records`",
            _ => "check the line ends",
        };
        self.mark(
            number,
            Kind::Reject(format!("the record is longer than the limit of {} MiB; {fix}", MAX_RECORD_BYTES >> 20)),
        );
    }

    /// Takes the whole lines that have arrived, and at least one. Gives `false` at the end of the input.
    pub(super) fn cut_lines(&mut self, window: &mut Window) -> io::Result<bool> {
        let number = window.line_number();
        match window.line(0)? {
            Line::None => return Ok(false),
            Line::Until(first) => {
                let len = whole_lines(window.bytes()).len().max(first);
                self.take(window, len, number, Kind::Lines);
            }
            Line::TooLong => {
                window.insist_on_waiting()?;
                self.reject_oversized(window, number);
                window.skip_line()?;
            }
        }
        Ok(true)
    }

    /// Depends on nothing but the block.
    pub fn decode(mut self) -> Decoded {
        let mut years = self.years.clone();
        self.decoded.take().map_or_else(|| self.decode_with(&mut years), |decoded| *decoded)
    }

    /// Decodes it now, and brings `years` to where the next block starts.
    pub(super) fn decoded_in_turn(self, years: &mut Years) -> Self {
        let empty = Self::new(Arc::clone(&self.layout), years.clone());
        Self { decoded: Some(Box::new(self.decode_with(years))), ..empty }
    }

    fn decode_with(self, years: &mut Years) -> Decoded {
        let layout = &*self.layout;
        let mut rows = Rows {
            text: &self.text,
            // A block of blank lines must not reserve a row for each.
            batch: Batch::new(&layout.schema, self.records.min(self.text.len() / layout.fields.len().max(1))),
            separators: Separators::initial(layout.schema.read.decimal_separator, None),
            origin: Origin { input: layout.input, line: 0 },
            spans: Vec::with_capacity(self.records),
            malformed: Vec::new(),
            replaced: &self.replaced,
            encoding: self.encoding,
            flaws: BTreeMap::new(),
            schema: &layout.schema,
            years,
        };
        let keeps_records = layout.derived.as_ref().is_some_and(|derived| derived.schema.keeps_records());
        match &layout.syntax {
            Syntax::Json(paths) => {
                self.each_record(&mut rows, json::Decoder::new(paths, &layout.fields, &self.text, keeps_records))
            }
            Syntax::Csv(table) => self.each_record(&mut rows, csv::Decoder::new(table, &layout.fields)),
            Syntax::Text(pattern) => self.each_record(&mut rows, pattern.decoder(&layout.fields)),
            Syntax::Logfmt(keys) => self.each_record(&mut rows, keys.decoder(&layout.fields)),
            Syntax::Syslog(parts) => self.each_record(&mut rows, parts.decoder(&layout.fields)),
            Syntax::FieldsLine => {
                let header = self.header.as_ref().expect("the cutter gives each block its header");
                self.each_record(&mut rows, header.decoder(&layout.fields));
            }
        }
        rows.years.note_rows(rows.batch.len());
        layout.derived.iter().for_each(|derived| derived.widen(&mut rows));
        rows.report_flaws();
        let Rows { batch, spans, malformed, .. } = rows;
        Decoded { batch: Arc::new(batch), malformed, layout: self.layout, text: self.text, spans }
    }

    fn each_record(&self, rows: &mut Rows, mut decoder: impl Decode) {
        let bytes = self.text.as_bytes();
        let without =
            |byte, span: Range<usize>| span.start..span.end - usize::from(bytes[span.clone()].last() == Some(&byte));
        let mut start = 0;
        for part in &self.parts {
            rows.origin.line = part.number;
            let whole = without(b'\r', without(b'\n', start..part.end));
            match &part.kind {
                Kind::Lines => loop {
                    start = decoder.familiar_lines(rows, start..part.end);
                    let Some(len) = memchr(b'\n', &bytes[start..part.end]) else { break };
                    decoder.record(rows, without(b'\r', start..start + len));
                    rows.origin.line += 1;
                    start += len + 1;
                },
                Kind::Record if decoder.familiar_record(rows, &whole) => {}
                Kind::Record => decoder.record(rows, whole),
                Kind::Reject(message) => rows.reject(whole, message.clone()),
                Kind::Numbers(separators) => rows.separators = *separators,
            }
            start = part.end;
        }
    }
}

/// One format's way from text to rows.
pub(super) trait Decode {
    fn record(&mut self, rows: &mut Rows, span: Range<usize>);

    /// Accepts as many of the `lines` as it can without being told where they end, and gives the start of the rest.
    fn familiar_lines(&mut self, _rows: &mut Rows, lines: Range<usize>) -> usize {
        lines.start
    }

    /// Returns whether it has accepted the record in a quicker way than `record`.
    fn familiar_record(&mut self, _rows: &mut Rows, _span: &Range<usize>) -> bool {
        false
    }
}

impl<F: FnMut(&mut Rows, Range<usize>)> Decode for F {
    #[inline]
    fn record(&mut self, rows: &mut Rows, span: Range<usize>) {
        self(rows, span);
    }
}

/// The whole lines at the start of `bytes`, up to the size of a block.
pub(super) fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..memrchr(b'\n', &bytes[..bytes.len().min(BLOCK_BYTES)]).map_or(0, |at| at + 1)]
}

impl Decoded {
    /// The text from which a row of the batch was read.
    pub fn record(&self, row: usize) -> Cow<'_, str> {
        let span = &self.spans[row];
        self.text[span.start as usize..span.end as usize].into()
    }

    /// For each column, whether any row of the batch has a value in it. One that is not read counts as seen.
    pub fn seen_columns(&self) -> impl Iterator<Item = bool> {
        let unreadable = BTreeSet::from_iter(self.batch.unreadable.iter().map(|&(_, column)| column));
        let columns = self.columns().iter().zip(&self.batch.columns).enumerate();
        columns.map(move |(index, (def, column))| {
            !def.is_read() || unreadable.contains(&index) || (0..self.batch.len()).any(|row| !column.get(row).is_null())
        })
    }

    fn columns(&self) -> &[ColumnDef] {
        &self.layout.derived.as_ref().map_or(&self.layout.schema, |derived| &derived.schema).columns
    }

    /// The path of a field in the first JSON record that may be the one that the column means.
    pub fn similar_field(&self, column: usize) -> Option<String> {
        let is_json = matches!(self.layout.syntax, Syntax::Json(_)) && !self.batch.is_empty();
        is_json.then(|| json::similar_field(&self.record(0), self.columns()[column].field()))?
    }
}
