//! From messages to rows.
//!
//! Whatever its format, a message first becomes one JSON object, which the reader of files then takes as it would a line.
//! So paths, time formats, computed columns and rejects are the same everywhere.
//!
//! ```text
//! bytes -> JSON (`schemas`, `avro`, `protobuf`) -> without envelopes -> with metadata as fields -> row
//! ```

mod avro;
mod envelope;
mod protobuf;
mod schemas;
#[cfg(test)]
pub mod tests;

use std::sync::Arc;

use base64::prelude::*;
use envelope::{Envelopes, Opened, Operation};
use epzilla_formats::{Decoded, MAX_RECORD_BYTES, Reader, append_as_utf_8};
use epzilla_model::read::Step;
use epzilla_model::{ColumnDef, ColumnSource, MessagePart, Schema, Time};
use num_bigint::BigInt;
use schemas::Schemas;
pub use schemas::{RULES, conflict};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::connector::{Message, News, SourceKind};
use crate::failure::Result;
use crate::options::Options;

const MOST_SHOWN_BYTES: usize = 16 << 10;
const NO_KEY: &str = "the message deletes a row, but has no body or key that says which; take the PRIMARY KEY from \
                      metadata such as the topic, or send {\"op\": \"d\", \"before\": {...}} with the key's fields";

pub struct Decoder {
    pub schema: Arc<Schema>,
    /// By which a table's keys are read.
    pub keys: Option<Arc<Schema>>,
    /// What rejects name as their file.
    pub origin: String,
    schemas: Schemas,
    envelopes: Envelopes,
    parse: Option<fn(&str, &Message) -> String>,
}

/// What a message gives. A tombstone in a stream gives nothing, and one with invalid bytes may give both.
#[derive(Default)]
pub struct Outcome {
    pub change: Option<Change>,
    /// The key that an updated row has had, if it was another. That row is removed first.
    pub former: Option<Record>,
    /// With the record to show.
    pub problem: Option<(String, String)>,
    pub bytes: usize,
}

pub enum Change {
    Add(Record),
    Remove(Record),
    Clear,
}

pub struct Record {
    pub time: Time,
    pub block: Arc<Decoded>,
    pub row: usize,
}

impl Record {
    /// `schema` is the one by which it was read.
    pub fn key(&self, schema: &Schema) -> Vec<epzilla_model::Value> {
        schema.key().iter().map(|&column| self.block.batch.columns[column].get(self.row).canonical()).collect()
    }
}

/// What is to be read of a message, as one JSON object.
enum Draft {
    Add(Vec<u8>),
    Update { before: Vec<u8>, after: Vec<u8> },
    Remove(Vec<u8>),
    Clear,
    Nothing,
}

/// The lines for one schema, each with the place of its message among the news.
#[derive(Default)]
struct Lines {
    text: Vec<u8>,
    places: Vec<usize>,
}

impl Lines {
    fn push(&mut self, place: usize, json: &[u8]) {
        self.text.extend(json.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
        self.text.push(b'\n');
        self.places.push(place);
    }
}

impl Decoder {
    pub fn new(schema: Arc<Schema>, options: &Options, kind: &SourceKind) -> Result<Self> {
        let reads = |name: &str| {
            let starts_there = |column: &ColumnDef| match column.from.as_ref().map(|path| &path.steps()[0]) {
                Some(Step::Key(key)) => key.eq_ignore_ascii_case(name),
                _ => column.name.is(name),
            };
            schema.columns.iter().any(|column| column.source == ColumnSource::Field && starts_there(column))
        };
        let envelopes = Envelopes { connect: !reads("payload"), change: !reads("before") && !reads("after") };
        let (keys, schemas) = (schema.of_keys().ok().map(Arc::new), Schemas::new(options)?);
        Ok(Self { schema, keys, origin: String::new(), schemas, envelopes, parse: kind.parse })
    }

