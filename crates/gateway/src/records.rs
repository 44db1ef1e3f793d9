//! A request's records: how they are written, and the events that they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use epzilla_catalog::Input;
use epzilla_formats::Reader;
use epzilla_model::read::Format;
use epzilla_model::{Batch, Reason, Schema};
use epzilla_protocol::ingest::{Malformed, Payload, Rejected};

use crate::body::{charset, media_type, too_large};
use crate::problem::Problem;

pub const SOURCE: &str = "http";
const MOST_VALUES: usize = 8 << 20;
const MOST_MALFORMED: usize = 100_000;

/// Records, and how they are written.
#[derive(Clone)]
pub struct Records {
    pub bytes: Vec<u8>,
    pub form: Form,
    /// With it, the same records are stored only once.
    pub key: Option<Vec<u8>>,
}

#[derive(Clone)]
pub enum Form {
    /// Read as a file is. Without a format, the stream and the content tell it.
    File { format: Option<Format>, charset: Option<String> },
    /// One object a line in UTF-8, whatever the stream declares.
    JsonLines,
}

impl Records {
    pub fn of(headers: &HeaderMap, bytes: Vec<u8>) -> Result<Self, Problem> {
        Ok(Self {
            bytes,
            form: Form::File { format: format(headers)?, charset: charset(headers) },
            key: idempotency_key(headers),
        })
    }
}

pub fn idempotency_key(headers: &HeaderMap) -> Option<Vec<u8>> {
    headers.get("idempotency-key").map(|key| key.as_bytes().to_vec()).filter(|key| !key.is_empty())
}

/// `None` leaves it to the stream and the content, as for a file. curl calls any data a form.
fn format(headers: &HeaderMap) -> Result<Option<Format>, Problem> {
    match &*media_type(headers) {
        json if json.ends_with("json") || json.ends_with("jsonl") || json.ends_with("jsonlines") => {
            Ok(Some(Format::Json))
        }
        "text/csv" | "application/csv" | "text/tab-separated-values" => Ok(Some(Format::Csv)),
        ""
        | "text/plain"
        | "application/octet-stream"
        | "application/gzip"
        | "application/zstd"
        | "application/vnd.apache.parquet"
        | "application/x-www-form-urlencoded" => Ok(None),
        other => {
            let message = format!("it cannot read {other}; send application/json, application/x-ndjson or text/csv");
            Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message))
        }
    }
}

/// What a body holds.
pub struct Count {
    pub records: u64,
    /// The lines of the records that are stored with U+FFFD for invalid bytes, and reported as malformed too.
    repaired: Vec<u64>,
    /// Those of the other malformed ones, each with its message.
    pub unread: BTreeMap<u64, String>,
}

impl Count {
    /// To the dispatcher a repaired record is an event like any other. Here it counts as rejected.
    pub fn without_repaired(&self, accepted: u64, rejects: &[Rejected]) -> u64 {
        let untimely = rejects.iter().filter(|reject| reject.reason != Reason::Malformed);
        let untimely: BTreeSet<_> = untimely.map(|reject| reject.line).collect();
        accepted.saturating_sub(self.repaired.iter().filter(|line| !untimely.contains(line)).count() as u64)
    }
}

pub struct Contents {
    pub batch: Batch,
    pub malformed: Vec<Malformed>,
    /// The text of the first and the last row.
    pub samples: [String; 2],
    pub count: Count,
}

impl Contents {
    /// `schema` is that against which it was read.
    pub fn into_payload(self, input: &Input, schema: &Schema) -> (Payload, Count) {
        let Self { batch, malformed, samples: [first, last], count } = self;
        (Payload::decoded(input, schema, &batch, malformed).sampled([&first, &last]), count)
    }
}

pub fn decode(mut schema: Arc<Schema>, records: Records) -> Result<Contents, Problem> {
    if records.bytes.is_empty() {
        return Err(Problem::bad("the body is empty"));
    }
    let reader = match records.form {
        Form::JsonLines => Reader::json_lines(records.bytes, schema.clone(), 1),
        Form::File { format, charset } => {
            if format.is_some() && format != schema.read.format {
                Arc::make_mut(&mut schema).read.format = format;
            }
            if let Some(charset) = charset {
                let unknown =
                    |cause| Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("the `charset`: {cause}"));
                Arc::make_mut(&mut schema).read.set("encoding", &charset).map_err(unknown)?;
            }
            Reader::open(Box::new(Cursor::new(records.bytes)), schema.clone(), 0)
        }
    };
    let mut reader = reader.map_err(Problem::bad)?.with_file_name(SOURCE);
    let (mut batch, mut malformed, mut repaired) = (Batch::new(&schema, 0), Vec::new(), Vec::new());
    let (mut unread, mut first, mut last) = (BTreeMap::new(), None, String::new());
    while let Some(block) = reader.next_block().map_err(Problem::bad)? {
        let decoded = block.decode();
        if let Some(row) = decoded.batch.len().checked_sub(1) {
            first.get_or_insert_with(|| decoded.record(0).into_owned());
            last = decoded.record(row).into_owned();
        }
        let without_row = decoded.malformed.iter().filter(|bad| !bad.is_evaluated);
        unread.extend(without_row.map(|bad| (bad.origin.line, bad.message.clone())));
        batch.append(&decoded.batch);
        repaired.extend(decoded.malformed.iter().filter(|bad| bad.is_evaluated).map(|bad| bad.origin.line));
        malformed.extend(decoded.malformed.into_iter().map(|bad| Malformed {
            line: bad.origin.line,
            message: bad.message,
            record: bad.record,
        }));
        if batch.len() * schema.columns.len() > MOST_VALUES {
            return Err(too_large(&format!("the events have more than {MOST_VALUES} values")));
        } else if let Some(Malformed { line, message, .. }) =
            malformed.first().filter(|_| malformed.len() > MOST_MALFORMED)
        {
            return Err(Problem::bad(format!(
                "nothing was taken, since over {MOST_MALFORMED} records are malformed; line {line}: {message}"
            )));
        }
    }
    let records = (batch.len() + malformed.len() - repaired.len()) as u64;
    Ok(Contents {
        batch,
        malformed,
        samples: [first.unwrap_or_default(), last],
        count: Count { records, repaired, unread },
    })
}
