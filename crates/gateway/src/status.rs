//! How the system is doing, with all its triggers or a page of them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::{Extension, Json};
use epzilla_common::security::Grant;
use epzilla_model::Name;
use epzilla_protocol::alerts::Criteria;
use epzilla_protocol::ingest::GetPosition;
use epzilla_protocol::status::GetStatus;
use serde_json::{Value, json};

use crate::problem::Problem;
use crate::query::Query;
use crate::view::{Status, Trigger};
use crate::{Gateway, Shared};

/// The greatest come first.
type Order = fn(&Trigger) -> (u64, u64);

impl Gateway {
    pub async fn status(&self, grant: &Grant) -> Result<Status, Problem> {
        let request = GetStatus { owner: grant.limits.owner.clone() };
        let (status, position) = tokio::join!(self.ask_as_member(&request), self.ask_as_member(&GetPosition {}));
        // Finding that there is no majority takes seconds, in which the first answer has grown old.
        let status = if position.is_ok() { status? } else { self.ask_as_member(&request).await? };
        Ok(self.member.host().work(move || Status::of(status, position.is_ok())).await)
    }
}

/// Members, shards, streams, triggers and sinks, as `epzilla status --json` has them. The parameters choose triggers.
#[utoipa::path(
    get,
    path = "/v1/status",
    operation_id = "status",
    params(
        ("trigger" = Option<Vec<String>>, Query, description = "Only these"),
        ("text" = Option<String>, Query, description = "Only those that have each of these words in their name, owner or state"),
        ("order" = Option<String>, Query, description = "By `name` (the default), or by the most `busy`, `memory`, `alerts` or `rejects`"),
        ("offset" = Option<u64>, Query, description = "Leaves out so many"),
        ("limit" = Option<u64>, Query, description = "The most; all by default"),
    ),
    responses((status = 200, body = Status), (status = "default", body = Problem)),
)]
pub async fn read(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<Status>, Problem> {
    let query = Query::of(&uri, &["trigger", "text", "order", "offset", "limit"])?;
    let names = BTreeSet::from_iter(query.all("trigger").map(Name::new));
    let words = Vec::from_iter(query.all("text").flat_map(Criteria::words_of));
    let is_wanted = |Trigger { name, owner, state, .. }: &Trigger| {
        let has = |word: &String| [name.as_str(), owner, state].iter().any(|text| text.to_lowercase().contains(word));
        (names.is_empty() || names.contains(&Name::new(name))) && words.iter().all(has)
    };
    let (order, offset, limit) = (query.each("order", order)?.pop(), query.get("offset")?, query.get("limit")?);

    let mut status = gateway.status(&grant).await?;
    status.triggers.retain(is_wanted);
    status.trigger_count = status.triggers.len();
    if let Some(order) = order {
        status.triggers.sort_by_key(|trigger| Reverse(order(trigger)));
    }
    status.triggers = status.triggers.into_iter().skip(offset.unwrap_or(0)).take(limit.unwrap_or(usize::MAX)).collect();
    let listed = BTreeSet::from_iter(status.triggers.iter().map(|trigger| &trigger.name));
    status.shards.iter_mut().for_each(|shard| shard.triggers.retain(|name| listed.contains(name)));
    Ok(Json(status))
}

fn order(word: &str) -> Result<Order, &'static str> {
    Ok(match word {
        "name" => |_| (0, 0),
        "busy" => |it| (it.busy, it.state_bytes),
        "memory" => |it| (it.state_bytes, it.busy),
        "alerts" => |it| (it.alerts, 0),
        "rejects" => |it| (it.rejects, 0),
        _ => return Err("give name, busy, memory, alerts or rejects"),
    })
}

/// Whether this dispatcher can take events, for a load balancer. It needs no token.
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = Object), (status = "default", body = Problem)))]
pub async fn health(State(gateway): State<Shared>) -> Result<Json<Value>, Problem> {
    let lack =
        || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this dispatcher has no leader, is behind or is draining");
    gateway.member.beacon().vitals.is_serving.then(|| Json(json!({"status": "ok"}))).ok_or_else(lack)
}
