//! A part of some data as what the engine takes: typed columns where that is possible, and otherwise JSON lines.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use epzilla_formats::write::json::Times;
use epzilla_model::read::{self, TimeFormat, TimeReader};
use epzilla_model::{Schema, Time, Value};
use epzilla_pipeline::Given;

use crate::arrow::batch::{self, Place};
use crate::arrow::cells;
use crate::cell::Cell;
use crate::data::Part;

/// For a pipeline in this process. The error completes "cannot read ...: ".
pub fn given(part: Part, schema: &Arc<Schema>, first_line: u64) -> Result<Given, String> {
    Ok(match part {
        Part::Records(records) => read_as_json(records.into_iter(), schema, first_line),
        Part::Arrow(batch) => {
            let places = batch::places(&batch, schema)?;
            match batch::typed(&batch, schema, &places, first_line) {
                Some(typed) => Given::Batch(typed),
                None => read_as_json(records(&batch, &places, schema.keeps_records()), schema, first_line),
            }
        }
    })
}

/// With the keys that the schema looks for, and if `is_whole` with the other columns too.
fn records<'a>(
    batch: &'a RecordBatch,
    places: &[Option<Place<'a>>],
    is_whole: bool,
) -> impl Iterator<Item = Cell<'a>> + use<'a> {
    let mut members = BTreeSet::from_iter(places.iter().flatten().map(|place| (place.column, place.key)));
    let read = BTreeSet::from_iter(members.iter().map(|(column, _)| *column));
    let all = batch.schema_ref().fields().iter().map(|field| field.name().as_str()).enumerate();
    members.extend(all.filter(|(column, _)| is_whole && !read.contains(column)));
    let members = Vec::from_iter(members.into_iter().map(|(column, key)| (key, column)));
    (0..batch.num_rows()).map(cells::records(batch, &members))
}

/// A column's `FORMAT` is for text. It is dropped where the values are times already.
fn read_as_json<'a>(records: impl Iterator<Item = Cell<'a>>, schema: &Arc<Schema>, first_line: u64) -> Given {
    let (mut text, mut times, mut read_as) = (Vec::new(), Times::default(), schema.clone());
    let mut formatted = Vec::from_iter((0..schema.columns.len()).filter(|&at| schema.columns[at].format.is_some()));
    for mut record in records {
        formatted.retain(|&at| {
            let is_typed = record.read_by(&schema.columns[at]).is_some_and(|cell| cell.is_temporal());
            if is_typed {
                Arc::make_mut(&mut read_as).columns[at].format = None;
            }
            !is_typed
        });
        record.write_line(&mut times, &mut text);
    }
    Given::JsonLines { text, first_line, read_as }
}

/// For a running system, which reads by its own declaration. So a time becomes a number where a `FORMAT` expects one.
pub fn sent(part: Part, schema: &Schema) -> Result<Vec<u8>, String> {
    let zone = schema.read.timezone.as_deref().map(read::zone).transpose()?;
    let (clocks, mut times, mut text) = (TimeReader { format: None, zone }, Times::default(), Vec::new());
    let counted = Vec::from_iter(schema.columns.iter().filter_map(|column| match column.format {
        Some(TimeFormat::Epoch { unit_ns }) => Some((column, unit_ns)),
        _ => None,
    }));
    let mut write = |mut record: Cell| {
        for (column, unit_ns) in &counted {
            let Some(cell) = record.read_by(column) else { continue };
            let time = match cell {
                Cell::Value(value) => value.as_time(),
                Cell::Clock(clock) => clocks.of_clock(*clock),
                _ => None,
            };
            if let Some(Time(micros)) = time {
                let count =
                    rust_decimal::Decimal::from(i128::from(micros) * 1000) / rust_decimal::Decimal::from(*unit_ns);
                *cell = Cell::Value(Value::Decimal(count.normalize()));
            }
        }
        record.write_line(&mut times, &mut text);
    };
    match part {
        Part::Records(records) => records.into_iter().for_each(&mut write),
        Part::Arrow(batch) => records(&batch, &batch::places(&batch, schema)?, true).for_each(&mut write),
    }
    Ok(text)
}
