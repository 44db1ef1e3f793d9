//! Applies changes to the definitions, and lists their history.

pub mod check;
pub mod list;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Extension, Json};
use epzilla_client::{Apply, internal};
use epzilla_common::rpc::Cause;
use epzilla_common::security::Grant;
use epzilla_protocol::definitions::GetHistory;
use serde::Serialize;
use tokio::time::timeout;
use utoipa::ToSchema;

use crate::problem::Problem;
use crate::query::Query;
use crate::view::{Applied, Revision};
use crate::{Gateway, Shared, body};

const APPLIED_WITHIN: Duration = Duration::from_secs(60);

/// Applies SQL as one transaction, as `epzilla apply` does.
#[utoipa::path(
    post,
    path = "/v1/definitions",
    params(
        ("owner" = Option<String>, Query, description = "Whose definitions these are; by default the token's owner, or else `default`"),
        ("dry_run" = Option<bool>, Query, description = "Only reports what would happen"),
        ("diff" = Option<bool>, Query, description = "A dry run also gives the `diff` of each definition"),
        ("prune" = Option<bool>, Query, description = "Also drops the owner's definitions that the SQL does not have"),
        ("allow_state_loss" = Option<bool>, Query, description = "Goes ahead even if state or table rows are lost that cannot be rebuilt"),
        ("if_unchanged" = Option<String>, Query, description = "The `fingerprint` of a dry run; 412 if the apply is no longer what that showed"),
    ),
    request_body(content((String = "application/sql"), (String = "text/plain"))),
    responses((status = 200, body = Applied), (status = "default", body = Problem)),
)]
pub async fn apply(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Applied>, Problem> {
    let (body, _room) = gateway.read(&headers, body).await?;
    let query = Query::of(&uri, &["owner", "dry_run", "diff", "prune", "allow_state_loss", "if_unchanged"])?;
    let apply = Apply::new().sql("request", body::sql(&headers, &body)?).prune(query.flag("prune")?);
    carry_out(&gateway, &grant, apply, &query).await
}

/// Takes definitions back to an earlier version, as `epzilla rollback` does.
#[utoipa::path(
    post,
    path = "/v1/definitions/rollback",
    params(
        ("name" = Option<Vec<String>>, Query, description = "Only these; by default all of the owner's"),
        ("to" = Option<u64>, Query, description = "They become what they were after this edition; by default their last change is undone"),
        ("owner" = Option<String>, Query, description = "As for an apply"),
        ("dry_run" = Option<bool>, Query, description = "As for an apply"),
        ("diff" = Option<bool>, Query, description = "As for an apply"),
        ("allow_state_loss" = Option<bool>, Query, description = "As for an apply"),
        ("if_unchanged" = Option<String>, Query, description = "As for an apply"),
    ),
    responses((status = 200, body = Applied), (status = "default", body = Problem)),
)]
pub async fn rollback(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<Applied>, Problem> {
    let query = Query::of(&uri, &["name", "to", "owner", "dry_run", "diff", "allow_state_loss", "if_unchanged"])?;
    carry_out(&gateway, &grant, Apply::rollback(query.all("name"), query.get("to")?), &query).await
}

async fn carry_out(
    gateway: &Gateway,
    grant: &Arc<Grant>,
    apply: Apply,
    query: &Query,
) -> Result<Json<Applied>, Problem> {
    let dry_run = query.flag("dry_run")?;
    let apply =
        query.all("owner").fold(apply, Apply::owner).dry_run(dry_run).allow_state_loss(query.flag("allow_state_loss")?);
    let apply = query.all("if_unchanged").fold(apply, Apply::if_unchanged);
    let waiting =
        |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "the apply still waits for its turn, and may yet take effect");
    let (mut request, limit) =
        internal::apply_request(apply, gateway.member.host().random_id(), grant.limits.owner.clone());
    request.shows_changes = query.flag("diff")?;
    let reply = timeout(APPLIED_WITHIN, gateway.ask_in_turn(grant, &request, limit)).await.map_err(waiting)?;
    let mut reply = reply.map_err(|refusal| match refusal.cause {
        Cause::Gone => Problem::new(StatusCode::PRECONDITION_FAILED, refusal),
        _ => refusal.into(),
    })?;
    let changes = std::mem::take(&mut reply.changes);
    Ok(Json(Applied::of(&internal::applied(reply), dry_run).with_diffs(changes)))
}

#[derive(Serialize, ToSchema)]
pub struct History {
    revisions: Vec<Revision>,
}

/// The applies that have changed something, the newest first, each with its diffs.
#[utoipa::path(
    get,
    path = "/v1/definitions/history",
    params(
        ("name" = Option<String>, Query, description = "Only the changes of this definition"),
        ("owner" = Option<String>, Query, description = "Only this owner's"),
        ("before" = Option<u64>, Query, description = "The `edition` of the last revision of the page before"),
        ("limit" = Option<u32>, Query, minimum = 1, maximum = 1000, description = "The most in a page; 20 by default"),
    ),
    responses((status = 200, body = History), (status = "default", body = Problem)),
)]
pub async fn history(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<History>, Problem> {
    let query = Query::of(&uri, &["name", "owner", "before", "limit"])?;
    let (name, limit) = (query.all("name").last().map(Into::into), query.limit(20, 1_000)?);
    let request = GetHistory { name, owner: query.get("owner")?, before: query.get("before")?, limit };
    let revisions = gateway.ask(&grant, &request).await?.into_iter().map(internal::revision);
    Ok(Json(History { revisions: revisions.map(|revision| Revision::of(&revision)).collect() }))
}
