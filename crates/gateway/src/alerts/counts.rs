//! Counts alerts or rejects, over time and by trigger.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::Uri;
use axum::{Extension, Json};
use epzilla_common::rpc::Answer;
use epzilla_common::security::Grant;
use epzilla_model::{Micros, SECOND, words};
use epzilla_protocol::alerts::{CountAlerts, Counted, ReadAlerts, Start};
use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::filter::Filter;
use crate::problem::Problem;
use crate::{Gateway, Shared};

const COUNTS_FOR: Duration = Duration::from_secs(2);
const MOST_TRIGGERS: usize = 100;

#[derive(Serialize, ToSchema)]
pub struct Counts {
    total: u64,
    /// The length of a bucket.
    step_seconds: i64,
    /// By event time, the earliest first. Empty ones are left out, and so are rejects and alerts without a time.
    buckets: Vec<Bucket>,
    /// The 100 with the most, the first of them at the front.
    triggers: Vec<Share>,
    /// The `from` that counts what follows.
    next: String,
    /// Whether it has stopped before the end of the alert log.
    more: bool,
}

#[derive(Serialize, ToSchema)]
struct Bucket {
    start: String,
    count: u64,
}

#[derive(Serialize, ToSchema)]
struct Share {
    name: String,
    count: u64,
}

/// Counts what `/v1/alerts` would give with the same filters, in up to 120 buckets of time.
#[utoipa::path(
    get,
    path = "/v1/alerts/counts",
    operation_id = "count_alerts",
    params(
        ("from" = Option<String>, Query, description = "A cursor; by default it counts from the oldest"),
        ("step" = Option<String>, Query, description = "The least length of a bucket, such as `5m`"),
        ("trigger" = Option<Vec<String>>, Query),
        ("owner" = Option<String>, Query),
        ("rejects" = Option<bool>, Query),
        ("since" = Option<String>, Query),
        ("until" = Option<String>, Query),
        ("label" = Option<Vec<String>>, Query),
        ("id" = Option<String>, Query),
        ("text" = Option<String>, Query),
    ),
    responses((status = 200, body = Counts), (status = "default", body = Problem)),
)]
pub async fn read(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<Counts>, Problem> {
    let (filter, query) = Filter::of(&uri, &["from", "step"], &grant, gateway.member.host().now())?;
    let filter = filter.into_request(query.get("from")?.map_or(Start::Oldest, Start::After));
    let least_step = query.each("step", words::span)?.pop().unwrap_or(0);
    let Counted { tally, next, is_more } = gateway.count(filter, least_step).await?;
    let mut triggers =
        Vec::from_iter(tally.names.iter().map(|(name, count)| Share { name: name.to_string(), count: *count }));
    triggers.sort_by_key(|share| Reverse(share.count));
    triggers.truncate(MOST_TRIGGERS);
    Ok(Json(Counts {
        total: tally.total(),
        step_seconds: tally.step() / SECOND,
        buckets: tally.buckets().map(|(start, count)| Bucket { start: start.to_string(), count }).collect(),
        triggers,
        next: next.to_string(),
        more: is_more,
    }))
}

impl Gateway {
    /// Up to the end of the alert log, or for a few seconds. It passes over what has expired.
    pub async fn count(&self, filter: ReadAlerts, least_step: Micros) -> Answer<Counted> {
        let mut request = CountAlerts { filter: ReadAlerts { skips_gaps: true, ..filter }, least_step };
        let (deadline, mut counted) = (Instant::now() + COUNTS_FOR, self.ask_accumulators(&request).await?);
        while counted.is_more && Instant::now() < deadline {
            request.filter.from = Start::After(counted.next);
            let further = self.ask_accumulators(&request).await?;
            counted.tally.merge(&further.tally);
            (counted.next, counted.is_more) = (further.next, further.is_more);
        }
        Ok(counted)
    }
}
