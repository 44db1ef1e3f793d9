//! The routes, the right that each needs, and their description.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Json, Router};
use epzilla_common::security::{Access, Grant};
use epzilla_protocol::ingest::GetPosition;
use epzilla_protocol::status::GetStatus;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

use crate::problem::Problem;
use crate::{Gateway, Shared, alerts, audit, console, decide, definitions, events, guard, inquiry, metrics, view};

#[derive(OpenApi)]
#[openapi(
    info(title = "epzilla", description = "Send events, apply triggers and follow alerts."),
    paths(
        events::send,
        decide::decide,
        alerts::read,
        definitions::list,
        definitions::apply,
        definitions::history,
        definitions::rollback,
        inquiry::query,
        inquiry::why,
        status,
        audit::list,
        metrics::read,
        health,
    ),
    security((), ("token" = [])),
)]
struct Api;

pub fn all(gateway: Shared) -> Router {
    let needs = |right, route: MethodRouter<Shared>| {
        route.route_layer(from_fn_with_state((gateway.clone(), right), guard::authorise))
    };
    Router::new()
        .route("/v1/streams/{name}/events", needs(Access::Write, post(events::send)))
        .route("/v1/streams/{name}/decide", needs(Access::Subscribe, post(decide::decide)))
        .route("/v1/alerts", needs(Access::Subscribe, get(alerts::read)))
        .route("/v1/definitions", needs(Access::Apply, get(definitions::list).post(definitions::apply)))
        .route("/v1/definitions/history", needs(Access::Apply, get(definitions::history)))
        .route("/v1/definitions/rollback", needs(Access::Apply, post(definitions::rollback)))
        .route("/v1/query", needs(Access::Apply, post(inquiry::query)))
        .route("/v1/triggers/{name}/why", needs(Access::Apply, get(inquiry::why)))
        .route("/v1/status", needs(Access::Apply, get(status)))
        .route("/v1/audit", needs(Access::Admin, get(audit::list)))
        .route("/metrics", needs(Access::Subscribe, get(metrics::read)))
        .route("/healthz", get(health))
        .route("/openapi.json", get(description))
        .merge(console::routes())
        .fallback(async |uri: Uri| {
            Problem::new(StatusCode::NOT_FOUND, format!("there is no route {}; see /openapi.json", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(from_fn_with_state(gateway.clone(), guard::same_site))
        .with_state(gateway)
}

async fn description() -> Json<utoipa::openapi::OpenApi> {
    let (mut api, scheme) = (Api::openapi(), SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    api.components.get_or_insert_default().add_security_scheme("token", scheme);
    Json(api)
}

impl Gateway {
    pub async fn status(&self, grant: &Grant) -> Result<view::Status, Problem> {
        let request = GetStatus { owner: grant.limits.owner.clone() };
        let (status, position) = tokio::join!(self.ask_as_member(&request), self.ask_as_member(&GetPosition {}));
        Ok(view::Status::of(status?, position.is_ok()))
    }
}

/// Members, shards, streams, triggers and sinks, as `epzilla status --json` has them.
#[utoipa::path(get, path = "/v1/status", responses((status = 200, body = view::Status), (status = "default", body = Problem)))]
async fn status(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
) -> Result<Json<view::Status>, Problem> {
    gateway.status(&grant).await.map(Json)
}

/// Whether this dispatcher can take events, for a load balancer. It needs no token.
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = Object), (status = "default", body = Problem)))]
async fn health(State(gateway): State<Shared>) -> Result<Json<Value>, Problem> {
    let lack =
        || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "this dispatcher has no leader, is behind or is draining");
    gateway.member.beacon().vitals.is_serving.then(|| Json(json!({"status": "ok"}))).ok_or_else(lack)
}
