//! Silences, test alerts, and the alerts that receivers have refused.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Extension, Json};
use epzilla_common::security::Grant;
use epzilla_model::Name;
use epzilla_protocol::sinks::{AddSilence, DiscardRefused, EndSilence, ListRefused, ListSilences, Offered, Prompt};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::Shared;
use crate::events::path_part;
use crate::problem::Problem;
use crate::query::Query;
use crate::view::{NewSilence, Refused, Silence};

type Part<T> = Result<Path<T>, PathRejection>;

#[derive(Serialize, ToSchema)]
pub struct Silences {
    silences: Vec<Silence>,
}

#[derive(Serialize, ToSchema)]
pub struct RefusedPage {
    refused: Vec<Refused>,
}

/// Lists the silences that have not ended.
#[utoipa::path(get, path = "/v1/silences", responses((status = 200, body = Silences), (status = "default", body = Problem)))]
pub async fn list_silences(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<Silences>, Problem> {
    Query::of(&uri, &[])?;
    Ok(Json(Silences { silences: gateway.ask(&grant, &ListSilences {}).await?.into_iter().map(Silence::of).collect() }))
}

/// Keeps some alerts from every sink for a while. They are still stored.
#[utoipa::path(
    post,
    path = "/v1/silences",
    request_body = NewSilence,
    responses((status = 200, body = Silence), (status = "default", body = Problem)),
)]
pub async fn add_silence(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Silence>, Problem> {
    let ((body, _room), host) = (gateway.read(&headers, body).await?, gateway.member.host());
    Query::of(&uri, &[])?;
    let wanted: NewSilence =
        serde_json::from_slice(&body).map_err(|cause| Problem::bad(format!("the body: {cause}")))?;
    let row = wanted.into_row(host.random() as u32, host.now()).map_err(Problem::bad)?;
    Ok(Json(Silence::of(gateway.ask(&grant, &AddSilence(row)).await?)))
}

/// Ends a silence now.
#[utoipa::path(
    delete,
    path = "/v1/silences/{id}",
    params(("id" = String, Path)),
    responses((status = 200, body = Object), (status = "default", body = Problem)),
)]
pub async fn end_silence(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    id: Part<String>,
) -> Result<Json<Value>, Problem> {
    let id = Silence::parse_id(&path_part(id)?).map_err(|why| Problem::new(StatusCode::NOT_FOUND, why))?;
    gateway.ask(&grant, &EndSilence { id }).await.map_err(Problem::of_lookup)?;
    Ok(Json(json!({"ended": true})))
}

/// Sends a made-up alert to the sink's receiver. If that does not take it, the status is 502.
#[utoipa::path(
    post,
    path = "/v1/sinks/{name}/test",
    params(("name" = String, Path)),
    responses((status = 200, body = Object), (status = "default", body = Problem)),
)]
pub async fn test_sink(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    name: Part<String>,
) -> Result<Json<Value>, Problem> {
    prompt(&gateway, &grant, Prompt { sink: Name::new(&path_part(name)?), refused: None }).await
}

/// Lists up to 1,000 of the alerts that the sink's receiver has refused, oldest first.
#[utoipa::path(
    get,
    path = "/v1/sinks/{name}/refused",
    params(("name" = String, Path), ("after" = Option<String>, Query, description = "The last `cursor` of the page before")),
    responses((status = 200, body = RefusedPage), (status = "default", body = Problem)),
)]
pub async fn list_refused(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    name: Part<String>,
    uri: Uri,
) -> Result<Json<RefusedPage>, Problem> {
    let cursor = |text: &str| {
        text.split_once('-').and_then(|(count, id)| Some((count.parse().ok()?, id.into()))).ok_or("it is no cursor")
    };
    let request = ListRefused {
        sink: Name::new(&path_part(name)?),
        after: Query::of(&uri, &["after"])?.each("after", cursor)?.pop(),
    };
    let rows = gateway.ask(&grant, &request).await.map_err(Problem::of_lookup)?;
    Ok(Json(RefusedPage { refused: rows.iter().map(Refused::of).collect() }))
}

/// Sends a refused alert again. If the receiver does not take it, the status is 502, and it stays in the list.
#[utoipa::path(
    post,
    path = "/v1/sinks/{name}/refused/{id}/resend",
    params(("name" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = Object), (status = "default", body = Problem)),
)]
pub async fn resend(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    parts: Part<(String, String)>,
) -> Result<Json<Value>, Problem> {
    let (name, id) = path_part(parts)?;
    prompt(&gateway, &grant, Prompt { sink: Name::new(&name), refused: Some(id) }).await
}

/// Takes a refused alert off the list, if it is there, without sending it.
#[utoipa::path(
    delete,
    path = "/v1/sinks/{name}/refused/{id}",
    params(("name" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = Object), (status = "default", body = Problem)),
)]
pub async fn discard(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    parts: Part<(String, String)>,
) -> Result<Json<Value>, Problem> {
    let (name, id) = path_part(parts)?;
    gateway.ask(&grant, &DiscardRefused { sink: Name::new(&name), ids: vec![id] }).await.map_err(Problem::of_lookup)?;
    Ok(Json(json!({"discarded": true})))
}

async fn prompt(gateway: &Shared, grant: &Arc<Grant>, request: Prompt) -> Result<Json<Value>, Problem> {
    match gateway.ask_within(grant, &request, Prompt::WITHIN).await.map_err(Problem::of_lookup)? {
        Offered::Delivered => Ok(Json(json!({"delivered": true}))),
        Offered::Refused(why) | Offered::Failed(why) => Err(Problem::new(StatusCode::BAD_GATEWAY, why)),
    }
}
