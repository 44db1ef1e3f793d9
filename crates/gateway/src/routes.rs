//! The routes, the right that each needs, and their description.

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, delete, get, post};
use axum::{Json, Router};
use epzilla_common::security::Access;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

use crate::problem::Problem;
use crate::{
    Shared, alerts, audit, console, decide, definitions, elastic, events, guard, infer, inquiry, metrics, otlp, rates,
    sinks, status,
};

#[derive(OpenApi)]
#[openapi(
    info(title = "epzilla", description = "Send events, apply triggers and follow alerts."),
    paths(
        events::send,
        decide::decide,
        elastic::bulk::bulk,
        otlp::logs,
        alerts::read,
        alerts::counts::read,
        alerts::one::read,
        sinks::list_silences,
        sinks::add_silence,
        sinks::end_silence,
        sinks::test_sink,
        sinks::list_refused,
        sinks::resend,
        sinks::discard,
        definitions::list::list,
        definitions::check::check,
        infer::infer,
        definitions::apply,
        definitions::history,
        definitions::rollback,
        inquiry::query,
        inquiry::why,
        status::read,
        rates::read,
        guard::token,
        audit::list,
        metrics::read,
        status::health,
    ),
    security((), ("token" = [])),
)]
struct Api;

pub fn all(gateway: Shared) -> Router {
    let needs = |right, route: MethodRouter<Shared>| {
        route.route_layer(from_fn_with_state((gateway.clone(), right), guard::authorise))
    };
    let bulk = || needs(Access::Write, post(elastic::bulk::bulk).put(elastic::bulk::bulk));
    Router::new()
        .route("/v1/streams/{name}/events", needs(Access::Write, post(events::send)))
        .route("/v1/streams/{name}/decide", needs(Access::Subscribe, post(decide::decide)))
        .route("/v1/alerts", needs(Access::Subscribe, get(alerts::read)))
        .route("/v1/alerts/counts", needs(Access::Subscribe, get(alerts::counts::read)))
        .route("/v1/alerts/{id}", needs(Access::Subscribe, get(alerts::one::read)))
        .route("/_bulk", bulk())
        .route("/{index}/_bulk", bulk())
        .route("/v1/logs", needs(Access::Write, post(otlp::logs)))
        .route("/v1/streams/{name}/v1/logs", needs(Access::Write, post(otlp::logs)))
        .route("/v1/silences", needs(Access::Apply, get(sinks::list_silences).post(sinks::add_silence)))
        .route("/v1/silences/{id}", needs(Access::Apply, delete(sinks::end_silence)))
        .route("/v1/sinks/{name}/test", needs(Access::Apply, post(sinks::test_sink)))
        .route("/v1/sinks/{name}/refused", needs(Access::Apply, get(sinks::list_refused)))
        .route("/v1/sinks/{name}/refused/{id}", needs(Access::Apply, delete(sinks::discard)))
        .route("/v1/sinks/{name}/refused/{id}/resend", needs(Access::Apply, post(sinks::resend)))
        .route("/v1/definitions", needs(Access::Apply, get(definitions::list::list).post(definitions::apply)))
        .route("/v1/definitions/check", needs(Access::Apply, post(definitions::check::check)))
        .route("/v1/infer", needs(Access::Apply, post(infer::infer)))
        .route("/v1/definitions/history", needs(Access::Apply, get(definitions::history)))
        .route("/v1/definitions/rollback", needs(Access::Apply, post(definitions::rollback)))
        .route("/v1/query", needs(Access::Apply, post(inquiry::query)))
        .route("/v1/triggers/{name}/why", needs(Access::Apply, get(inquiry::why)))
        .route("/v1/status", needs(Access::Apply, get(status::read)))
        .route("/v1/rates", needs(Access::Apply, get(rates::read)))
        .route("/v1/token", needs(Access::Any, get(guard::token)))
        .route("/v1/audit", needs(Access::Admin, get(audit::list)))
        .route("/metrics", needs(Access::Subscribe, get(metrics::read)))
        .route("/healthz", get(status::health))
        .route("/openapi.json", get(description))
        .route("/", get(front))
        .merge(console::routes())
        .merge(elastic::handshake())
        .fallback(async |uri: Uri| {
            Problem::new(StatusCode::NOT_FOUND, format!("there is no route {}; see /openapi.json", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(from_fn_with_state(gateway.clone(), guard::same_site))
        .with_state(gateway)
}

async fn front(headers: HeaderMap) -> Response {
    if elastic::is_from_shipper(&headers) { elastic::version() } else { Html(console::PAGE).into_response() }
}

async fn description() -> Json<Value> {
    let (mut api, scheme) = (Api::openapi(), SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    api.components.get_or_insert_default().add_security_scheme("token", scheme);
    let mut api = json!(api);
    // OpenAPI 3.1 requires one for each response.
    let operations = members(&mut api["paths"]).flat_map(|(_, path)| members(path));
    for (status, response) in operations.flat_map(|(_, operation)| members(&mut operation["responses"])) {
        response["description"] = if status == "200" { "Success" } else { "A failure, with its cause" }.into();
    }
    Json(api)
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}
