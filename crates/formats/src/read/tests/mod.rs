//! Each input is read at once and byte by byte, and both must give the same.

mod csv;
mod encodings;
mod groups;
mod json;
mod logs;
mod parquet;
mod streaming;
mod unreadable;

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use epzilla_model::read::FieldPath;
use epzilla_model::{ColumnDef, ColumnSource, Schema, SchemaKind, Type};

use super::{Decoded, Reader};

/// A name that ends in `!` is `NOT NULL`, and one with a `.` or `[` is also the column's path.
fn schema(columns: &[(&str, Type)], options: &[(&str, &str)]) -> Arc<Schema> {
    let column = |(name, ty): &(&str, Type)| ColumnDef {
        not_null: name.ends_with('!'),
        from: name.contains(['.', '[']).then(|| FieldPath::parse(name).unwrap()),
        ..ColumnDef::new(name.trim_end_matches('!'), ty.clone())
    };
    let columns = columns.iter().map(column).collect();
    let mut schema =
        Schema { name: "s".into(), kind: SchemaKind::Table { key: vec![] }, columns, read: Default::default() };
    options.iter().for_each(|(name, value)| schema.read.set(name, value).unwrap());
    Arc::new(schema)
}

/// As `schema`, of a stream.
fn stream(columns: &[(&str, Type)], options: &[(&str, &str)]) -> Arc<Schema> {
    Arc::new(Schema { kind: SchemaKind::stream(None, 0), ..Schema::clone(&schema(columns, options)) })
}

fn sales(options: &[(&str, &str)]) -> Arc<Schema> {
    schema(&[("id!", Type::BigInt), ("shop", Type::Varchar), ("amount", Type::Double)], options)
}

/// Gives at most so many bytes a read.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = out.len().min(self.1);
        self.0.read(&mut out[..len])
    }
}

/// `line: a|b` for a row and `line! message` for a reject, in their order.
fn show(decoded: &Decoded) -> Vec<String> {
    let row = |row| {
        let values: Vec<_> = decoded.batch.row(row).map(|value| value.to_string()).collect();
        format!("{}: {}", decoded.batch.origins[row].line, values.join("|"))
    };
    let mut lines: Vec<_> = (0..decoded.batch.len()).map(row).collect();
    for malformed in decoded.malformed.iter().rev() {
        lines.insert(malformed.row, format!("{}! {}", malformed.origin.line, malformed.message));
    }
    lines
}

/// The rows and rejects, and then `note: ...` for each note or `error: ...`.
fn read_in_steps(schema: &Arc<Schema>, bytes: &[u8], step: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut read = || {
        let mut reader = Reader::open(Box::new(Trickle(Cursor::new(bytes.to_vec()), step)), Arc::clone(schema), 0)?;
        while let Some(block) = reader.next_block()? {
            lines.extend(show(&block.decode()));
        }
        let mut notes: Vec<_> = reader.notes().iter().map(|note| format!("note: {note}")).collect();
        notes.sort();
        Ok(notes)
    };
    let ending = read().unwrap_or_else(|error: super::ReadError| vec![format!("error: {error}")]);
    [lines, ending].concat()
}

fn read(schema: &Arc<Schema>, input: impl AsRef<[u8]>) -> Vec<String> {
    let at_once = read_in_steps(schema, input.as_ref(), usize::MAX);
    assert_eq!(read_in_steps(schema, input.as_ref(), 1), at_once, "{}", input.as_ref().escape_ascii());
    at_once
}

/// In an expected line, `*` stands for any text.
#[track_caller]
fn assert_lines(found: &[String], expected: &[&str]) {
    let fits = |(line, pattern): (&String, &&str)| {
        let pattern = format!("(?s)^{}$", regex::escape(pattern).replace(r"\*", ".*"));
        regex::Regex::new(&pattern).unwrap().is_match(line)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(fits), "{found:#?} is not {expected:#?}");
}

#[track_caller]
fn check(schema: &Arc<Schema>, input: impl AsRef<[u8]>, expected: &[&str]) {
    assert_lines(&read(schema, input), expected);
}

#[test]
fn text_lines_are_read_by_their_pattern() {
    let schema =
        sales(&[("pattern", r"^#(?<id>\S+) at (?<Shop>\w+)(?: for (?<amount>\S+))?$"), ("nullstr", "nowhere")]);
    let input = "#1 at Nord for 2.5\r\n\r\n#2 at nowhere  \r\nrebooted\r\n#x at Nord";
    check(
        &schema,
        input,
        &["1: 1|Nord|2.5", "3: 2|NULL|NULL", "4! *'rebooted' does not match*", "5! column `id`: 'x' *"],
    );
}

#[test]
fn without_a_pattern_the_line_is_the_column() {
    check(&schema(&[("line", Type::Varchar)], &[("format", "text")]), "a, \"b\n{}\n", &["1: a, \"b", "2: {}"]);
}

#[test]
fn a_column_takes_the_text_of_its_record_in_every_format() {
    let with_record = |columns: &[(&str, Type)], options: &[(&str, &str)]| {
        let mut schema = Schema::clone(&schema(columns, options));
        schema.columns.push(ColumnDef { source: ColumnSource::Record, ..ColumnDef::new("whole", Type::Varchar) });
        Arc::new(schema)
    };
    let (id, alone) = (with_record(&[("id", Type::BigInt)], &[]), with_record(&[], &[]));
    check(&id, "{\"id\":1}\r\n{\"a\":[{}]}\n", &["1: 1|{\"id\":1}", "2: NULL|{\"a\":[{}]}"]);
    check(&id, "[{\"id\":1},\n {\"id\": 2}]", &["1: 1|{\"id\":1}", "2: 2|{\"id\": 2}"]);
    check(&id, "id,note\n1,\"a\nb\"\n2,c\n", &["2: 1|1,\"a\nb\"", "4: 2|2,c"]);
    check(&with_record(&[("id", Type::BigInt)], &[("pattern", r"#(?<id>\d+)")]), "see #7\n", &["1: 7|see #7"]);
    check(&alone, "{\"a\":1}\n{\"a\":2}\n", &["1: {\"a\":1}", "2: {\"a\":2}"]);
    check(&alone, "up, at last\ndown\n", &["1: up, at last", "2: down"]);
}
