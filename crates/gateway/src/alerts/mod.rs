//! Gives alerts or rejects, in pages or as server-sent events.

pub mod counts;
mod feed;
mod filter;
mod follow;
pub mod one;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use epzilla_alerts::{Item, Renderer};
use epzilla_client::{Cursor, Search, Subscribe, Subscription, internal};
use epzilla_common::Activity;
use epzilla_common::security::Grant;
use filter::Filter;
pub use follow::Followers;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};
use utoipa::ToSchema;

use crate::Shared;
use crate::problem::Problem;

const USUAL_LIMIT: usize = 1_000;
const MOST_LIMIT: usize = 10_000;
const MOST_PAGE_BYTES: usize = 16 << 20;
/// For the nodes to process what has been accepted.
const PAGE_WITHIN: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, ToSchema)]
struct Page {
    /// Each as `epzilla tail` prints it.
    #[schema(value_type = Vec<Object>)]
    alerts: Vec<Box<RawValue>>,
    /// The `from` of the next page. It is `null` only after the oldest alert, with `order=newest`.
    next: Option<String>,
    /// Whether the page ends before all that had been accepted when it was asked for.
    more: bool,
    /// The triggers that were too far behind to wait for, if any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    behind: Vec<String>,
    #[serde(skip)]
    bytes: usize,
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
        ("since" = Option<String>, Query, description = "Only those from this event time on, or from so long ago"),
        ("until" = Option<String>, Query, description = "Only those before this event time"),
        ("label" = Option<Vec<String>>, Query, description = "Only those with this `NAME=VALUE`"),
        ("id" = Option<String>, Query, description = "Only those whose id starts so"),
        ("text" = Option<String>, Query, description = "Only those that have each of these words in a name, a label or a value"),
        ("order" = Option<String>, Query, description = "`oldest` first (the default), or `newest`"),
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
    let (filter, query) = Filter::of(&uri, &["from", "limit", "follow", "order"], &grant, gateway.member.host().now())?;
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).filter(|value| !value.is_empty());
    let from = header("last-event-id").or(query.all("from").last()).unwrap_or("start");
    let subscribe = match from {
        "start" => Subscribe::from_start(),
        "now" => Subscribe::from_now(),
        cursor => Subscribe::after(cursor.parse()?),
    };
    let (limit, is_backwards) =
        (query.limit(USUAL_LIMIT, MOST_LIMIT)?, query.choice("order", ["oldest", "newest"])? == Some(true));
    let follows = query.flag("follow")? || header("accept").is_some_and(|accept| accept.contains("text/event-stream"));
    let page = match (follows, is_backwards) {
        (true, true) => return Err(Problem::bad("only `order=oldest` can be followed")),
        (true, false) => return follow::start(gateway, grant, connection, filter, subscribe).await,
        (false, false) => page(filter.open(gateway.client().await?, subscribe).await?, limit).await?,
        (false, true) => {
            page_backwards(
                internal::search(gateway.client().await?, filter.narrow(subscribe), filter.rejects).await?,
                limit,
            )
            .await?
        }
    };
    Ok(Json(page).into_response())
}

impl Page {
    /// Returns whether it is full.
    fn add(&mut self, items: &[(Cursor, Item)], limit: usize) -> Result<bool, Problem> {
        let mut renderer = Renderer::default();
        for (cursor, item) in items {
            let line = renderer.text(item, Some(cursor)).map_err(unreadable)?;
            self.bytes += line.len();
            self.alerts.push(RawValue::from_string(line).map_err(unreadable)?);
            if self.alerts.len() == limit || self.bytes >= MOST_PAGE_BYTES {
                (self.next, self.more) = (Some(cursor.to_string()), true);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

async fn page_backwards(mut search: Search, limit: usize) -> Result<Page, Problem> {
    let (deadline, mut page) =
        (Instant::now() + PAGE_WITHIN, Page { behind: search.behind().into(), ..Page::default() });
    loop {
        let (items, next) = internal::older_page(&mut search).await?;
        if page.add(&items, limit)? {
            return Ok(page);
        } else if next.is_none() || Instant::now() >= deadline {
            return Ok(Page { next: next.map(|cursor| cursor.to_string()), more: next.is_some(), ..page });
        }
    }
}

async fn page(mut subscription: Subscription<()>, limit: usize) -> Result<Page, Problem> {
    subscription.stop_at_now().await?;
    let (deadline, mut page) = (Instant::now() + PAGE_WITHIN, Page::default());
    let more = loop {
        let Ok(items) = timeout_at(deadline, internal::next_page(&mut subscription)).await else { break true };
        let Some(items) = items? else { break false };
        if page.add(&items, limit)? {
            return Ok(page);
        }
    };
    let behind = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the nodes have not come that far yet");
    let next = Some(subscription.cursor().ok_or_else(behind)?.to_string());
    Ok(Page { next, more, behind: subscription.behind().into(), ..page })
}

pub fn unreadable(cause: impl Display) -> Problem {
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause.to_string())
}
