//! Widens decoded rows by the columns that no field holds: computed ones, the file's name and the record's text.

use std::mem;
use std::sync::Arc;

use epzilla_model::{Batch, Column, ColumnSource, Derivation, Schema, Value};

use super::block::Malformed;
use super::rows::Rows;

pub(super) struct Derived {
    /// With all columns.
    pub schema: Arc<Schema>,
    pub file_name: Value,
}

impl Derived {
    /// The part of the schema that decoders see, and what is left to do if that is not all.
    pub fn split(schema: Arc<Schema>) -> (Arc<Schema>, Option<Self>) {
        if schema.columns.iter().all(|column| column.is_read()) {
            return (schema, None);
        }
        let columns = schema.columns.iter().filter(|column| column.is_read()).cloned().collect();
        (Arc::new(Schema { columns, ..Schema::clone(&schema) }), Some(Self { schema, file_name: Value::Null }))
    }

    /// A row is rejected if a column fails that it cannot do without.
    pub fn widen(&self, rows: &mut Rows) {
        let (defs, len) = (&self.schema.columns, rows.batch.len());
        let mut read = mem::take(&mut rows.batch.columns).into_iter();
        let columns = defs
            .iter()
            .map(|def| def.is_read().then(|| read.next()).flatten().unwrap_or_else(|| Column::new(&def.ty, len)));
        rows.batch.columns = columns.collect();

        let (derivation, mut values, mut failed) = (Derivation::of(&self.schema), Vec::new(), Vec::new());
        let places: Vec<_> = (0..defs.len()).filter(|&column| defs[column].is_read()).collect();
        let (mut narrow, mut unreadable) = (mem::take(&mut rows.batch.unreadable).into_iter().peekable(), Vec::new());
        for row in 0..len {
            while let Some((_, column)) = narrow.next_if(|&(other, _)| other == row) {
                unreadable.push(places[column]);
            }
            let columns = defs.iter().zip(&rows.batch.columns);
            let record = &rows.text[rows.spans[row].start as usize..rows.spans[row].end as usize];
            values.extend(columns.map(|(def, column)| match def.source {
                ColumnSource::Record => Value::text(record.trim_start_matches('\u{feff}')),
                _ if def.is_read() => column.get(row),
                _ => Value::Null,
            }));
            match derivation.complete_partly(&mut values, &self.file_name, &mut unreadable) {
                Ok(flaws) if flaws.is_empty() => {}
                Ok(flaws) => rows.flaws.entry(rows.spans[row].start as usize).or_default().extend(flaws),
                Err(message) => failed.push((row, message)),
            }
            rows.batch.mark_unreadable(row, unreadable.drain(..));
            let columns = defs.iter().zip(&mut rows.batch.columns).zip(values.drain(..));
            columns.filter(|((def, _), _)| !def.is_read()).for_each(|((_, column), value)| column.push(value));
        }
        if !failed.is_empty() {
            self.reject(rows, failed);
        }
    }

    /// Goes through the rows and the earlier rejects again, so that all rejects stay in the order of the input.
    #[cold]
    fn reject(&self, rows: &mut Rows, failed: Vec<(usize, String)>) {
        let all = mem::replace(&mut rows.batch, Batch::new(&self.schema, 0));
        let mut earlier = mem::take(&mut rows.malformed).into_iter().peekable();
        let mut failed = failed.into_iter().peekable();
        for (row, span) in mem::take(&mut rows.spans).into_iter().enumerate() {
            let (kept, origin) = (rows.batch.len(), all.origins[row]);
            while let Some(malformed) = earlier.next_if(|malformed| malformed.row <= row) {
                rows.malformed.push(Malformed { row: kept, ..malformed });
            }
            if let Some((_, message)) = failed.next_if(|(failed, _)| *failed == row) {
                rows.report(origin, span.start as usize..span.end as usize, message);
            } else {
                rows.batch.push_from(origin, &all, row);
                rows.spans.push(span);
            }
        }
        let kept = rows.batch.len();
        rows.malformed.extend(earlier.map(|malformed| Malformed { row: kept, ..malformed }));
    }
}
