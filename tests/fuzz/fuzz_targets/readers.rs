//! Any bytes give the same rows and rejects whether they arrive at once or in small reads.
//!
//! The first byte picks one of the streams in `streams.sql` and the second the size of a read. The rest is the file.

#![no_main]

use std::io::{self, Cursor, Read};
use std::sync::{Arc, LazyLock};

use epzilla_formats::write::json;
use epzilla_formats::{Decoded, ReadError, Reader};
use epzilla_model::Schema;
use epzilla_sql::{Source, compile, render};

/// By name.
static SCHEMAS: LazyLock<Vec<Arc<Schema>>> = LazyLock::new(|| {
    let sources = [Source { name: "streams.sql".into(), text: include_str!("streams.sql").into() }];
    let mut schemas = compile(&sources).unwrap_or_else(|errors| panic!("{}", render(&errors, &sources, false))).schemas;
    schemas.sort_by_key(|schema| schema.name.clone());
    schemas
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [stream, step, file @ ..] = bytes else { return };
    let schema = &SCHEMAS[usize::from(stream.wrapping_sub(b'a')) % SCHEMAS.len()];
    assert_eq!(transcript(schema, file, usize::MAX), transcript(schema, file, usize::from(step % 16).max(1)));
});

/// Gives at most `step` bytes a read.
struct Trickle {
    file: Cursor<Vec<u8>>,
    step: usize,
}

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = out.len().min(self.step);
        self.file.read(&mut out[..length])
    }
}

/// The rows and rejects in their order, and then the notes or the error.
fn transcript(schema: &Arc<Schema>, file: &[u8], step: usize) -> (Vec<String>, Result<Vec<String>, String>) {
    let mut records = Vec::new();
    let mut read = || -> Result<_, ReadError> {
        let input = Trickle { file: Cursor::new(file.to_vec()), step };
        let mut reader = Reader::open(Box::new(input), Arc::clone(schema), 0)?;
        while let Some(block) = reader.next_block()? {
            records.extend(describe(&block.decode()));
        }
        let mut notes = reader.notes().to_vec();
        notes.sort();
        Ok(notes)
    };
    let ending = read().map_err(|error| error.to_string());
    (records, ending)
}

fn describe(decoded: &Decoded) -> Vec<String> {
    let describe_row = |row| {
        let mut written = Vec::new();
        decoded.batch.row(row).for_each(|value| json::value(&value, &mut written));
        let written = String::from_utf8(written).expect("JSON is UTF-8");
        format!("{}: {written} from {}", decoded.batch.origins[row].line, decoded.record(row))
    };
    let mut records: Vec<_> = (0..decoded.batch.len()).map(describe_row).collect();
    for reject in decoded.malformed.iter().rev() {
        records.insert(reject.row, format!("{}: {} in {}", reject.origin.line, reject.message, reject.record));
    }
    records
}
