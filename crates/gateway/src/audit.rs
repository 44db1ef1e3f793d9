//! Lists the audit trail.

use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use axum::{Extension, Json};
use epzilla_common::LogIndex;
use epzilla_common::security::Grant;
use epzilla_protocol::access::ListActs;
use serde::Serialize;
use utoipa::ToSchema;

use crate::Shared;
use crate::problem::Problem;
use crate::query::Query;
use crate::view::Act;

#[derive(Serialize, ToSchema)]
pub struct Acts {
    acts: Vec<Act>,
}

/// Up to 1,000 applies, table replacements and administrative acts.
#[utoipa::path(
    get,
    path = "/v1/audit",
    operation_id = "audit",
    params(
        ("after" = Option<u64>, Query, description = "The `number` of the last act of the page before"),
        ("order" = Option<String>, Query, description = "`oldest` first (the default), or `newest`"),
        ("token" = Option<String>, Query, description = "Only what this token has done"),
    ),
    responses((status = 200, body = Acts), (status = "default", body = Problem)),
)]
pub async fn list(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<Acts>, Problem> {
    let query = Query::of(&uri, &["after", "order", "token"])?;
    let newest_first = query.choice("order", ["oldest", "newest"])? == Some(true);
    let request = ListActs { after: query.get("after")?.map(LogIndex), newest_first, token: query.get("token")? };
    Ok(Json(Acts { acts: gateway.ask(&grant, &request).await?.into_iter().map(Act::of).collect() }))
}
