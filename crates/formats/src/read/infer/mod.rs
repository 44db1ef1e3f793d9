//! Works out a declaration that reads a file, in one pass and in bounded memory.
//!
//! The start of the file shows its layout. A `Reader` then gives all values as text, and each column keeps the types
//! that its values have fitted so far. They are tried by the code that will read them, so the result cannot disagree.

mod conclude;
mod document;
mod endings;
mod lines;
mod logs;
pub mod names;
mod pairs;
mod profile;
mod readings;
pub mod statement;
mod table;

use std::io::Read;
use std::sync::Arc;

use epzilla_model::read::{self, FieldPath, Format, zone_abbreviations};
use epzilla_model::{Batch, ColumnDef, Micros, Name, Schema, SchemaKind, Type, Value};
use regex::Regex;

use super::encoding::as_text;
use super::names::essence;
use super::source::{Basis, Source};
use super::window::Window;
use super::{Decoded, Malformed, ReadError, Reader, Syntax, detect, fields_line, json};
use document::Tree;
use pairs::Pair;
use profile::Profile;
use readings::Readings;

/// How much of the input decides its layout.
const HEAD_BYTES: usize = 1 << 20;
/// Further fields are left out.
pub const MAX_COLUMNS: usize = 1000;

/// What a `CREATE STREAM` for one file must say.
#[derive(Debug)]
pub struct Sketch {
    pub columns: Vec<Guess>,
    pub options: Vec<(&'static str, String)>,
    pub clock: Option<Clock>,
    pub records: u64,
    /// What had to be guessed, was left out, or will be rejected.
    pub doubts: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Guess {
    pub field: Place,
    pub ty: Type,
    pub format: Option<String>,
    /// Whether `ty` is only the default, since the file has neither a value nor a type for it.
    pub is_unknown: bool,
    /// Of a column of numbers.
    pub greatest: Option<f64>,
    /// Of a computed column: the columns of its date and its time of day.
    pub joins: Option<(usize, usize)>,
    /// If that time of day has lost its leading zeros, as in `930`: how many digits it has with them.
    pub clock_digits: Option<usize>,
}

/// The best time column.
#[derive(Debug)]
pub struct Clock {
    pub column: usize,
    /// The furthest that a record lies behind an earlier one.
    pub disorder: Micros,
    /// From the earliest time to the latest.
    pub span: Micros,
    pub has_time_of_day: bool,
}

/// Where a column's values are.
#[derive(Clone, Debug)]
pub struct Place {
    /// The header, or the keys that lead to it, as the file spells them.
    pub labels: Vec<String>,
    /// What `FROM` would say. It is printable.
    pub path: String,
    found_by: FoundBy,
    /// The `FORMAT` of its times, where the layout tells that.
    format: Option<String>,
    stated: Option<Stated>,
}

/// The type that the file itself gives a column.
#[derive(Clone, Debug)]
struct Stated {
    ty: Type,
    /// Whether values that are all times make it a column of times nonetheless.
    may_hold_times: bool,
}

/// Which names find a field without `FROM`.
#[derive(Clone, Copy, Debug)]
enum FoundBy {
    Spelling,
    AnyCase,
    Essence,
    Position,
}

impl Place {
    fn new(label: &str, found_by: FoundBy) -> Self {
        Self { labels: vec![label.into()], path: label.into(), found_by, format: None, stated: None }
    }

    /// Whether a column of this name needs no `FROM`.
    pub fn answers_to(&self, name: &str) -> bool {
        match self.found_by {
            FoundBy::Spelling => self.path == name,
            FoundBy::AnyCase => Name::new(name).is(&self.path),
            FoundBy::Essence => essence(&self.path) == essence(name),
            FoundBy::Position => true,
        }
    }
}

/// What the start of a file shows.
#[derive(Default)]
struct Outline {
    /// None for JSON, whose fields show as the records go by.
    places: Vec<Place>,
    options: Vec<(&'static str, String)>,
    delimiter: Option<u8>,
    doubts: Vec<String>,
    /// Whether its format prescribes UTC, as that of the W3C does.
    is_in_utc: bool,
}

/// Reads `input` to its end.
pub fn infer(input: Box<dyn Read + Send>) -> Result<Sketch, ReadError> {
    from_first_blocks(input, usize::MAX)
}

/// For a caller that cannot spend whatever time a compressed input asks for.
pub fn from_first_blocks(input: Box<dyn Read + Send>, most_blocks: usize) -> Result<Sketch, ReadError> {
    let mut window = Window::new(Source::detecting(input)?);
    let mut outline = outline(&mut window)?;
    guess_zone(&as_text(window.bytes()), &mut outline);
    let (readings, is_json) = (Readings::new(&outline), outline.places.is_empty());
    // Those of JSON are the keys of the first record.
    let mut labels: Vec<String> = outline.places.iter().map(|place| place.labels.join(".")).collect();
    let mut pairs = match outline.places.first().map(|place| place.found_by) {
        Some(FoundBy::Position) => pairs::by_position(labels.len(), &readings),
        _ => pairs::by_name(&Vec::from_iter(labels.iter().map(String::as_str)), &readings),
    };
    let mut reader = open_as_text(window, &outline)?;
    let (mut tree, mut flat) = (Tree::default(), vec![Profile::default(); outline.places.len()]);
    let (mut records, mut rejects, mut first_reject) = (0, 0, None);
    for _ in 0..most_blocks {
        let Some(block) = reader.next_block()? else { break };
        let Decoded { batch, malformed, .. } = block.decode();
        for (index, column) in batch.columns.iter().enumerate() {
            for row in 0..batch.len() {
                match column.get(row) {
                    Value::Varchar(record) if is_json => tree.add(&record, &readings),
                    Value::Varchar(cell) => flat[index].add(&cell, &readings),
                    _ => {}
                }
            }
        }
        if is_json && records == 0 && !batch.is_empty() {
            let first = batch.columns[0].get(0).to_string();
            labels
                .extend(read::json::members(&first).into_iter().flatten().take(MAX_COLUMNS).map(|(key, _)| key.into()));
            pairs = pairs::by_name(&Vec::from_iter(labels.iter().map(String::as_str)), &readings);
        }
        for pair in &mut pairs {
            add_to_pair(pair, &batch, is_json.then_some(&labels), &readings);
        }
        (records, rejects) = (records + batch.len() as u64, rejects + malformed.len());
        first_reject = first_reject.or(malformed.into_iter().next());
    }
    let first_reject =
        first_reject.map(|Malformed { origin, message, .. }| format!("{} {}: {message}", reader.unit(), origin.line));
    let mut columns: Vec<_> =
        if is_json { tree.columns(&mut outline.doubts) } else { outline.places.drain(..).zip(flat).collect() };
    if columns.is_empty() {
        return Err(ReadError::Unusable(
            first_reject.unwrap_or("no record has a field; pass a file with some events".into()),
        ));
    }
    for (place, _) in &mut columns {
        if let Some((_, ty)) = reader.window.source().parquet_types.iter().find(|(keys, _)| *keys == place.labels) {
            place.stated = Some(Stated { ty: ty.clone(), may_hold_times: matches!(ty, Type::Varchar | Type::Double) });
        }
    }
    let column_of = |label: &String| columns.iter().position(|(place, _)| place.labels == std::slice::from_ref(label));
    pairs.retain_mut(|pair| match (column_of(&labels[pair.date]), column_of(&labels[pair.clock])) {
        (Some(date), Some(clock)) => {
            (pair.date, pair.clock) = (date, clock);
            true
        }
        _ => false,
    });
    let source = reader.window.source();
    if source.basis == Basis::Detected && source.encoding != encoding_rs::UTF_8 {
        let name = source.encoding.name().to_ascii_lowercase();
        outline.doubts.push(format!(
            "the file is not valid UTF-8, and its encoding is a guess: {name}; remove the option if it is only damaged"
        ));
        outline.options.push(("encoding", name));
    }
    outline.doubts.extend(reader.notes().iter().cloned());
    outline
        .doubts
        .extend(first_reject.map(|first| {
            format!("whatever the types, {rejects} of the records will be rejected, starting at {first}")
        }));
    Ok(conclude::sketch(outline, columns, &pairs, records, &readings))
}

/// With `keys`, each row is a JSON record.
fn add_to_pair(pair: &mut Pair, batch: &Batch, keys: Option<&Vec<String>>, readings: &Readings) {
    let text = |place: usize, row: usize| {
        let Value::Varchar(text) = batch.columns[if keys.is_some() { 0 } else { place }].get(row) else { return None };
        let Some(keys) = keys else { return Some(text.to_string()) };
        let (_, value) = read::json::members(&text)?.into_iter().rfind(|(key, _)| *key == keys[place])?;
        read::json::text(value).map(String::from)
    };
    for row in 0..batch.len() {
        if !pair.is_possible() {
            break;
        } else if let (Some(date), Some(clock)) = (text(pair.date, row), text(pair.clock, row)) {
            pair.add(&date, &clock, readings);
        }
    }
}

/// Sets `timezone` if a time ends with an abbreviation that has several meanings.
fn guess_zone(head: &str, outline: &mut Outline) {
    let Ok(after_clock) = Regex::new(r":[0-9]{2}(?:[.,][0-9]+)?(?: ?(?i:[ap]m))? ([A-Z]ST)(?-u:\b)") else { return };
    let guess = after_clock.captures_iter(head).find_map(|found| {
        let (_, zone) = zone_abbreviations().find(|(name, _)| name.eq_ignore_ascii_case(&found[1]))?;
        Some((found[1].to_owned(), zone?))
    });
    if let Some((word, zone)) = guess {
        outline.options.push(("timezone", zone.into()));
        outline.doubts.push(format!("{word} has several meanings: timezone = '{zone}' is a guess"));
    }
}

fn outline(window: &mut Window) -> Result<Outline, ReadError> {
    while window.bytes().len() < HEAD_BYTES && window.fill()? {}
    let is_whole = window.bytes().len() < HEAD_BYTES;
    let head = as_text(window.bytes()).into_owned();
    if head.trim().is_empty() {
        return Err(ReadError::Unusable("it is empty; pass a file with some events".into()));
    }
    if window.source().is_parquet {
        return Ok(Outline::default());
    } else if let Some((header, _)) = fields_line::Header::find(window)? {
        let mut outline = Outline { is_in_utc: true, ..Outline::default() };
        table::name_columns(&header.names, &mut outline);
        lines::state_zeek_types(&head, &header.names, &mut outline.places);
        return Ok(outline);
    }
    let lines = if is_whole { &head } else { head.rsplit_once('\n').map_or(&*head, |(lines, _)| lines) };
    if let Some(outline) = lines::syslog(lines).or_else(|| lines::logfmt(lines)) {
        return Ok(outline);
    }
    // JSON, a table and a log each may have any text above them, so the one that starts first has the better claim.
    let log = if detect::first_json(window, 0)?.is_some() { None } else { logs::find(lines) };
    let table = table::find(lines);
    let last_line = table.iter().map(|table| table.line).chain(log.iter().map(|log| log.line)).min();
    if let Some(start) = detect::first_json(window, last_line.unwrap_or(usize::MAX))? {
        return Ok(document::outline(&window.bytes()[start..]));
    }
    Ok(match (table, log) {
        (Some(table), None) => table.outline(),
        (Some(table), Some(log)) if table.has_header && table.line < log.line => table.outline(),
        (Some(table), Some(log)) if !log.is_evident() && table.has_cell(&log.time) => table.outline(),
        (_, Some(log)) => log.outline(),
        _ if head.contains('\0') => {
            return Err(ReadError::Unusable(
                "this is binary data; export it as CSV or JSON Lines, with the `encoding` UTF-8".into(),
            ));
        }
        _ => lines::whole(),
    })
}

/// A reader that gives each cell as text, or each JSON record as a whole.
fn open_as_text(window: Window, outline: &Outline) -> Result<Reader, ReadError> {
    let column = |place: &Place| ColumnDef {
        from: FieldPath::parse(&place.path).ok(),
        ..ColumnDef::new(&place.path, Type::Varchar)
    };
    let (kind, columns) = (SchemaKind::Table { key: Vec::new() }, outline.places.iter().map(column).collect());
    let mut schema = Schema { name: Name::default(), kind, columns, read: Default::default() };
    outline.options.iter().try_for_each(|(name, value)| schema.read.set(name, value)).map_err(ReadError::Unusable)?;
    if !outline.places.is_empty() {
        return Reader::over(window, Arc::new(schema), 0);
    }
    schema.read.format = Some(Format::Json);
    schema.columns.push(ColumnDef::new("record", Type::Varchar));
    let mut reader = Reader::over(window, Arc::new(schema), 0)?;
    if let Some(layout) = Arc::get_mut(&mut reader.layout) {
        layout.syntax = Syntax::Json(json::Paths::whole_record());
    }
    Ok(reader)
}

/// The words of a header or key, in lower case: `userID` and `User Id` have the same.
pub fn words(label: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), ' ');
    for c in label.chars() {
        if c.is_alphanumeric() {
            if !previous.is_alphanumeric() || (previous.is_lowercase() && c.is_uppercase()) {
                words.push(String::new());
            }
            words.last_mut().into_iter().for_each(|word| word.extend(c.to_lowercase().filter(|c| c.is_alphanumeric())));
        }
        previous = c;
    }
    words
}
