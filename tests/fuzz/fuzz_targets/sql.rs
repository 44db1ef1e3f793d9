//! Any text is refused with diagnostics that can be shown, or compiles to a program that can be explained and run.
//!
//! The text may read the definitions in `prelude.sql`. Saving and restoring the program halfway must change no alert.

#![no_main]

use std::hint::black_box;
use std::sync::Arc;

use epzilla_engine::{Limits, Output, Shard, explain, partition};
use epzilla_formats::write::{AlertWriter, JsonLines};
use epzilla_model::{Batch, Chunk, ColumnDef, Origin, SECOND, Schema, Sequencer, TableChange, Time, Value, read};
use epzilla_sql::{Program, Source, compile, render};

const PRELUDE: &str = include_str!("prelude.sql");
const ROWS: usize = 4;
/// A column takes turns among those that spell a value of its type.
const SPELLINGS: &str = "1|0|-9223372036854775808|2.5|NaN|é%|true|2026-03-29|0001-01-01|9999-12-31 23:59:59|1 month\
    |10.0.0.0/8|::1|[1,null]|[]";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let sources = [("prelude.sql", PRELUDE), ("rules.sql", text)];
    let sources = sources.map(|(name, text)| Source { name: name.into(), text: text.into() });
    match compile(&sources) {
        Ok(program) => {
            black_box((render(&program.warnings, &sources, false), explain(&program).to_string()));
            let log = log(&program);
            assert_eq!(alerts(&program, &log, false), alerts(&program, &log, true));
        }
        Err(errors) => assert!(render(&errors, &sources, false).contains("error")),
    }
});

fn alerts(program: &Program, log: &[Chunk], restarts: bool) -> String {
    let limits = Limits { state_rows: 1_000, ..Limits::default() };
    let mut written = Vec::new();
    let mut writer = JsonLines::default();
    for spec in partition(program, 1) {
        let mut shard = Shard::new(program, &spec, &limits);
        for chunk in log {
            while shard.position() < chunk.end() {
                let mut output = Output::default();
                shard.apply(chunk, &mut output);
                output.alerts.iter().for_each(|alert| writer.write(alert, &mut written));
            }
            if restarts {
                let pieces = shard.save();
                shard = Shard::new(program, &spec, &limits);
                epzilla_engine::restore(std::slice::from_mut(&mut shard), &pieces)
                    .expect("what was just saved restores");
            }
        }
    }
    String::from_utf8(written).expect("JSON is UTF-8")
}

/// A few rows for every table and stream, and then more rows and the end of time.
fn log(program: &Program) -> [Chunk; 2] {
    let mut sequencer = Sequencer::default();
    program.table_changes.iter().for_each(|(table, change)| sequencer.change_table(table, change.clone()));
    [0, ROWS].map(|first| {
        for schema in program.schemas_read() {
            let mut batch = Batch::new(schema, ROWS);
            (first..first + ROWS).for_each(|row| batch.push(Origin::default(), cells(schema, row)));
            if schema.is_table() {
                sequencer.change_table(&schema.name, TableChange::Upsert(Arc::new(batch)));
                continue;
            }
            sequencer.events(schema, &Arc::new(batch), 0..ROWS, &mut Vec::new());
            if first > 0 {
                sequencer.advance(&schema.name, Time::END);
            }
        }
        sequencer.take()
    })
}

fn cells(schema: &Schema, row: usize) -> impl Iterator<Item = Value> {
    let time_column = schema.watermark().map(|watermark| watermark.column);
    let time = Time((1_772_352_000 + (row * row / 4) as i64) * SECOND);
    let cell = move |(at, column)| if Some(at) == time_column { Value::Timestamp(time) } else { value(column, row) };
    schema.columns.iter().enumerate().map(cell)
}

fn value(column: &ColumnDef, row: usize) -> Value {
    let values = SPELLINGS.split('|').filter_map(|text| read::parse(&column.ty, text).ok());
    let null = (!column.not_null).then_some(Value::Null);
    // Every other row has the first value, so that keys repeat.
    values.chain(null).cycle().nth(if row.is_multiple_of(2) { 0 } else { row / 2 + 1 }).unwrap_or(Value::Null)
}
