//! `--key`: which columns of which streams it means, and which events have it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use epzilla_model::{Name, Schema, Type, Value, read};

use super::{Mistake, choices};
use crate::trace::{Event, StreamColumn, Subject};

type Result<T> = std::result::Result<T, Mistake>;

/// An event has them if its stream has a column for at least one, and it has the value of each of those.
pub struct Keys<'a>(Vec<Key<'a>>);

struct Key<'a> {
    column: String,
    text: &'a str,
    /// For each stream, the columns that may hold the value, and the value in their types.
    tests: BTreeMap<&'a Name, Vec<(usize, Value)>>,
}

impl<'a> Keys<'a> {
    pub fn resolve(subject: &Subject<'a>, arguments: &'a [String]) -> Result<Self> {
        arguments.iter().map(|argument| Key::resolve(subject, argument)).collect::<Result<_>>().map(Self)
    }

    pub fn match_event(&self, event: &Event) -> bool {
        let is_equal = |(column, value): &(usize, Value)| event.batch.columns[*column].get(event.row) == *value;
        self.all(event.stream, |key| key.tests[event.stream].iter().any(is_equal))
    }

    /// For a record that could not be read, and so has no columns.
    pub fn match_text(&self, stream: &Name, record: &str) -> bool {
        let is_whole = |at: usize, text: &str| {
            !record[..at].ends_with(char::is_alphanumeric)
                && !record[at + text.len()..].starts_with(char::is_alphanumeric)
        };
        self.all(stream, |key| record.match_indices(key.text).any(|(at, text)| is_whole(at, text)))
    }

    fn all(&self, stream: &Name, holds: impl Fn(&Key) -> bool) -> bool {
        let mut own = self.0.iter().filter(|key| key.tests.contains_key(stream)).peekable();
        (own.peek().is_some() || self.0.is_empty()) && own.all(holds)
    }
}

/// ` with k = 'a' and n = '1'`, or nothing if there are none.
impl fmt::Display for Keys<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(nth, key)| {
            write!(f, " {} {} = {}", if nth == 0 { "with" } else { "and" }, key.column, read::quote(key.text))
        })
    }
}

impl<'a> Key<'a> {
    fn resolve(subject: &Subject<'a>, argument: &'a str) -> Result<Self> {
        let (column, columns, text) = match argument.split_once('=') {
            Some((name, text)) => (name.trim().into(), named(subject, name.trim())?, text),
            None => {
                let columns = implied(subject, argument)?;
                (columns.first().map(|(_, name)| name.to_string()).unwrap_or_default(), columns, argument)
            }
        };
        let (mut tests, mut mistake) = (BTreeMap::<_, Vec<_>>::new(), None);
        for (stream, name) in columns {
            let Some((place, ty)) = column_of(subject, (stream, name)) else { continue };
            match read::parse(ty, text) {
                Ok(value) => tests.entry(stream).or_default().push((place, value)),
                Err(cause) => mistake = Some(cause),
            }
        }
        match mistake.filter(|_| tests.is_empty()) {
            Some(cause) => Err(Mistake { message: format!("--key {column}: {cause}"), help: None }),
            None => Ok(Self { column, text, tests }),
        }
    }
}

fn column_of<'a>(subject: &Subject<'a>, (stream, name): StreamColumn) -> Option<(usize, &'a Type)> {
    let schema = subject.program.schema(stream)?;
    schema.column(name).map(|place| (place, &schema.columns[place].ty))
}

/// A column of the streams, or else one of the trigger's own that repeats such a column.
fn named<'a>(subject: &Subject<'a>, name: &str) -> Result<BTreeSet<StreamColumn<'a>>> {
    let schemas = subject.streams().into_iter().filter_map(|stream| subject.program.schema(stream));
    let columns_of = |schema: &'a Schema| schema.columns.iter().map(|column| (&schema.name, &column.name));
    let all: Vec<_> = schemas.flat_map(|schema| columns_of(schema)).collect();
    let wanted = Name::new(name);
    let mut columns: BTreeSet<_> = all.iter().copied().filter(|(_, column)| **column == wanted).collect();
    if columns.is_empty() {
        columns = subject.columns_behind(&wanted);
    }
    if columns.is_empty() {
        let names = Vec::from_iter(all.iter().map(|(_, column)| column.as_str()).collect::<BTreeSet<_>>());
        let message = format!("--key {name}: no stream that {} reads has this column", subject.trigger.signature.name);
        return Err(Mistake::with_help(message, choices(name, "columns", &names)));
    }
    Ok(subject.with_equated(columns))
}

/// The trigger's key, if that is one column in each stream.
fn implied<'a>(subject: &Subject<'a>, value: &str) -> Result<BTreeSet<StreamColumn<'a>>> {
    let mut columns = subject.key_columns();
    columns.retain(|column| column_of(subject, *column).is_some_and(|(_, ty)| *ty != Type::Timestamp));
    let streams: BTreeSet<_> = columns.iter().map(|(stream, _)| *stream).collect();
    if columns.is_empty() || streams.len() < columns.len() {
        let (trigger, example) = (&subject.trigger.signature.name, columns.first().map(|(_, name)| name.as_str()));
        return Err(Mistake::with_help(
            format!("--key {value}: {trigger} has no single key column"),
            format!("name the column, as in --key {}={value}", example.unwrap_or("COLUMN")),
        ));
    }
    Ok(columns)
}
