//! Bytes to events: JSON, CSV, Parquet or the lines of a log become the typed columns of a batch.
//!
//! Finding where a record ends has to be done in order, since a quote on one line changes the meaning of the next.
//! Turning text into values need not, and is most of the work. So reading has two steps: a [`Reader`] cuts its input
//! into [`Block`]s of whole records, and any thread may then decode a block on its own.
//!
//! ```text
//! input -> Source -> Window -> Cutter -> Block  |  Block::decode -> Decoded
//!          one thread at a time, in order       |  any thread
//! ```
//!
//! - The *source* decompresses, turns Parquet into JSON Lines, and converts to UTF-8 and to lines that end in LF. See `encoding` for invalid bytes.
//! - The *window* holds what has arrived and is in no block yet. `detect` looks at its first lines for the format, and
//!   for a CSV file's header and delimiter.
//! - A *cutter* finds the ends of records, in the way of that format.
//! - A *decoder* has a general way, which takes any record and alone may reject one, and [`cells`] is the quick
//!   way for usual records. If that meets anything else, it takes back what it has pushed and leaves the record to the
//!   general way.
//!
//! For the columns `id BIGINT, shop VARCHAR`, the input `shop;id\nNord;1\nSued;x\nWest;` is found to be CSV with
//! semicolons. The first block holds lines 2 and 3, and decodes to the row `(1, 'Nord')` and a [`Malformed`] for line
//! 3. Line 4 stays in the window until its end, or the end of the input, has arrived.
//!
//! Two rules hold everywhere, and the tests check them by reading each input both at once and byte by byte:
//!
//! 1. What is decoded depends on the bytes alone, never on how they arrive or where blocks are cut. So whatever one
//!    record tells about later ones, such as the decimal mark, is settled while cutting and not while decoding.
//!    For times without a year that is not possible, and `years` has their blocks decoded in order.
//! 2. A reader never waits for input while it holds a whole record, or an alert would wait for the next event of a pipe.

mod block;
mod cells;
mod compression;
mod csv;
mod derive;
mod detect;
mod digits;
mod encoding;
mod field;
mod fields_line;
mod hours;
pub mod infer;
mod json;
mod logfmt;
mod multiline;
mod names;
mod number;
mod parquet;
mod rows;
mod source;
mod syslog;
#[cfg(test)]
mod tests;
mod text;
mod values;
mod window;
mod years;

use std::io::{self, Read};
use std::sync::Arc;
use std::time::SystemTime;

use epzilla_model::read::Format;
use epzilla_model::{ColumnSource, Name, Schema, Value};

pub use block::{Block, Decoded, Malformed};
pub use compression::decompressed;
use derive::Derived;
pub use encoding::append_as_utf_8;
use field::{Field, Quick};
pub use json::{json_of_double, likeness, unknown_fields};
pub use names::Names;
pub use syslog::parse_syslog;
use window::Window;
use years::Years;

/// A longer record is one reject.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// A JSON record with more levels of objects and arrays is a reject.
pub const MAX_NESTING: usize = 128;
/// A CSV quote that is still open after this many lines is taken for a stray one.
pub const MAX_QUOTED_LINES: usize = 10_000;
/// The header, or the first JSON record, must be among this many lines.
pub const MAX_TITLE_LINES: usize = 200;

const BLOCK_BYTES: usize = 192 << 10;

/// Why an input cannot be read, or not any further. The caller adds the input's name.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The content as a whole does not suit the schema. The text names the cause and the fix.
    #[error("{0}")]
    Unusable(String),
}

pub struct Reader {
    window: Window,
    cutter: Cutter,
    layout: Arc<Layout>,
    years: Years,
}

/// What detection found out: all that decoding needs besides a block's text.
struct Layout {
    /// Only the columns that are read.
    schema: Arc<Schema>,
    derived: Option<Derived>,
    input: u32,
    fields: Vec<Field>,
    syntax: Syntax,
}

enum Syntax {
    Json(json::Paths),
    Csv(csv::Table),
    Text(text::Pattern),
    Logfmt(logfmt::Keys),
    Syslog(syslog::Parts),
    /// Each block has its header.
    FieldsLine,
}

/// How the ends of records are found.
enum Cutter {
    Lines,
    Json(json::Cutter),
    Csv(csv::Cutter),
    Multiline(multiline::Cutter),
    FieldsLine(fields_line::Cutter),
}

impl Reader {
    /// Reads as far as it takes to tell the format. `input_id` goes into every `Origin`.
    pub fn open(input: Box<dyn Read + Send>, schema: Arc<Schema>, input_id: u32) -> Result<Self, ReadError> {
        Self::over(Window::new(source::Source::open(input, Some(&schema))?), schema, input_id)
    }

    /// Reads each line as JSON in UTF-8, whatever the schema says about files. No line affects another.
    pub fn json_lines(
        text: impl AsRef<[u8]> + Send + 'static,
        schema: Arc<Schema>,
        first_line: u64,
    ) -> Result<Self, ReadError> {
        let len = text.as_ref().len();
        let window = Window::within(source::Source::plain(Box::new(io::Cursor::new(text))), first_line, len);
        let mut reader = Self::laid_out(window, schema, 0, |_, schema, _| {
            Ok((Cutter::Lines, Syntax::Json(json::Paths::new(schema))))
        })?;
        reader.years.let_each_stand_alone();
        Ok(reader)
    }

