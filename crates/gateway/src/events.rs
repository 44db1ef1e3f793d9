//! Takes events or table rows. A request is one batch, and so is stored whole or not at all.

use std::collections::BTreeSet;
use std::io::Cursor;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Extension, Json};
use epzilla_catalog::Input;
use epzilla_common::ProducerId;
use epzilla_common::rpc::{self, Answer, Cause};
use epzilla_common::security::Grant;
use epzilla_definitions::Schemas;
use epzilla_formats::Reader;
use epzilla_model::read::Format;
use epzilla_model::{Batch, Digest, Name, Reason};
use epzilla_protocol::ingest::{ALONE, Describe, FinishBackfill, Malformed, Payload, Rejected, Submit, Submitted};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::body::{charset, media_type, too_large};
use crate::problem::Problem;
use crate::query::Query;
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
    /// About the triggers that a backfill cannot serve, if any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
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

/// Sends events or table rows, and answers once they are durable.
#[utoipa::path(
    post,
    path = "/v1/streams/{name}/events",
    params(
        ("name" = String, Path, description = "A stream or a table"),
        ("replace" = Option<bool>, Query, description = "Makes these rows a table's only ones"),
        ("backfill" = Option<bool>, Query, description = "The events are history: none is late, and they fill state without alerts"),
        ("more" = Option<bool>, Query, description = "More history follows, so state is not built anew yet"),
        ("Idempotency-Key" = Option<String>, Header, description = "The same key and body again only repeat the answer"),
    ),
    request_body(content((Value = "application/json"), (String = "application/x-ndjson"), (String = "text/csv"))),
    responses((status = 200, body = Receipt), (status = "default", body = Problem)),
)]
pub async fn send(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    name: Result<Path<String>, PathRejection>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Problem> {
    let (body, _room) = gateway.read(&headers, body).await?;
    let query = Query::of(&uri, &["replace", "backfill", "more"])?;
    let (replace, backfill, more) = (query.flag("replace")?, query.flag("backfill")?, query.flag("more")?);
    let mut parcel = Parcel::open(&gateway, &grant, name, &headers, body, replace).await?;
    parcel.submit.backfill = backfill;
    let mut receipt = parcel.store(&gateway, &grant).await?;
    if backfill && !more {
        receipt.warnings = gateway.ask_in_turn(&grant, &FinishBackfill {}, rpc::PATIENCE).await?;
    }
    Ok(Json(receipt))
}

/// A request's events, decoded.
pub struct Parcel {
    pub submit: Submit,
    pub has_key: bool,
    count: Count,
}

impl Parcel {
    pub async fn open(
        gateway: &Shared,
        grant: &Arc<Grant>,
        name: Result<Path<String>, PathRejection>,
        headers: &HeaderMap,
        body: Vec<u8>,
        replace: bool,
    ) -> Result<Self, Problem> {
        let (target, format) = (Name::new(&name.map_err(|cause| Problem::bad(cause.body_text()))?), format(headers)?);
        let input =
            gateway.ask(grant, &Describe { name: target.clone() }).await.map_err(|refusal| match refusal.cause {
                Cause::Invalid => Problem::new(StatusCode::NOT_FOUND, refusal),
                _ => refusal.into(),
            })?;
        let key = headers.get("idempotency-key").map(|key| key.as_bytes().to_vec()).filter(|key| !key.is_empty());
        let (shared, charset, holder) = (gateway.clone(), charset(headers), grant.holder.clone());
        let work = move || {
            let id = key.map(|key| Digest::of(&(key, holder, input.name.folded(), input.created, replace, &body)));
            decode(&shared.schemas, &input, format, charset, body).map(|decoded| (decoded, id))
        };
        let ((payload, count), id) = gateway.member.host().work(work).await?;
        if let Payload::Decoded { malformed, .. } = &payload
            && let Some(Malformed { line, message, .. }) = malformed.first().filter(|_| replace)
        {
            return Err(Problem::bad(format!("the table is left as it is, because of line {line}: {message}")));
        }
        let (producer, source) =
            (ProducerId(id.map_or(0, |Digest([high, low])| u128::from(high) << 64 | u128::from(low))), SOURCE.into());
        let submit =
            Submit { producer, sequence: ALONE, target, source, replace, backfill: false, payload, bookmark: None };
        Ok(Self { submit, has_key: id.is_some(), count })
    }

    pub async fn store(self, gateway: &Gateway, grant: &Arc<Grant>) -> Result<Receipt, Problem> {
        let Self { submit, has_key, count } = self;
        let submitted =
            if has_key { gateway.ask(grant, &submit).await } else { submit_in_turn(gateway, grant, submit).await };
        match submitted? {
            Submitted::Refused(why) => Err(Problem::bad(why)),
            Submitted::Taken { accepted, late, rejects, .. } => {
                let accepted = count.without_repaired(accepted, &rejects);
                let reject = |Rejected { line, reason, message, record }| Reject {
                    reason: reason.to_string(),
                    message,
                    line,
                    record: RawValue::from_string(record).unwrap_or_default(),
                };
                let rejects = rejects.into_iter().take(MOST_LISTED).map(reject).collect();
                Ok(Receipt {
                    accepted,
                    late,
                    rejected: count.records.saturating_sub(accepted),
                    rejects,
                    warnings: Vec::new(),
                })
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
        "" | "text/plain" | "application/octet-stream" | "application/gzip" | "application/x-www-form-urlencoded" => {
            Ok(None)
        }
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
}

impl Count {
    /// To the dispatcher a repaired record is an event like any other. Here it counts as rejected.
    fn without_repaired(&self, accepted: u64, rejects: &[Rejected]) -> u64 {
        let untimely = rejects.iter().filter(|reject| reject.reason != Reason::Malformed);
        let untimely: BTreeSet<_> = untimely.map(|reject| reject.line).collect();
        accepted.saturating_sub(self.repaired.iter().filter(|line| !untimely.contains(line)).count() as u64)
    }
}

fn decode(
    schemas: &Schemas,
    input: &Input,
    format: Option<Format>,
    charset: Option<String>,
    body: Vec<u8>,
) -> Result<(Payload, Count), Problem> {
    if body.is_empty() {
        return Err(Problem::bad("the body is empty"));
    }
    let mut schema = schemas.of(input).map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
    if format.is_some() && format != schema.read.format {
        Arc::make_mut(&mut schema).read.format = format;
    }
    if let Some(charset) = charset {
        let set = Arc::make_mut(&mut schema).read.set("encoding", &charset);
        set.map_err(|cause| Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("the `charset`: {cause}")))?;
    }
    let (mut batch, mut malformed, mut repaired) = (Batch::new(&schema, 0), Vec::new(), Vec::new());
    let mut reader = Reader::open(Box::new(Cursor::new(body)), schema, 0).map_err(Problem::bad)?.with_file_name(SOURCE);
    while let Some(block) = reader.next_block().map_err(Problem::bad)? {
        let decoded = block.decode();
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
    Ok((Payload::decoded(input, &batch, malformed), Count { records, repaired }))
}
