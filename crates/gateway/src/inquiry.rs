//! Questions about the retained events. A caller that hangs up cancels its question.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Extension, Json};
use epzilla_client::{Rows, Why, internal};
use epzilla_common::security::{Access, Grant};
use epzilla_model::words;
use epzilla_protocol::definitions::RulesFile;
use epzilla_protocol::inquiry::{self, Inquire, Question};
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::problem::Problem;
use crate::query::Query;
use crate::{Gateway, Shared, body, decide};

const USUAL_LIMIT: usize = 10_000;
const MOST_LIMIT: usize = 100_000;

#[derive(Serialize, ToSchema)]
pub struct Answer {
    /// Each as `epzilla query` prints it.
    #[schema(value_type = Vec<Object>)]
    rows: Vec<Box<RawValue>>,
    /// Whether there are more than `limit`, or than fit 16 MiB.
    more: bool,
    /// Whether the history is too short, so that rows may be missing or wrong.
    short_history: bool,
    /// What the history lacks.
    notes: Vec<String>,
    /// On how many rows the query has failed, and why on the first few.
    rejects: u64,
    reject_messages: Vec<String>,
    warnings: Vec<String>,
}

/// Runs a `SELECT` once over the retained events and the tables, or back-tests triggers, as `epzilla query` does.
#[utoipa::path(
    post,
    path = "/v1/query",
    params(
        ("since" = Option<String>, Query, description = "Only rows from this time on, or from so long ago"),
        ("until" = Option<String>, Query, description = "Only rows before this time"),
        ("at_end" = Option<String>, Query, description = "`close` (the default for a `SELECT`) or `hold` (for a back-test)"),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 100000, description = "The most rows; 10,000 by default"),
        ("order" = Option<String>, Query, description = "`newest` gives the last rows of a `SELECT`, the very last one first"),
    ),
    request_body(content((String = "application/sql"), (String = "text/plain"))),
    responses((status = 200, body = Answer), (status = "default", body = Problem)),
)]
pub async fn query(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Answer>, Problem> {
    let text = body::sql(&headers, &gateway.read(&headers, body).await?.0)?;
    let (query, now) = (Query::of(&uri, &["since", "until", "at_end", "limit", "order"])?, gateway.member.host().now());
    let question = Question::Query(inquiry::Query {
        files: Vec::new(),
        queries: vec![RulesFile { name: "request".into(), text }],
        since: query.moment("since", now)?,
        until: query.moment("until", now)?,
        closes: query.choice("at_end", ["hold", "close"])?,
        limit: Some(query.limit(USUAL_LIMIT, MOST_LIMIT)? as u64),
        newest_first: query.choice("order", ["oldest", "newest"])? == Some(true),
    });
    let (mut found, mut rows, mut bytes) = (inquire(&gateway, &grant, question).await?, Vec::new(), 0);
    while bytes < body::MOST_BYTES
        && let Some(row) = found.next().await?
    {
        bytes += row.json().len();
        rows.push(decide::raw(&row)?);
    }
    Ok(Json(Answer {
        rows,
        more: found.is_cut() || bytes >= body::MOST_BYTES,
        short_history: found.is_short(),
        notes: found.notes().into(),
        rejects: found.rejects(),
        reject_messages: found.reject_messages().into(),
        warnings: found.warnings().into(),
    }))
}

#[derive(Serialize, ToSchema)]
pub struct Explanation {
    /// For people, as `epzilla why` prints them.
    lines: Vec<String>,
    /// The events and deadlines that those name.
    moments: Vec<Moment>,
    /// Of the trigger's version that it is about.
    sql: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Moment {
    /// An index into `lines`.
    line: usize,
    /// Such as `event`, `witness`, `joined with`, `deadline`, or a pattern's variable.
    role: String,
    time: Option<String>,
    stream: Option<String>,
    /// An event's columns, unless they take over 4 KiB.
    #[schema(value_type = Option<Object>)]
    record: Option<Box<RawValue>>,
}

/// The events behind an alert, or why there was none.
#[utoipa::path(
    get,
    path = "/v1/triggers/{name}/why",
    params(
        ("name" = String, Path, description = "A trigger, which may have been replaced or dropped"),
        ("id" = Option<String>, Query, description = "An alert's id, or its first digits"),
        ("key" = Option<Vec<String>>, Query, description = "`COLUMN=VALUE`, or the value of the trigger's key"),
        ("at" = Option<String>, Query, description = "Looks at the events around this time"),
        ("within" = Option<String>, Query, description = "How far around it, such as `90s`"),
        ("edition" = Option<u64>, Query, description = "Asks about the version that was live after this edition"),
    ),
    responses((status = 200, body = Explanation), (status = "default", body = Problem)),
)]
pub async fn why(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    name: Result<Path<String>, PathRejection>,
    uri: Uri,
) -> Result<Json<Explanation>, Problem> {
    grant.check(Access::Subscribe).map_err(|lack| Problem::new(StatusCode::FORBIDDEN, lack))?;
    let query = Query::of(&uri, &["id", "key", "at", "within", "edition"])?;
    let why = Why::trigger(&name.map_err(|cause| Problem::bad(cause.body_text()))?);
    let why = query.all("key").fold(query.all("id").fold(why, Why::id), Why::key);
    let why = query.moment("at", gateway.member.host().now())?.map(internal::to_std).into_iter().fold(why, Why::at);
    let spans = query.each("within", words::span)?.into_iter().map(|span| Duration::from_micros(span as u64));
    let why = query.get("edition")?.into_iter().fold(spans.fold(why, Why::within), Why::edition);
    let question = internal::why_question(gateway.client().await?, why, grant.limits.owner.as_deref()).await?;
    let answer = internal::explanation(inquire(&gateway, &grant, question).await?).await?;
    let moment = |epzilla_model::Moment { line, role, time, stream, record }| Moment {
        line,
        role,
        time: time.map(|time| time.to_string()),
        stream: stream.map(|stream| stream.to_string()),
        record: record.and_then(|json| RawValue::from_string(json).ok()),
    };
    Ok(Json(Explanation {
        lines: answer.lines,
        moments: answer.moments.into_iter().map(moment).collect(),
        sql: answer.sql,
    }))
}

async fn inquire(gateway: &Gateway, grant: &Arc<Grant>, question: Question) -> Result<Rows, Problem> {
    let (client, id) = (gateway.client().await?, gateway.member.host().random_id());
    Ok(internal::rows(client, id, gateway.ask(grant, &Inquire { id, question }).await?))
}
