//! Gives alerts or rejects, in pages or as server-sent events.

mod feed;
mod follow;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use epzilla_alerts::Renderer;
use epzilla_client::{Subscribe, Subscription, internal};
use epzilla_common::Activity;
use epzilla_common::security::Grant;
use epzilla_model::Name;
use follow::Filter;
pub use follow::Followers;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};
use utoipa::ToSchema;

use crate::Shared;
use crate::problem::Problem;
use crate::query::Query;

const USUAL_LIMIT: usize = 1_000;
const MOST_LIMIT: usize = 10_000;
const MOST_PAGE_BYTES: usize = 16 << 20;
/// For the nodes to process what has been accepted.
const PAGE_WITHIN: Duration = Duration::from_secs(5);

#[derive(Serialize, ToSchema)]
struct Page {
    /// Each as `epzilla tail` prints it.
    #[schema(value_type = Vec<Object>)]
    alerts: Vec<Box<RawValue>>,
    /// The `from` of the next page.
    next: String,
    /// Whether the page ends before all that had been accepted when it was asked for.
    more: bool,
}

/// Pages through the alerts or, with `Accept: text/event-stream`, follows them.
#[utoipa::path(
    get,
    path = "/v1/alerts",
    params(
        ("from" = Option<String>, Query, description = "`start` (the default), `now` or a cursor"),
        ("trigger" = Option<Vec<String>>, Query, description = "Only these"),
        ("owner" = Option<String>, Query, description = "Only this owner's"),
        ("rejects" = Option<bool>, Query, description = "Rejects in place of alerts"),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 10000, description = "The most in a page; 1,000 by default"),
        ("follow" = Option<bool>, Query, description = "Server-sent events, whatever `Accept` says"),
        ("Last-Event-ID" = Option<String>, Header, description = "A cursor, which takes the place of `from`"),
    ),
    responses(
        (status = 200, content((Page = "application/json"), (String = "text/event-stream"))),
        (status = "default", body = Problem),
    ),
)]
pub async fn read(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    Extension(connection): Extension<Activity>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let query = Query::of(&uri, &["from", "trigger", "owner", "rejects", "limit", "follow"])?;
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).filter(|value| !value.is_empty());
    let from = header("last-event-id").or(query.all("from").last()).unwrap_or("start");
    let subscribe = match from {
        "start" => Subscribe::from_start(),
        "now" => Subscribe::from_now(),
        cursor => Subscribe::after(cursor.parse()?),
    };
    let owner = grant.readable_owner(query.all("owner").last().map(Name::new).as_ref());
    let owner = owner.map_err(|why| Problem::new(StatusCode::FORBIDDEN, why))?;
    let filter =
        Filter { rejects: query.flag("rejects")?, names: query.all("trigger").map(Name::new).collect(), owner };
    let limit = Some(query.get("limit")?.unwrap_or(USUAL_LIMIT)).filter(|limit| (1..=MOST_LIMIT).contains(limit));
    let limit = limit.ok_or_else(|| Problem::bad(format!("the parameter `limit` goes from 1 to {MOST_LIMIT}")))?;
    let follows = query.flag("follow")? || header("accept").is_some_and(|accept| accept.contains("text/event-stream"));
    if follows {
        return follow::start(gateway, grant, connection, filter, subscribe).await;
    }
    Ok(Json(page(filter.open(gateway.client().await?, subscribe).await?, limit).await?).into_response())
}

async fn page(mut subscription: Subscription<()>, limit: usize) -> Result<Page, Problem> {
    subscription.stop_at_now().await?;
    let (deadline, mut alerts, mut bytes) = (Instant::now() + PAGE_WITHIN, Vec::new(), 0);
    let mut renderer = Renderer::default();
    let more = loop {
        let Ok(items) = timeout_at(deadline, internal::next_page(&mut subscription)).await else { break true };
        let Some(items) = items? else { break false };
        for (cursor, item) in &items {
            let line = renderer.text(item, Some(cursor)).map_err(unreadable)?;
            bytes += line.len();
            alerts.push(RawValue::from_string(line).map_err(unreadable)?);
            if alerts.len() == limit || bytes >= MOST_PAGE_BYTES {
                return Ok(Page { alerts, next: cursor.to_string(), more: true });
            }
        }
    };
    let behind = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the nodes have not come that far yet");
    Ok(Page { alerts, next: subscription.cursor().ok_or_else(behind)?.to_string(), more })
}

fn unreadable(cause: impl Display) -> Problem {
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause.to_string())
}