    /// It fails if the registry does, so that no message is rejected for that.
    pub async fn fetch_schemas(&mut self, news: &[(i32, News)]) -> Result<()> {
        let messages = news.iter().filter_map(|(_, news)| if let News::Message(it) = news { Some(it) } else { None });
        let reads_keys = self.keys.is_some() || self.parts().any(|(_, part)| *part == MessagePart::Key);
        let bodies = messages.flat_map(|it| it.body.iter().chain(it.key.iter().filter(|_| reads_keys)));
        let ids = bodies.filter_map(|bytes| Some(schemas::frame(bytes)?.0)).collect();
        self.schemas.fetch(ids).await
    }

    pub fn decode(&self, news: Vec<(i32, News)>) -> Result<Vec<(i32, News, Outcome)>> {
        let (mut outcomes, mut added, mut removed) = (Vec::new(), Lines::default(), Lines::default());
        let mut updated = Lines::default();
        for (place, (partition, news)) in news.iter().enumerate() {
            let outcome = outcomes.push_mut(Outcome::default());
            let News::Message(message) = news else { continue };
            let (lines, json) = match self.draft(*partition, message, &mut outcome.problem) {
                Ok(Draft::Add(json)) => (&mut added, json),
                Ok(Draft::Update { before, after }) => {
                    updated.push(place, &before);
                    (&mut added, after)
                }
                Ok(Draft::Remove(json)) => (&mut removed, json),
                Ok(Draft::Clear) => {
                    outcome.change = Some(Change::Clear);
                    continue;
                }
                Ok(Draft::Nothing) => continue,
                Err(why) => {
                    outcome.problem = Some((why, self.shown(message)));
                    outcome.bytes = MOST_SHOWN_BYTES.min(message.body.as_ref().map_or(0, |body| body.len()));
                    continue;
                }
            };
            outcome.bytes = json.len();
            lines.push(place, &json);
        }
        let shown = |place: usize| if let News::Message(it) = &news[place].1 { self.shown(it) } else { String::new() };
        self.read(added, &self.schema, Change::Add, &mut outcomes, shown)?;
        self.read(removed, self.keys.as_ref().unwrap_or(&self.schema), Change::Remove, &mut outcomes, shown)?;
        self.read_former_keys(updated, &mut outcomes)?;
        Ok(news.into_iter().zip(outcomes).map(|((partition, news), outcome)| (partition, news, outcome)).collect())
    }

    /// A database need not log an unchanged key, so a `before` that has none is no mistake.
    fn read_former_keys(&self, befores: Lines, outcomes: &mut [Outcome]) -> Result<()> {
        let Some(keys) = self.keys.as_ref().filter(|_| !befores.places.is_empty()) else { return Ok(()) };
        let mut formers = Vec::from_iter(outcomes.iter().map(|_| Outcome::default()));
        self.read(befores, keys, Change::Remove, &mut formers, |_| String::new())?;
        for (outcome, former) in outcomes.iter_mut().zip(formers) {
            if let (Some(Change::Add(after)), Some(Change::Remove(before))) = (&outcome.change, former.change)
                && before.key(keys) != after.key(&self.schema)
            {
                outcome.former = Some(before);
            }
        }
        Ok(())
    }

    fn read(
        &self,
        Lines { text, places }: Lines,
        schema: &Arc<Schema>,
        change: fn(Record) -> Change,
        outcomes: &mut [Outcome],
        shown: impl Fn(usize) -> String,
    ) -> Result<()> {
        if places.is_empty() {
            return Ok(());
        }
        let mut records = vec![0_usize; places.len()];
        let mut reader = Reader::json_lines(text, schema.clone(), 0)?.with_file_name(&self.origin);
        while let Some(block) = reader.next_block()? {
            let block = Arc::new(block.decode());
            let times = schema.watermark().map(|watermark| block.batch.columns[watermark.column].times());
            for (row, line) in block.batch.origins.iter().map(|origin| origin.line as usize).enumerate() {
                let time = times.map_or(Time::START, |times| times[row]);
                outcomes[places[line]].change = Some(change(Record { time, block: block.clone(), row }));
                records[line] += 1;
            }
            for bad in &block.malformed {
                let line = bad.origin.line as usize;
                records[line] += usize::from(!bad.is_evaluated);
                if records[line] <= 1 {
                    outcomes[places[line]].problem = Some((bad.message.clone(), shown(places[line])));
                }
            }
        }
        for (place, records) in places.into_iter().zip(records).filter(|(_, records)| *records != 1) {
            let why = if records == 0 { "is empty" } else { "holds several records; send one in each" };
            (outcomes[place].change, outcomes[place].problem) =
                (None, Some((format!("the message {why}"), shown(place))));
        }
        Ok(())
    }

