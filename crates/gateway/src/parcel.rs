//! Decodes a request's records and stores them. They are one batch, and so are stored whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use epzilla_catalog::Input;
use epzilla_common::ProducerId;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::Grant;
use epzilla_definitions::Schemas;
use epzilla_formats::Reader;
use epzilla_model::read::Format;
use epzilla_model::{Batch, Digest, Reason};
use epzilla_protocol::ingest::{Malformed, Payload, Rejected, Submit, Submitted};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::body::{charset, media_type, too_large};
use crate::problem::Problem;
use crate::{Gateway, Shared};

const SOURCE: &str = "http";
const MOST_VALUES: usize = 8 << 20;
const MOST_MALFORMED: usize = 100_000;
const MOST_LISTED: usize = 1_000;

/// The idle ones, each with its next number. They keep requests without a key from crowding out those with one.
#[derive(Default)]
pub struct Producers(Mutex<Vec<(ProducerId, u64)>>);

#[derive(Serialize, ToSchema)]
pub struct Receipt {
    /// How many events are stored and were not rejected.
    accepted: u64,
    /// Those of them that came behind the watermark, and are evaluated all the same.
    late: u64,
    rejected: u64,
    /// The first 1,000.
    rejects: Vec<Reject>,
    /// About columns that triggers read and that have stopped arriving, and triggers that a backfill cannot serve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Reject {
    /// `malformed`, `late` or `future`.
    reason: String,
    message: String,
    /// In a JSON array, the record's number.
    line: u64,
    #[schema(value_type = Value)]
    record: Box<RawValue>,
}

/// Records, and how they are written.
pub struct Records {
    pub bytes: Vec<u8>,
    pub form: Form,
    /// With it, the same records are stored only once.
    pub key: Option<Vec<u8>>,
}

pub enum Form {
    /// Read as a file is. Without a format, the stream and the content tell it.
    File { format: Option<Format>, charset: Option<String> },
    /// One object a line in UTF-8, whatever the stream declares.
    JsonLines,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Add,
    Replace,
    Delete,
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

/// A request's events, decoded.
pub struct Parcel {
    pub submit: Submit,
    pub has_key: bool,
    count: Count,
}

/// What has become of them.
pub struct Stored {
    pub receipt: Receipt,
    /// The lines that gave no event, each with the reason.
    pub dropped: BTreeMap<u64, String>,
}

impl Receipt {
    /// Its line and its message.
    pub fn first_malformed(&self) -> Option<(u64, &str)> {
        let reason = Reason::Malformed.to_string();
        self.rejects.iter().find(|reject| reject.reason == reason).map(|reject| (reject.line, &*reject.message))
    }
}

impl Parcel {
    pub async fn open(
        gateway: &Shared,
        grant: &Grant,
        input: Input,
        records: Records,
        purpose: Purpose,
    ) -> Result<Self, Problem> {
        let (shared, holder, target) = (gateway.clone(), grant.holder.clone(), input.name.clone());
        let replace = purpose == Purpose::Replace;
        let work = move || {
            let id = records.key.as_ref().map(|key| {
                let id = Digest::of(&(key, holder, input.name.folded(), input.created, replace, &records.bytes));
                if purpose == Purpose::Delete { id.nth(1) } else { id }
            });
            decode(&shared.schemas, &input, records, purpose).map(|decoded| (decoded, id))
        };
        let ((payload, count), id) = gateway.member.host().work(work).await?;
        if let Payload::Decoded { malformed, .. } = &payload
            && let Some(Malformed { line, message, .. }) = malformed.first().filter(|_| replace)
        {
            return Err(Problem::bad(format!("the table is left as it is, because of line {line}: {message}")));
        }
        let producer = ProducerId(id.map_or(0, |Digest([high, low])| u128::from(high) << 64 | u128::from(low)));
        let submit = Submit { producer, replace, ..Submit::new(target, SOURCE, payload) };
        Ok(Self {
            submit: if purpose == Purpose::Delete { submit.deleting() } else { submit },
            has_key: id.is_some(),
            count,
        })
    }

    pub async fn store(self, gateway: &Gateway, grant: &Arc<Grant>) -> Result<Stored, Problem> {
        let Self { submit, has_key, count } = self;
        let submitted =
            if has_key { gateway.ask(grant, &submit).await } else { submit_in_turn(gateway, grant, submit).await };
        match submitted? {
            Submitted::Refused(why) => Err(Problem::bad(why)),
            Submitted::Taken { accepted, late, rejects, warnings, .. } => {
                let (accepted, mut dropped) = (count.without_repaired(accepted, &rejects), count.unread);
                let untimely = rejects.iter().filter(|reject| reject.reason == Reason::Late);
                dropped.extend(untimely.map(|reject| (reject.line, reject.message.clone())));
                let reject = |Rejected { line, reason, message, record }| Reject {
                    reason: reason.to_string(),
                    message,
                    line,
                    record: RawValue::from_string(record).unwrap_or_default(),
                };
                let (rejected, rejects) =
                    (count.records.saturating_sub(accepted), rejects.into_iter().take(MOST_LISTED));
                let receipt = Receipt { accepted, late, rejected, rejects: rejects.map(reject).collect(), warnings };
                Ok(Stored { receipt, dropped })
            }
        }
    }
}

/// A producer whose batch is in doubt is not used again.
async fn submit_in_turn(gateway: &Gateway, grant: &Arc<Grant>, mut submit: Submit) -> Answer<Submitted> {
    loop {
        let idle = gateway.producers.0.lock().pop();
        (submit.producer, submit.sequence) = idle.unwrap_or_else(|| (ProducerId(gateway.member.host().random_id()), 0));
        match gateway.ask(grant, &submit).await {
            Err(refusal) if idle.is_some() && matches!(refusal.cause, Cause::Gone | Cause::Conflict) => {
                gateway.producers.0.lock().clear()
            }
            answer => {
                return answer.inspect(|_| gateway.producers.0.lock().push((submit.producer, submit.sequence + 1)));
            }
        }
    }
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
struct Count {
    records: u64,
    /// The lines of the records that are stored with U+FFFD for invalid bytes, and reported as malformed too.
    repaired: Vec<u64>,
    /// Those of the other malformed ones, each with its message.
    unread: BTreeMap<u64, String>,
}

impl Count {
    /// To the dispatcher a repaired record is an event like any other. Here it counts as rejected.
    fn without_repaired(&self, accepted: u64, rejects: &[Rejected]) -> u64 {
        let untimely = rejects.iter().filter(|reject| reject.reason != Reason::Malformed);
        let untimely: BTreeSet<_> = untimely.map(|reject| reject.line).collect();
        accepted.saturating_sub(self.repaired.iter().filter(|line| !untimely.contains(line)).count() as u64)
    }
}

fn decode(schemas: &Schemas, input: &Input, records: Records, purpose: Purpose) -> Result<(Payload, Count), Problem> {
    if records.bytes.is_empty() {
        return Err(Problem::bad("the body is empty"));
    }
    let mut schema = schemas.of(input).map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
    if purpose == Purpose::Delete {
        schema = schema.of_keys().map_err(Problem::bad)?.into();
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
        if batch.len() * input.columns.len() > MOST_VALUES {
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
    let payload = Payload::decoded(input, &schema, &batch, malformed).sampled([&first.unwrap_or_default(), &last]);
    Ok((payload, Count { records, repaired, unread }))
}