    fn over(window: Window, schema: Arc<Schema>, input_id: u32) -> Result<Self, ReadError> {
        let needs_only_records = schema.needs_only_records();
        Self::laid_out(window, schema, input_id, |window, schema, fields| {
            detect::detect(window, schema, fields, needs_only_records)
        })
    }

    fn laid_out(
        mut window: Window,
        schema: Arc<Schema>,
        input_id: u32,
        detect: impl FnOnce(&mut Window, &Schema, &[Field]) -> Result<(Cutter, Syntax), ReadError>,
    ) -> Result<Self, ReadError> {
        let (schema, derived) = Derived::split(schema);
        let fields = Field::all(&schema).map_err(ReadError::Unusable)?;
        let (cutter, syntax) = detect(&mut window, &schema, &fields)?;
        let years = Years::new(&schema);
        Ok(Self {
            window,
            cutter,
            years,
            layout: Arc::new(Layout { schema, derived, input: input_id, fields, syntax }),
        })
    }

    /// Gives `METADATA FROM 'filename'` a value other than NULL. It must come before the first block.
    #[must_use]
    pub fn with_file_name(mut self, name: &str) -> Self {
        if let Some(Layout { derived: Some(derived), .. }) = Arc::get_mut(&mut self.layout) {
            derived.file_name = Value::text(name);
        }
        self
    }

    /// When the file was last changed, from which times without a year get theirs. It must come before the first block.
    #[must_use]
    pub fn with_file_time(mut self, changed: Option<SystemTime>) -> Self {
        self.years.file_time = changed;
        self
    }

    /// Spares it the texts of the columns that are not wanted, which may then have any value. What is rejected stays the
    /// same. It must come before the first block.
    pub fn want_only(&mut self, is_wanted: impl Fn(&Name) -> bool) {
        let Some(Layout { schema, derived, fields, .. }) = Arc::get_mut(&mut self.layout) else { return };
        let all = &derived.as_ref().map_or(&*schema, |derived| &derived.schema).columns;
        let is_computed_from = |column| {
            all.iter().any(|it| matches!(&it.source, ColumnSource::Computed { formula, .. } if formula.reads(column)))
        };
        let read = all.iter().enumerate().filter(|(_, def)| def.is_read());
        for ((column, def), field) in read.zip(fields) {
            if matches!(field.quick, Quick::Text) && !is_wanted(&def.name) && !is_computed_from(column) {
                field.quick = Quick::Unwanted;
            }
        }
    }

    /// Replaces the `input_id`. It must come before the first block.
    #[must_use]
    pub fn with_input_id(mut self, input_id: u32) -> Self {
        if let Some(layout) = Arc::get_mut(&mut self.layout) {
            layout.input = input_id;
        }
        self
    }

    /// The next records, or `None` at the end of the input. Waits only if no whole record has arrived.
    pub fn next_block(&mut self) -> Result<Option<Block>, ReadError> {
        let mut block = Block::new(Arc::clone(&self.layout), self.years.clone());
        while !block.is_full() {
            self.window.allow_waiting(block.is_empty());
            let more = match &mut self.cutter {
                Cutter::Lines => block.cut_lines(&mut self.window),
                Cutter::Json(cutter) => cutter.cut(&mut self.window, &mut block),
                Cutter::Csv(cutter) => cutter.cut(&mut self.window, &mut block, &self.layout.fields),
                Cutter::Multiline(cutter) => cutter.cut(&mut self.window, &mut block),
                Cutter::FieldsLine(cutter) => cutter.cut(&mut self.window, &mut block, &self.layout.fields),
            };
            match more {
                Ok(true) => {}
                Err(error) if block.is_empty() => return Err(error.into()),
                // With records in hand the input is not touched, so the error is the window's refusal to wait.
                Ok(false) | Err(_) => break,
            }
        }
        if block.is_empty() {
            return Ok(None);
        }
        Ok(Some(if self.years.need_order() { block.decoded_in_turn(&mut self.years) } else { block }))
    }

    /// The line or record with which the next block starts at the earliest.
    pub fn next_number(&self) -> u64 {
        let counted = if let Cutter::Json(cutter) = &self.cutter { cutter.records() } else { None };
        counted.map_or(self.window.line_number(), |records| records + 1)
    }

    /// What `Origin::line` counts: `"line"` or `"record"`.
    pub fn unit(&self) -> &'static str {
        let counts_records = matches!(&self.cutter, Cutter::Json(cutter) if cutter.counts_records());
        if counts_records || self.window.source().is_parquet { "record" } else { "line" }
    }

    pub fn format(&self) -> Format {
        match self.layout.syntax {
            Syntax::Json(_) => Format::Json,
            Syntax::Csv(_) | Syntax::FieldsLine => Format::Csv,
            Syntax::Logfmt(_) => Format::Logfmt,
            Syntax::Syslog(_) => Format::Syslog,
            Syntax::Text(_) => Format::Text,
        }
    }

    /// Warnings about what was skipped or guessed. A few more may be added until the input ends.
    pub fn notes(&self) -> &[String] {
        self.window.notes()
    }
}
