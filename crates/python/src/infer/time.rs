//! The time column of Arrow data or dicts: `epzilla infer` chooses it from the first rows, and one pass gives its disorder.

use std::collections::HashMap;
use std::io;

use epzilla_formats::Reader;
use epzilla_formats::infer::infer;
use epzilla_model::read::quote;
use epzilla_model::{Batch, Micros, Time, Type};
use epzilla_pipeline::Given;
use epzilla_sql::Source;
use pyo3::prelude::*;

use super::{Guess, Mentions};
use crate::arrow::cells;
use crate::cell::Cell;
use crate::data::{Data, Part};
use crate::error::{self, bad_input};
use crate::lines;
use crate::watch::Watch;

const SAMPLE_ROWS: usize = 2000;
const SAMPLE_CELLS: usize = 200_000;

/// Makes that column a `TIMESTAMP`, and gives its place.
///
/// The first claim is that of columns of times which are mostly filled, and among them of those that the rules order by. The
/// next is that of a column whose values can all be read as times.
pub fn choose(all: &mut [&mut Data], columns: &mut [Guess], mentions: &Mentions) -> PyResult<Option<usize>> {
    let mut rows = sample(all, columns)?;
    let places = |suits: &dyn Fn(usize) -> bool| Vec::from_iter((0..columns.len()).filter(|&at| suits(at)));
    let is_typed = |at: usize| columns[at].ty == Type::Timestamp;
    let is_filled = |at: usize| is_typed(at) && 2 * rows.iter().filter(|row| row[at].is_null()).count() <= rows.len();
    let typed = [places(&|at| is_filled(at) && mentions.orders_by(&columns[at].name)), places(&is_filled)];
    if let Some(typed) = typed.iter().find(|places| !places.is_empty()) {
        // A row without its time is a reject, and says nothing against the column.
        rows.retain(|row| typed.iter().all(|&at| !row[at].is_null()));
        return Ok(Some(best(&rows, columns, typed).map_or(typed[0], |(time, ..)| time)));
    }
    let others = places(&|at| matches!(columns[at].ty, Type::Date | Type::Varchar | Type::BigInt | Type::Double));
    let Some((time, format, doubts)) = best(&rows, columns, &others) else { return Ok(None) };
    let doubts = doubts.iter().filter(|doubt| doubt.contains(&quote(&columns[time].name)));
    error::warn(doubts.map(|doubt| format!("{}: {doubt}", all[0].name)))?;
    (columns[time].ty, columns[time].format) = (Type::Timestamp, format);
    Ok(Some(time))
}

/// The place of the best of the candidates, its `FORMAT`, and all that `infer` doubts.
fn best(rows: &[Vec<Cell>], columns: &[Guess], candidates: &[usize]) -> Option<(usize, Option<String>, Vec<String>)> {
    let (mut text, mut times) = (Vec::new(), Default::default());
    for row in rows {
        let members = candidates.iter().map(|&at| (columns[at].name.as_str().into(), row[at].clone()));
        Cell::Object(members.collect()).write_line(&mut times, &mut text);
    }
    let sketch = infer(Box::new(io::Cursor::new(text))).ok()?;
    let guess = &sketch.columns[sketch.clock?.column];
    let place = candidates.iter().find(|&&at| guess.field.labels == [columns[at].name.as_str()])?;
    Some((*place, guess.format.clone(), sketch.doubts))
}

/// The first rows, with a cell for each column. Those that cannot be times are NULL.
fn sample(all: &mut [&mut Data], columns: &[Guess]) -> PyResult<Vec<Vec<Cell<'static>>>> {
    let row = |record: &Cell| {
        let outermost = HashMap::<&str, &Cell>::from_iter(record.members().iter().map(|(key, cell)| (&**key, cell)));
        let cell = |column: &Guess| {
            let mut cell = *outermost.get(&*column.path[0])?;
            for key in &column.path[1..] {
                cell = &cell.members().iter().find(|(own, _)| own == key)?.1;
            }
            match cell {
                Cell::Value(value) => Some(Cell::Value(value.clone())),
                Cell::Clock(clock) => Some(Cell::Clock(*clock)),
                Cell::Text(text) => Some(Cell::Text(text.to_string().into())),
                _ => None,
            }
        };
        columns.iter().map(|column| cell(column).unwrap_or(Cell::NULL)).collect()
    };
    let (mut rows, wanted) = (Vec::new(), SAMPLE_ROWS.min(SAMPLE_CELLS / columns.len()));
    for part in all.iter_mut().flat_map(|data| data.parts()) {
        let (part, left) = (part?, wanted - rows.len());
        match &part {
            _ if left == 0 => break,
            Part::Records(records) | Part::Rows(records) => rows.extend(records.iter().take(left).map(row)),
            Part::Arrow(batch) => {
                let header = lines::header(batch);
                let records = cells::records(batch, &Vec::from_iter(header.iter().map(String::as_str).zip(0..)));
                rows.extend((0..batch.num_rows().min(left)).map(|at| row(&records(at))));
            }
        }
    }
    Ok(rows)
}

/// The furthest that a row lies behind an earlier one of its input. `probe` declares the time column alone.
pub fn disorder(all: &mut [&mut Data], probe: String, watch: &Watch) -> PyResult<Micros> {
    // Where the probe has a mistake, the whole declaration will show it.
    let Ok(program) = epzilla_sql::compile(&[Source { name: String::new(), text: probe }]) else { return Ok(0) };
    let mut disorder = 0;
    for data in all {
        let mut latest = Time::EARLIEST;
        let mut add = |batch: &Batch| {
            for &time in batch.columns[0].times() {
                latest = latest.max(time);
                disorder = disorder.max(latest.0 - time.0);
            }
        };
        for given in data.given(&program.schemas[0], 0, watch) {
            match given? {
                Given::Batch(batch) => add(&batch),
                Given::JsonLines { text, read_as, .. } => {
                    let mut reader = Reader::json_lines(text, read_as, 1).map_err(bad_input)?;
                    while let Some(block) = reader.next_block().map_err(bad_input)? {
                        add(&block.decode().batch);
                    }
                }
            }
        }
    }
    Ok(disorder)
}
