//! A part of some data as what the engine takes: typed columns where that is possible, and otherwise JSON lines.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use epzilla_formats::write::json::{self, Times};
use epzilla_model::read::TimeFormat;
use epzilla_model::{Schema, Time, Type, Value};
use epzilla_pipeline::Given;
use rust_decimal::Decimal;

use crate::arrow::{batch, cells};
use crate::cell::{Cell, clocks};
use crate::data::Part;

/// For a pipeline in this process. The error completes "cannot read ...: ".
pub fn given(part: Part, schema: &Arc<Schema>, first_line: u64) -> Result<Vec<Given>, String> {
    if let Part::Arrow(batch) = &part
        && let Some(typed) = batch::typed(batch, schema, &batch::places(&header(batch), schema)?, first_line)
    {
        return Ok(vec![Given::Batch(typed)]);
    }
    // A column's `FORMAT` is for text and numbers. So records that have a time there are read without it, in a run of their own.
    let formatted = Vec::from_iter(schema.columns.iter().enumerate().filter(|(_, column)| column.format.is_some()));
    let (mut runs, mut read_as, mut times, mut line) = (Vec::new(), schema.clone(), Times::default(), first_line);
    each_record(part, schema, schema.keeps_records(), |mut record| {
        for &(at, column) in &formatted {
            if let Some(cell) = record.read_by(column).filter(|cell| !cell.is_null())
                && cell.is_temporal() != read_as.columns[at].format.is_none()
            {
                Arc::make_mut(&mut read_as).columns[at].format = column.format.clone().filter(|_| !cell.is_temporal());
            }
        }
        if !matches!(runs.last(), Some(Given::JsonLines { read_as: last, .. }) if Arc::ptr_eq(last, &read_as)) {
            runs.push(Given::JsonLines { text: Vec::new(), first_line: line, read_as: read_as.clone() });
        }
        if let Some(Given::JsonLines { text, .. }) = runs.last_mut() {
            record.write_line(&mut times, text);
        }
        line += 1;
    })?;
    Ok(runs)
}

/// For a running system, which reads by its own declaration. So a time is spelled in a way that its column's `FORMAT` takes.
pub fn sent(part: Part, schema: &Schema) -> Result<Vec<u8>, String> {
    let (clocks, mut times, mut text) = (clocks(schema)?, Times::default(), Vec::new());
    let formatted = Vec::from_iter(schema.columns.iter().filter_map(|column| Some((column, column.format.as_ref()?))));
    if let Part::Arrow(batch) = &part {
        let header = header(batch);
        let members = members(&header, schema, true)?;
        let is_formatted =
            |key: &str| formatted.iter().any(|(column, _)| [column.field(), column.outermost_key()].contains(&key));
        let has_no_times =
            |ty: &DataType| ty.is_numeric() || matches!(ty, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View);
        if members.iter().all(|&(key, column)| !is_formatted(key) || has_no_times(batch.column(column).data_type())) {
            return Ok(as_they_are(batch, &members));
        }
    }
    each_record(part, schema, true, |mut record| {
        for (column, format) in &formatted {
            let Some(cell) = record.read_by(column) else { continue };
            let of_clock = |clock| if column.ty == Type::Date { Some(clock) } else { clocks.of_clock(clock) };
            let time = match cell {
                Cell::Value(Value::Date(date)) => of_clock(date.start()),
                Cell::Value(value) => value.as_time(),
                Cell::Clock(clock) => of_clock(*clock),
                _ => None,
            };
            if let Some(time) = time {
                *cell = spelled(time, format);
            }
        }
        record.write_line(&mut times, &mut text);
    })?;
    Ok(text)
}

fn spelled<'a>(time: Time, format: &TimeFormat) -> Cell<'a> {
    match format {
        TimeFormat::Epoch { unit_ns } => {
            let count = Decimal::from(i128::from(time.0) * 1000) / Decimal::from(*unit_ns);
            Cell::Value(Value::Decimal(count.normalize()))
        }
        TimeFormat::Layout(_) => Cell::Text(time.to_string().replace('Z', TimeFormat::IN_UTC).into()),
    }
}

/// The rows as JSON lines, without making an object of each.
fn as_they_are(batch: &RecordBatch, members: &[(&str, usize)]) -> Vec<u8> {
    let mut columns = Vec::from_iter(members.iter().enumerate().map(|(nth, &(key, column))| {
        let mut before = if nth == 0 { Vec::new() } else { vec![b','] };
        json::string(key, &mut before);
        before.push(b':');
        (before, cells::column(batch, column), Times::default())
    }));
    let mut text = Vec::new();
    for row in 0..batch.num_rows() {
        text.push(b'{');
        for (before, cells, times) in &mut columns {
            text.extend_from_slice(before);
            cells(row).write(times, &mut text);
        }
        text.extend_from_slice(b"}\n");
    }
    text
}

pub fn header(batch: &RecordBatch) -> Vec<String> {
    batch.schema_ref().fields().iter().map(|field| field.name().clone()).collect()
}

/// The rows of a table get the keys that the schema looks for, and if `is_whole` keep their other columns too.
fn each_record(part: Part, schema: &Schema, is_whole: bool, visit: impl FnMut(Cell)) -> Result<(), String> {
    match part {
        Part::Records(records) => records.into_iter().for_each(visit),
        Part::Arrow(batch) => {
            let header = header(&batch);
            (0..batch.num_rows()).map(cells::records(&batch, &members(&header, schema, is_whole)?)).for_each(visit);
        }
        Part::Rows(rows) => {
            let header = Vec::from_iter(rows.iter().take(1).flat_map(Cell::members).map(|(key, _)| key.to_string()));
            let members = members(&header, schema, is_whole)?;
            let renamed = |row: &Cell<'static>| {
                Cell::Object(
                    members.iter().map(|&(key, column)| (key.into(), row.members()[column].1.clone())).collect(),
                )
            };
            rows.iter().map(renamed).for_each(visit);
        }
    }
    Ok(())
}

/// Keys, each with the place of its column.
fn members<'a>(header: &'a [String], schema: &'a Schema, is_whole: bool) -> Result<Vec<(&'a str, usize)>, String> {
    let mut members =
        BTreeSet::from_iter(batch::places(header, schema)?.iter().flatten().map(|it| (it.column, it.key)));
    let read = BTreeSet::from_iter(members.iter().map(|(column, _)| *column));
    members
        .extend(header.iter().map(String::as_str).enumerate().filter(|(column, _)| is_whole && !read.contains(column)));
    Ok(members.into_iter().map(|(column, key)| (key, column)).collect())
}
