//! OpenTelemetry's logs over HTTP, as Protobuf or JSON. Each log record becomes one JSON event.

mod messages;

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{RawPathParams, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use epzilla_common::security::Grant;
use epzilla_formats::json_of_double;
use epzilla_model::Time;
use messages::{AnyValue, KeyValue, LogRecord, PartialSuccess, Request, ResourceLogs, ScopeLogs, Status};
use prost::Message;
use serde_json::{Map, Value, json};

use crate::Shared;
use crate::body::{MOST_BYTES, media_type, too_large};
use crate::parcel::{Parcel, Purpose, Stored};
use crate::problem::Problem;
use crate::records::{Form, Records, idempotency_key};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";
/// Of `/v1/logs`.
const DEFAULT_STREAM: &str = "logs";
/// Each event repeats its resource and scope.
const MOST_EVENT_BYTES: usize = 4 * MOST_BYTES;
/// Two bytes of Protobuf can become hundreds in memory, so they are counted first.
const MOST_MESSAGES: usize = 500_000;

/// Takes logs by OTLP. `/v1/logs` does the same for the stream `logs`.
#[utoipa::path(
    post,
    path = "/v1/streams/{name}/v1/logs",
    params(("name" = String, Path, description = "A stream")),
    request_body(content((String = "application/x-protobuf"), (Object = "application/json"))),
    responses(
        (status = 200, content((String = "application/x-protobuf"), (Object = "application/json"))),
        (status = "default", content((String = "application/x-protobuf"), (Object = "application/json"))),
    ),
)]
pub async fn logs(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    path: RawPathParams,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let (stream, is_json) = (path.iter().next().map_or(DEFAULT_STREAM, |(_, name)| name), media_type(&headers) == JSON);
    let (mut response, protobuf, json) = match take(&gateway, &grant, stream, &headers, body).await {
        Ok(partial_success) => {
            let json = partial_success.iter().map(|PartialSuccess { rejected_log_records, error_message }| {
                (
                    "partialSuccess",
                    json!({"rejectedLogRecords": rejected_log_records.to_string(), "errorMessage": error_message}),
                )
            });
            let json = Value::from_iter(json);
            (().into_response(), messages::Response { partial_success }.encode_to_vec(), json)
        }
        Err(problem) => {
            let message = problem.error.clone();
            (problem.into_response(), Status { message: message.clone() }.encode_to_vec(), json!({"message": message}))
        }
    };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(if is_json { JSON } else { PROTOBUF }));
    *response.body_mut() = if is_json { json.to_string().into() } else { protobuf.into() };
    response
}

async fn take(
    gateway: &Shared,
    grant: &Arc<Grant>,
    stream: &str,
    headers: &HeaderMap,
    body: Body,
) -> Result<Option<PartialSuccess>, Problem> {
    let ((body, _room), media_type, now) =
        (gateway.read(headers, body).await?, media_type(headers), gateway.member.host().now());
    let input = gateway.input(grant, stream).await?;
    let work = move || {
        let count = if media_type == JSON { messages::count_in_json(&body) } else { messages::count(&body) };
        if count > MOST_MESSAGES {
            return Err(too_large(&format!("it has more than {MOST_MESSAGES} records, attributes and values")));
        }
        let request = match &*media_type {
            JSON => serde_json::from_slice(&body).map_err(|cause| cause.to_string()),
            PROTOBUF => Request::decode(&body[..]).map_err(|cause| cause.to_string()),
            _ => return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("send {PROTOBUF} or {JSON}"))),
        };
        lines(request.map_err(|cause| Problem::bad(format!("the body is no OTLP request with logs: {cause}")))?, now)
    };
    let bytes = gateway.member.host().work(work).await?;
    if bytes.is_empty() {
        return Ok(None);
    }
    let records = Records { bytes, form: Form::JsonLines, key: idempotency_key(headers) };
    let Stored { receipt, dropped } =
        Parcel::open(gateway, grant, input, records, Purpose::Add).await?.store(gateway, grant).await?;
    let first = dropped.first_key_value().map(|(line, why)| format!("record {line}: {why}"));
    // A record with an unreadable field is stored, so it is only a warning.
    let first = first.or_else(|| receipt.first_malformed().map(|(line, why)| format!("record {line}: {why}")));
    let error_message = Vec::from_iter(first.into_iter().chain(receipt.warnings)).join("; ");
    Ok((!error_message.is_empty())
        .then_some(PartialSuccess { rejected_log_records: dropped.len() as i64, error_message }))
}

fn lines(request: Request, now: Time) -> Result<Vec<u8>, Problem> {
    let mut lines = Vec::new();
    for ResourceLogs { resource, scope_logs } in request.resource_logs {
        let resource = object(resource.unwrap_or_default().attributes).to_string();
        for ScopeLogs { scope, log_records } in scope_logs {
            let scope = scope.unwrap_or_default();
            let scope = json!({"name": text(scope.name), "version": text(scope.version), "attributes": object(scope.attributes)});
            for record in log_records {
                let own = event(record, now).to_string();
                lines
                    .extend(format!("{},\"resource\":{resource},\"scope\":{scope}}}\n", &own[..own.len() - 1]).bytes());
                if lines.len() > MOST_EVENT_BYTES {
                    return Err(too_large(&format!(
                        "its records have more than {} MiB as JSON",
                        MOST_EVENT_BYTES >> 20
                    )));
                }
            }
        }
    }
    Ok(lines)
}

/// A record without a time has the one at which it was first observed.
fn event(record: LogRecord, now: Time) -> Value {
    let time = |nanos: Option<u64>| nanos.filter(|nanos| *nanos > 0).map(|nanos| Time((nanos / 1_000) as i64));
    let observed = time(record.observed_time_unix_nano).unwrap_or(now);
    json!({
        "timestamp": time(record.time_unix_nano).unwrap_or(observed).to_string(),
        "observed_timestamp": observed.to_string(),
        "severity_text": text(record.severity_text),
        "severity_number": record.severity_number.filter(|number| *number != 0),
        "event_name": text(record.event_name),
        "trace_id": text(hex::encode(record.trace_id)),
        "span_id": text(hex::encode(record.span_id)),
        "body": record.body.map(value),
        "attributes": object(record.attributes),
    })
}

fn text(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

fn object(fields: Vec<KeyValue>) -> Value {
    Map::from_iter(fields.into_iter().map(|field| (field.key, field.value.map(value).into()))).into()
}

fn value(any: AnyValue) -> Value {
    (any.string_value.map(Value::from))
        .or(any.bool_value.map(Value::from))
        .or(any.int_value.map(Value::from))
        .or(any.double_value.map(json_of_double))
        .or(any.array_value.map(|array| array.values.into_iter().map(value).collect()))
        .or(any.kvlist_value.map(|list| object(list.values)))
        .or(any.bytes_value.map(|bytes| BASE64_STANDARD.encode(bytes).into()))
        .unwrap_or_default()
}
