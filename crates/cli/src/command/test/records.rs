//! The body of a `send`: a table of values, or text for the stream's own reader.

use std::io::Cursor;
use std::sync::Arc;

use epzilla_formats::{ReadError, Reader};
use epzilla_model::{ColumnSource, Derivation, Origin, Schema, Value};
use epzilla_sql::Diagnostic;

use super::cell;
use super::markdown::indentation;
use super::page::Page;
use super::table::{self, Headers};

/// A row with a value for every column, or why the record is malformed.
pub struct Record {
    pub line: u64,
    pub row: Result<Vec<Value>, String>,
    /// The row's columns that could not be read. Another record, ahead of this one, says why.
    pub unreadable: Vec<usize>,
}

pub fn read(
    page: &Page,
    lines: &[&str],
    schema: &Arc<Schema>,
    headers: &mut Headers,
) -> Result<Vec<Record>, Diagnostic> {
    if table::is_table(lines) {
        return from_table(page, lines, schema, headers);
    }
    from_text(page, lines, schema).map_err(|cause| page.mistake(lines[0].trim(), cause.to_string()))
}

fn from_table(page: &Page, lines: &[&str], schema: &Schema, headers: &mut Headers) -> Result<Vec<Record>, Diagnostic> {
    let names: Vec<_> = schema.columns.iter().map(|column| column.name.clone()).collect();
    let given = || (0..names.len()).filter(|&column| schema.columns[column].is_read());
    let table = headers.read(page, lines, &schema.name, &names, given())?;
    let (derivation, file_name) = (Derivation::of(schema), Value::text(page.file_name()));
    let record = |cells: &Vec<&str>| {
        let (line, mut row) = (page.line(cells[0]) as u64, vec![Value::Null; names.len()]);
        for (&column, cell) in table.columns.iter().zip(cells) {
            let name = &names[column];
            if matches!(schema.columns[column].source, ColumnSource::Computed { .. }) {
                return Err(page.mistake(cell, format!("`{name}` is computed")).help("leave the column out"));
            }
            let value = cell::parse(cell, &schema.columns[column].ty);
            row[column] = value.map_err(|cause| page.mistake(cell, format!("column `{name}`: {cause}")))?;
        }
        let mut unreadable = Vec::new();
        let outcome = match given().find(|&column| schema.columns[column].not_null && row[column].is_null()) {
            Some(column) => Err(format!("column `{}`: it is NULL, and needs a value", names[column])),
            None => derivation.complete_partly(&mut row, &file_name, &mut unreadable),
        };
        let malformed = |message| Record { line, row: Err(message), unreadable: Vec::new() };
        Ok(match outcome {
            Ok(flaws) if flaws.is_empty() => vec![Record { line, row: Ok(row), unreadable }],
            Ok(flaws) => vec![malformed(flaws.join("; ")), Record { line, row: Ok(row), unreadable }],
            Err(message) => vec![malformed(message)],
        })
    };
    let records = table.rows.iter().map(record).collect::<Result<Vec<_>, _>>()?;
    Ok(records.into_iter().flatten().collect())
}

fn from_text(page: &Page, lines: &[&str], schema: &Arc<Schema>) -> Result<Vec<Record>, ReadError> {
    let margin = lines.iter().map(|line| indentation(line)).min().unwrap_or(0);
    // The mark tells the reader that the text is UTF-8, whatever encoding the stream's files have.
    let text = lines.iter().fold(String::from('\u{feff}'), |text, line| text + &line[margin..] + "\n");
    let mut reader = Reader::open(Box::new(Cursor::new(text)), schema.clone(), 0)?.with_file_name(page.file_name());
    let mut records = Vec::new();
    while let Some(block) = reader.next_block()? {
        let decoded = block.decode();
        let line = |origin: Origin| {
            let own = lines.get(origin.line as usize - 1).filter(|_| reader.unit() == "line");
            page.line(own.unwrap_or(&lines[0])) as u64
        };
        let first = records.len();
        let rows = decoded.batch.origins.iter().enumerate();
        records.extend(rows.map(|(row, &origin)| Record {
            line: line(origin),
            row: Ok(decoded.batch.row(row).collect()),
            unreadable: decoded.batch.unreadable_in(row).collect(),
        }));
        for bad in decoded.malformed.into_iter().rev() {
            records.insert(
                first + bad.row,
                Record { line: line(bad.origin), row: Err(bad.message), unreadable: Vec::new() },
            );
        }
    }
    Ok(records)
}
