//! Lists the definitions, and applies changes to them.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Extension, Json};
use epzilla_catalog::Table;
use epzilla_client::{Apply, internal};
use epzilla_common::rpc::Cause;
use epzilla_common::security::Grant;
use epzilla_definitions::Outlined;
use epzilla_protocol::catalog::Latest;
use serde::Serialize;
use tokio::time::{sleep, timeout};
use utoipa::ToSchema;

use crate::body::media_type;
use crate::problem::Problem;
use crate::query::Query;
use crate::view::Applied;
use crate::{RETRY_AFTER, Shared};

const APPLIED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Serialize, ToSchema)]
pub struct Definitions {
    definitions: Vec<Definition>,
}

#[derive(Serialize, ToSchema)]
struct Definition {
    name: String,
    /// `stream`, `table`, `view`, `trigger` or `sink`.
    kind: String,
    owner: String,
    sql: String,
    reads: Vec<String>,
    sink: Option<String>,
    /// Of a view or trigger: the first name in its set.
    set: Option<String>,
    stratum: Option<usize>,
}

/// Lists every stream, table, view, trigger and sink, but for other owners' triggers and sinks if the token has an owner.
#[utoipa::path(get, path = "/v1/definitions", responses((status = 200, body = Definitions), (status = "default", body = Problem)))]
pub async fn list(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<Definitions>, Problem> {
    Query::of(&uri, &[])?;
    let catalog = gateway.ask_as_member(&Latest { tables: Table::DEFINITIONS.into() }).await?;
    let definition = |Outlined { name, kind, owner, text, derived }: Outlined| Definition {
        name: name.to_string(),
        kind: kind.to_string(),
        owner: owner.into(),
        sql: text.into(),
        reads: derived.iter().flat_map(|(row, ..)| &row.reads).map(ToString::to_string).collect(),
        sink: derived.and_then(|(row, ..)| Some(row.sink.as_ref()?.to_string())),
        set: derived.map(|(_, set, _)| set.to_string()),
        stratum: derived.map(|(.., stratum)| stratum),
    };
    let is_visible =
        move |it: &Definition| !matches!(&*it.kind, "trigger" | "sink") || grant.check_owner(&it.owner).is_ok();
    let work = move || epzilla_definitions::outline(&catalog).into_iter().map(definition).filter(is_visible).collect();
    Ok(Json(Definitions { definitions: gateway.member.host().work(work).await }))
}

/// Applies SQL as one transaction, as `epzilla apply` does.
#[utoipa::path(
    post,
    path = "/v1/definitions",
    params(
        ("owner" = Option<String>, Query, description = "Whose definitions these are; by default the token's owner, or else `default`"),
        ("dry_run" = Option<bool>, Query, description = "Only reports what would happen"),
        ("prune" = Option<bool>, Query, description = "Also drops the owner's definitions that the SQL does not have"),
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
    let query = Query::of(&uri, &["owner", "dry_run", "prune"])?;
    if media_type(&headers).ends_with("json") || media_type(&headers).starts_with("multipart/") {
        return Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the body is the SQL itself; send it as application/sql",
        ));
    }
    let sql = epzilla_model::read::document(&body).map_err(|flaw| Problem::bad(flaw.in_full()))?;
    let (sql, dry_run) = (&*sql, query.flag("dry_run")?);
    if sql.trim().is_empty() {
        return Err(Problem::bad("the body has no SQL"));
    }
    let apply = query
        .all("owner")
        .fold(Apply::new().sql("request", sql), Apply::owner)
        .dry_run(dry_run)
        .prune(query.flag("prune")?);
    let waiting =
        |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "the apply still waits for its turn, and may yet take effect");
    let (request, limit) =
        internal::apply_request(apply, gateway.member.host().random_id(), grant.limits.owner.clone());
    let until_its_turn = async {
        loop {
            match gateway.ask_within(&grant, &request, limit).await {
                Err(refusal) if refusal.cause == Cause::Busy => sleep(RETRY_AFTER).await,
                answer => return answer,
            }
        }
    };
    let applied = internal::applied(timeout(APPLIED_WITHIN, until_its_turn).await.map_err(waiting)??);
    Ok(Json(Applied::of(&applied, dry_run)))
}
