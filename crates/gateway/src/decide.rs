//! Says what one event would cause, and stores it if it is asked to.

use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Uri};
use axum::{Extension, Json};
use epzilla_client::{Row, internal};
use epzilla_common::ProducerId;
use epzilla_common::security::Grant;
use epzilla_model::Name;
use epzilla_protocol::decide::{Decide, Decided};
use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::Shared;
use crate::alerts::unreadable;
use crate::events::path_part;
use crate::parcel::{Parcel, Purpose, Receipt};
use crate::problem::Problem;
use crate::query::Query;
use crate::records::Records;

const MOST_REMEMBERED: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();

/// Those that were stored under an `Idempotency-Key`. A retry must not count its own event.
pub struct Decisions(Mutex<LruCache<(ProducerId, Option<Name>), Decided>>);

impl Default for Decisions {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_REMEMBERED)))
    }
}

/// All but `alerts` are left out unless they have something to say.
#[derive(Serialize, ToSchema)]
pub struct Decision {
    /// Each as `epzilla tail` prints it, without an id or a cursor.
    #[schema(value_type = Vec<Object>)]
    alerts: Vec<Box<RawValue>>,
    /// With `view`: that view's first row for the event, or `null`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    view: Option<Option<Box<RawValue>>>,
    /// All its rows, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>)]
    view_rows: Vec<Box<RawValue>>,
    /// The triggers that could not answer in time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    undecided: Vec<String>,
    /// Of the triggers and views that fail on the event.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<String>,
    /// The event is before its stream's watermark, and was judged as if it were at it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    late: bool,
    /// With `store`.
    #[serde(skip_serializing_if = "Option::is_none")]
    stored: Option<Receipt>,
}

/// What one event would cause at once, given every event that has been acknowledged.
#[utoipa::path(
    post,
    path = "/v1/streams/{name}/decide",
    params(
        ("name" = String, Path, description = "A stream"),
        ("view" = Option<String>, Query, description = "Adds this view's row for the event"),
        ("store" = Option<bool>, Query, description = "Also sends the event, and answers once that is durable"),
        ("Idempotency-Key" = Option<String>, Header, description = "With `store`: the same key and body are stored once"),
    ),
    request_body(content((Object = "application/json"), (String = "text/csv"))),
    responses((status = 200, body = Decision), (status = "default", body = Problem)),
)]
pub async fn decide(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    name: Result<Path<String>, PathRejection>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Decision>, Problem> {
    let (body, _room) = gateway.read(&headers, body).await?;
    let query = Query::of(&uri, &["view", "store"])?;
    let (view, stores) = (query.all("view").last().map(Name::new), query.flag("store")?);
    let input = gateway.input(&grant, &path_part(name)?).await?;
    let parcel = Parcel::open(&gateway, &grant, input, Records::of(&headers, body)?, Purpose::Add).await?;
    let stored_as = Some(parcel.submit.producer).filter(|_| stores && parcel.has_key);
    let request =
        Decide { stream: parcel.submit.target.clone(), payload: parcel.submit.payload.clone(), view, stored_as };
    let mut decided = gateway.ask(&grant, &request).await?;
    if let Some(id) = stored_as {
        let key = (id, request.view.clone());
        decided = gateway.decisions.0.lock().get_or_insert(key, || decided).clone();
    }
    let decision = internal::decision(decided)?;
    let stored = if stores { Some(parcel.store(&gateway, &grant).await?.receipt) } else { None };
    let rows: Vec<Box<RawValue>> = decision.view_rows().iter().map(Row::row).collect::<Result<_, _>>()?;
    Ok(Json(Decision {
        alerts: decision.alerts().iter().map(raw).collect::<Result<_, _>>()?,
        view: request.view.map(|_| rows.first().cloned()),
        view_rows: if rows.len() > 1 { rows } else { Vec::new() },
        undecided: decision.undecided().into(),
        errors: decision.errors().into(),
        late: decision.is_late(),
        stored,
    }))
}

pub fn raw(row: &Row) -> Result<Box<RawValue>, Problem> {
    RawValue::from_string(row.json().into()).map_err(unreadable)
}
