//! Gives alerts or rejects, in pages or as server-sent events.

use std::convert::Infallible;
use std::fmt::Display;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use epzilla_alerts::{Item, Renderer};
use epzilla_client::{Cursor, ErrorKind, Subscribe, Subscription, internal};
use futures::{StreamExt, stream};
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
pub async fn read(State(gateway): State<Shared>, uri: Uri, headers: HeaderMap) -> Result<Response, Problem> {
    let query = Query::of(&uri, &["from", "trigger", "owner", "rejects", "limit", "follow"])?;
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).filter(|value| !value.is_empty());
    let from = header("last-event-id").or(query.all("from").last()).unwrap_or("start");
    let subscribe = match from {
        "start" => Subscribe::from_start(),
        "now" => Subscribe::from_now(),
        cursor => Subscribe::after(cursor.parse()?),
    };
    let subscribe = query.all("owner").fold(query.all("trigger").fold(subscribe, Subscribe::trigger), Subscribe::owner);
    let limit = Some(query.get("limit")?.unwrap_or(USUAL_LIMIT)).filter(|limit| (1..=MOST_LIMIT).contains(limit));
    let limit = limit.ok_or_else(|| Problem::bad(format!("the parameter `limit` goes from 1 to {MOST_LIMIT}")))?;
    let follows = query.flag("follow")? || header("accept").is_some_and(|accept| accept.contains("text/event-stream"));
    let (client, limit) = (gateway.client().await?, (!follows).then_some(limit));
    match query.flag("rejects")? {
        true => answer(client.rejects(subscribe).await?, limit).await,
        false => answer(client.alerts(subscribe).await?, limit).await,
    }
}

async fn answer<T: 'static>(subscription: Subscription<T>, limit: Option<usize>) -> Result<Response, Problem> {
    match limit {
        Some(limit) => Ok(Json(page(subscription, limit).await?).into_response()),
        None => Ok(follow(subscription)),
    }
}

async fn page<T>(mut subscription: Subscription<T>, limit: usize) -> Result<Page, Problem> {
    subscription.stop_at_now().await?;
    let (deadline, mut alerts, mut bytes) = (Instant::now() + PAGE_WITHIN, Vec::new(), 0);
    let mut renderer = Renderer::default();
    let more = loop {
        let Ok(items) = timeout_at(deadline, internal::next_page(&mut subscription)).await else { break true };
        let Some(items) = items? else { break false };
        for item in &items {
            let line = line(&mut renderer, item)?;
            bytes += line.len();
            alerts.push(RawValue::from_string(line).map_err(unreadable)?);
            if alerts.len() == limit || bytes >= MOST_PAGE_BYTES {
                return Ok(Page { alerts, next: item.0.to_string(), more: true });
            }
        }
    };
    let behind = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the nodes have not come that far yet");
    Ok(Page { alerts, next: subscription.cursor().ok_or_else(behind)?.to_string(), more })
}

/// It rides out an outage. An event with only an id moves the client's cursor past what the filters leave out.
fn follow<T: 'static>(subscription: Subscription<T>) -> Response {
    let next = async |state: Option<(Subscription<T>, Option<Cursor>)>| {
        let (mut subscription, mut told) = state?;
        let events = match internal::next_page(&mut subscription).await {
            Ok(items) => events(&items?, subscription.cursor(), &mut told),
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        };
        Some(match events {
            Ok(events) => (events, Some((subscription, told))),
            Err(problem) => (Vec::from_iter(Event::default().event("error").json_data(problem)), None),
        })
    };
    let events = stream::unfold(Some((subscription, None)), next).flat_map(stream::iter).map(Ok::<_, Infallible>);
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}

/// `end` is the cursor after the items' page, and `told` the last that the client has got.
fn events(items: &[(Cursor, Item)], end: Option<Cursor>, told: &mut Option<Cursor>) -> Result<Vec<Event>, Problem> {
    let (mut renderer, mut events) = (Renderer::default(), Vec::new());
    for item in items {
        events.push(Event::default().id(item.0.to_string()).data(line(&mut renderer, item)?));
        *told = Some(item.0);
    }
    if let Some(end) = end.filter(|end| *told != Some(*end)) {
        events.push(Event::default().id(end.to_string()));
        *told = Some(end);
    }
    Ok(events)
}

fn line(renderer: &mut Renderer, (cursor, item): &(Cursor, Item)) -> Result<String, Problem> {
    renderer.text(item, Some(cursor)).map_err(unreadable)
}

fn unreadable(cause: impl Display) -> Problem {
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause.to_string())
}