    /// `problem` is for what is reported though the message is evaluated.
    fn draft(&self, partition: i32, message: &Message, problem: &mut Option<(String, String)>) -> Drafted<Draft> {
        let is_table = self.keys.is_some();
        let Some(body) = message.body.as_ref().filter(|body| !(is_table && body.is_empty())) else {
            return Ok(match is_table {
                true => Draft::Remove(self.with_metadata(self.key_record(message)?, partition, message, None)?),
                false => Draft::Nothing,
            });
        };
        if body.len() > MAX_RECORD_BYTES {
            return Err(format!("the message is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20));
        }
        let needs_body = |column: &ColumnDef| {
            matches!(
                column.source,
                ColumnSource::Field | ColumnSource::Record | ColumnSource::Message(MessagePart::Operation)
            )
        };
        let json = match self.parse {
            _ if !self.schema.columns.iter().any(needs_body) => b"{}".to_vec(),
            Some(parse) => {
                let text = self.text(body);
                if str::from_utf8(&text).is_err() {
                    let why = "the message has bytes that are not valid, which were read as \u{fffd}; set `encoding`";
                    *problem = Some((why.into(), self.shown(message)));
                }
                parse(&String::from_utf8_lossy(&text), message).into_bytes()
            }
            None => self.json(body)?,
        };
        let Opened { operation, record, before } = self.envelopes.open(json);
        let complete = |json| self.with_metadata(json, partition, message, operation);
        let reads_operation = self.parts().any(|(_, part)| *part == MessagePart::Operation);
        Ok(match (operation, record, before) {
            (Some(Operation::Truncate), ..) if is_table => Draft::Clear,
            (None | Some(Operation::Delete), None, _) if is_table => {
                Draft::Remove(complete(self.key_record(message)?)?)
            }
            (Some(Operation::Delete), Some(json), _) if is_table => Draft::Remove(complete(json)?),
            // It would look like a new row.
            (Some(Operation::Delete), ..) if !reads_operation => Draft::Nothing,
            (_, Some(after), Some(before)) if is_table => {
                Draft::Update { before: complete(before)?, after: complete(after)? }
            }
            (_, Some(json), _) => Draft::Add(complete(json)?),
            (_, None, _) => Draft::Nothing,
        })
    }

    fn json(&self, body: &[u8]) -> Drafted<Vec<u8>> {
        let is_utf_16 = self.schema.read.encoding().is_some_and(|it| !it.is_ascii_compatible());
        match self.schemas.of_value(body)? {
            Some(json) => Ok(json),
            None => Ok(self.text(schemas::frame(body).filter(|_| !is_utf_16).map_or(body, |(_, json)| json))),
        }
    }

    fn text(&self, bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(bytes.len());
        append_as_utf_8(bytes, self.schema.read.encoding(), &mut text);
        text
    }

    /// A message's key as JSON, without any envelope. Text that is no JSON object or string is a string as it stands.
    fn key(&self, message: &Message) -> Drafted<Option<String>> {
        let Some(key) = &message.key else { return Ok(None) };
        let json = match self.schemas.of_key(key)? {
            Some(json) => json,
            None if matches!(key.first(), Some(b'{' | b'"')) && serde_json::from_slice::<IgnoredAny>(key).is_ok() => {
                key.to_vec()
            }
            None => return Ok(Some(Value::from(String::from_utf8_lossy(&self.text(key))).to_string())),
        };
        let json = Envelopes { connect: true, change: false }.open(json).record;
        Ok(json.map(|json| String::from_utf8_lossy(&json).into_owned()))
    }

    /// The fields that a tombstone's key gives. A plain value is that of the primary key's only field.
    fn key_record(&self, message: &Message) -> Drafted<Vec<u8>> {
        let fields = self.keys.iter().flat_map(|keys| &keys.columns).filter(|it| it.source == ColumnSource::Field);
        Ok(match (self.key(message)?, &Vec::from_iter(fields)[..]) {
            (_, []) => "{}".into(),
            // It may be computed from metadata.
            (None, fields) if fields.iter().all(|field| !field.not_null) => "{}".into(),
            (None, _) => return Err(NO_KEY.into()),
            (Some(object), _) if object.starts_with('{') => object.into(),
            (Some(value), [only]) => format!("{{{}:{value}}}", Value::from(only.field())).into(),
            _ => return Err("a tombstone's key must be an object with the fields of the table's PRIMARY KEY".into()),
        })
    }

    fn parts(&self) -> impl Iterator<Item = (&ColumnDef, &MessagePart)> {
        let columns = self.schema.columns.iter();
        columns.filter_map(
            |column| if let ColumnSource::Message(part) = &column.source { Some((column, part)) } else { None },
        )
    }

    /// They come last, and so take the place of any fields of the same names.
    fn with_metadata(
        &self,
        mut json: Vec<u8>,
        partition: i32,
        message: &Message,
        operation: Option<Operation>,
    ) -> Drafted<Vec<u8>> {
        for (column, part) in self.parts() {
            let text = |bytes: &[u8]| Value::from(String::from_utf8_lossy(&self.text(bytes)));
            let value = match part {
                MessagePart::Key => self.key(message)?.unwrap_or("null".into()),
                MessagePart::Value => Value::from(message.body.as_deref().map(text)).to_string(),
                MessagePart::Topic => Value::from(message.topic.as_deref()).to_string(),
                MessagePart::Partition => partition.to_string(),
                MessagePart::Offset => message.offset.to_string(),
                MessagePart::Timestamp => Value::from(message.time.map(|time| time.to_string())).to_string(),
                MessagePart::Operation => Value::from(operation.map(Operation::word)).to_string(),
                MessagePart::Header(name) => {
                    let header = message.headers.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(name));
                    Value::from(header.map(|(_, value)| text(value))).to_string()
                }
            };
            // Anything but an object is left for the reader to reject.
            let Some(fields) = json.trim_ascii_end().strip_suffix(b"}").map(<[u8]>::trim_ascii_end) else { break };
            let comma = if matches!(fields.last(), Some(b'{' | b',')) { "" } else { "," };
            json.truncate(fields.len());
            json.extend(format!("{comma}{}:{value}}}", Value::from(column.name.as_str())).bytes());
        }
        Ok(json)
    }

    /// For a reject. A binary message that cannot be decoded is shown in Base64.
    fn shown(&self, message: &Message) -> String {
        let bytes = message.body.as_ref().or(message.key.as_ref()).map_or(&[][..], |bytes| &bytes[..]);
        let start = |bytes: &[u8]| bytes[..bytes.len().min(MOST_SHOWN_BYTES)].to_vec();
        match self.schemas.of_value(bytes) {
            Ok(Some(json)) => String::from_utf8_lossy(&start(&json)).into_owned(),
            Ok(None) => String::from_utf8_lossy(&self.text(&start(bytes))).into_owned(),
            Err(_) => BASE64_STANDARD.encode(start(bytes)),
        }
    }
}

/// The error says why one message is a reject.
type Drafted<T> = std::result::Result<T, String>;

/// The digits of a decimal that is stored as a big-endian integer in two's complement, as Avro and Kafka Connect do.
/// `None` if it has far more than any column holds, since writing them takes quadratic time.
fn decimal(unscaled: &[u8], scale: i64) -> Option<String> {
    let number = || apache_avro::BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), scale);
    (unscaled.len() <= 64).then(|| number().to_string())
}
