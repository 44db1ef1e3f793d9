//! The rows of a block while it is decoded, with the reports on those that are flawed.

use std::collections::BTreeMap;
use std::ops::Range;

use encoding_rs::Encoding;
use epzilla_model::{Batch, Column, Origin, Schema, Type, Value};

use super::block::Malformed;
use super::encoding;
use super::field::{Field, Unfit};
use super::number::Separators;
use super::years::Years;

/// So many of a record's unreadable fields are explained.
const FLAWS_SHOWN: usize = 3;

/// A batch in the making. A decoder pushes a value to every column and accepts the row, or rejects it.
pub(super) struct Rows<'a> {
    pub text: &'a str,
    pub batch: Batch,
    pub separators: Separators,
    pub origin: Origin,
    pub spans: Vec<Range<u32>>,
    pub malformed: Vec<Malformed>,
    /// What could not be read of the records that have a row all the same, by their start in the text.
    pub flaws: BTreeMap<usize, Vec<String>>,
    /// As in the block.
    pub replaced: &'a [usize],
    pub encoding: &'static Encoding,
    /// With the columns of the batch.
    pub schema: &'a Schema,
    pub years: &'a mut Years,
}

impl Rows<'_> {
    #[inline]
    pub fn accept(&mut self, span: Range<usize>) {
        self.batch.origins.push(self.origin);
        self.spans.push(span.start as u32..span.end as u32);
    }

    /// Otherwise it takes back the values that were pushed, so that another way can try.
    #[inline]
    pub fn accept_if(&mut self, fits: bool, span: &Range<usize>) -> bool {
        if fits {
            self.accept(span.clone())
        } else {
            self.batch.abandon_row()
        }
        fits
    }

    /// Accepts records that are each all of their line, and goes on after them.
    #[inline]
    pub fn accept_lines(&mut self, spans: impl ExactSizeIterator<Item = Range<u32>>) {
        let (Origin { input, line }, count) = (self.origin, spans.len() as u64);
        self.batch.origins.extend((line..line + count).map(|line| Origin { input, line }));
        self.spans.extend(spans);
        self.origin.line += count;
    }

    #[cold]
    pub fn reject(&mut self, span: Range<usize>, message: String) {
        self.batch.abandon_row();
        self.report(self.origin, span, message);
    }

    /// The general way to a row: `push` gets each column's number.
    #[inline]
    pub fn read_fields(
        &mut self,
        span: Range<usize>,
        fields: &[Field],
        mut push: impl FnMut(usize, &Field, &mut Column, Separators) -> Result<(), Unfit>,
    ) {
        for (index, field) in fields.iter().enumerate() {
            let Err(unfit) = push(index, field, &mut self.batch.columns[index], self.separators) else { continue };
            if let Err(message) = self.push_unfit(span.start, index, field, unfit) {
                self.flaws.remove(&span.start);
                return self.reject(span, message);
            }
        }
        self.accept(span);
    }

    /// Fails if the record can have no row.
    #[cold]
    fn push_unfit(&mut self, record: usize, index: usize, field: &Field, unfit: Unfit) -> Result<(), String> {
        let (row, column) = (self.batch.len(), &mut self.batch.columns[index]);
        match unfit {
            Unfit::Yearless(time) => {
                self.years.note_rows(row);
                match self.years.place(index, time) {
                    Ok(dated) if field.def.ty == Type::Date => column.push(Value::Date(dated.date())),
                    Ok(dated) => column.push_time(dated.time(field.times.zone.as_ref())),
                    Err(cause) => return self.push_unfit(record, index, field, field.blame(&cause)),
                }
            }
            Unfit::Unreadable(message) if self.schema.can_do_without(&field.def) => {
                column.push(Value::Null);
                self.batch.mark_unreadable(row, [index]);
                self.flaws.entry(record).or_default().push(message);
            }
            Unfit::Unreadable(message) => return Err(message),
        }
        Ok(())
    }

    /// Reports a record that gets no row. Its other flaws may be the cause, so they are named too.
    #[cold]
    pub fn report(&mut self, origin: Origin, span: Range<usize>, message: String) {
        let (message, record) = (self.describe(&span, Some(message)), self.text[span].into());
        self.malformed.push(Malformed { origin, row: self.batch.len(), message, record, is_evaluated: false });
    }

    /// Reports the rows that have unreadable fields or invalid bytes. They stay in the batch.
    pub fn report_flaws(&mut self) {
        if self.flaws.is_empty() && self.replaced.is_empty() {
            return;
        }
        for row in 0..self.batch.len() {
            let span = self.spans[row].start as usize..self.spans[row].end as usize;
            if self.flaws.contains_key(&span.start) || self.has_replacement(&span) {
                let (origin, message) = (self.batch.origins[row], self.describe(&span, None));
                self.malformed.push(Malformed {
                    origin,
                    row,
                    message,
                    record: self.text[span].into(),
                    is_evaluated: true,
                });
            }
        }
        // The sort is stable, so the records without a row stay ahead of the row that follows them.
        self.malformed.sort_by_key(|malformed| malformed.row);
    }

    fn describe(&mut self, span: &Range<usize>, verdict: Option<String>) -> String {
        let mut parts = self.flaws.remove(&span.start).unwrap_or_default();
        if parts.len() > FLAWS_SHOWN + 1 {
            let more = parts.split_off(FLAWS_SHOWN).len();
            parts.push(format!("{more} more columns cannot be read"));
        }
        parts.extend(verdict);
        if self.has_replacement(span) {
            parts.push(encoding::complaint("the record", self.encoding));
        }
        parts.join("; ")
    }

    fn has_replacement(&self, span: &Range<usize>) -> bool {
        self.replaced.get(self.replaced.partition_point(|&at| at < span.start)).is_some_and(|&at| at < span.end)
    }
}
