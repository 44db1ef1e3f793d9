//! The route that takes events or table rows.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Uri};
use axum::{Extension, Json};
use epzilla_catalog::Input;
use epzilla_common::rpc;
use epzilla_common::security::Grant;
use epzilla_model::Name;
use epzilla_protocol::ingest::{Describe, FinishBackfill};

use crate::parcel::{Parcel, Purpose, Receipt};
use crate::problem::Problem;
use crate::query::Query;
use crate::records::Records;
use crate::{Gateway, Shared, gather};

/// Sends events or table rows, and answers once they are durable.
#[utoipa::path(
    post,
    path = "/v1/streams/{name}/events",
    params(
        ("name" = String, Path, description = "A stream or a table"),
        ("replace" = Option<bool>, Query, description = "Makes these rows a table's only ones"),
        ("delete" = Option<bool>, Query, description = "The records are primary keys, whose rows are deleted from the table"),
        ("backfill" = Option<bool>, Query, description = "The events are history: none is late, and they fill state without alerts"),
        ("more" = Option<bool>, Query, description = "More history follows, so state is not built anew yet"),
        ("Idempotency-Key" = Option<String>, Header, description = "The same key and body again only repeat the answer"),
    ),
    request_body(content((Value = "application/json"), (String = "application/x-ndjson"), (String = "text/csv"))),
    responses((status = 200, body = Receipt), (status = "default", body = Problem)),
)]
pub async fn send(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    name: Result<Path<String>, PathRejection>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Problem> {
    let (body, _room) = gateway.read(&headers, body).await?;
    let query = Query::of(&uri, &["replace", "delete", "backfill", "more"])?;
    let (backfill, more) = (query.flag("backfill")?, query.flag("more")?);
    let purpose = match (query.flag("replace")?, query.flag("delete")?) {
        (true, true) => return Err(Problem::bad("give either `replace` or `delete`")),
        (true, false) => Purpose::Replace,
        (false, true) => Purpose::Delete,
        (false, false) => Purpose::Add,
    };
    let (name, records) = (path_part(name)?, Records::of(&headers, body)?);
    if purpose == Purpose::Add
        && !backfill
        && let Some(answer) = gather::store(&gateway, &grant, &name, &records).await
    {
        return answer.map(Json);
    }
    let input = gateway.input(&grant, &name).await?;
    let mut parcel = Parcel::open(&gateway, &grant, input, records, purpose).await?;
    parcel.submit.backfill = backfill;
    let mut receipt = parcel.store(&gateway, &grant).await?.receipt;
    if backfill && !more {
        receipt.warnings = gateway.ask_in_turn(&grant, &FinishBackfill {}, rpc::PATIENCE).await?;
    }
    Ok(Json(receipt))
}

pub fn path_part<T>(part: Result<Path<T>, PathRejection>) -> Result<T, Problem> {
    part.map(|Path(part)| part).map_err(|cause| Problem::bad(cause.body_text()))
}

impl Gateway {
    pub async fn input(&self, grant: &Arc<Grant>, name: &str) -> Result<Input, Problem> {
        self.ask(grant, &Describe { name: Name::new(name) }).await.map_err(Problem::of_lookup)
    }
}
