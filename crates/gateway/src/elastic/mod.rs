//! As much of Elasticsearch's API as log shippers need to deliver events.
//!
//! Before its first event a shipper asks for the version, the licence and the cluster's health, and installs templates,
//! policies and pipelines. Those have no meaning here, so each is said to exist, and none is stored.

pub mod bulk;

use axum::extract::Request;
use axum::http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::Shared;

/// Of Elasticsearch. Shippers choose by it how to write a request.
const VERSION: &str = "8.19.0";
const SHIPPERS: [&str; 6] = ["beat", "elastic", "fluent", "logstash", "opensearch", "vector"];
const SETUP: [&str; 7] = [
    "/_index_template/{name}",
    "/_component_template/{name}",
    "/_template/{name}",
    "/_ilm/policy/{name}",
    "/_data_stream/{name}",
    "/_ingest/pipeline/{name}",
    "/_alias/{name}",
];

/// They tell nothing of the system and change nothing, so they need no token.
pub fn handshake() -> Router<Shared> {
    let licence = || json!({"status": "active", "uid": "epzilla", "type": "basic", "mode": "basic"});
    let health = || json!({"cluster_name": "epzilla", "status": "green", "timed_out": false});
    let features = || json!({"ilm": {"available": false, "enabled": false}});
    let routes = Router::new()
        .route("/_license", get(async move || answer(json!({"license": licence()}))))
        .route("/_xpack", get(async move || answer(json!({"license": licence(), "features": features()}))))
        .route("/_cluster/health", get(async move || answer(health())))
        .route("/_cat/health", get(async move || answer(json!([health()]))));
    SETUP.into_iter().fold(routes, |routes, route| routes.route(route, any(setup)))
}

/// Whether a request for `/` is for the version, and not for the console.
pub fn is_from_shipper(headers: &HeaderMap) -> bool {
    let says = |name, words: &[&str]| says(headers, name, words);
    !says(ACCEPT, &["html"])
        && (says(ACCEPT, &["json"]) || says(CONTENT_TYPE, &["json"]) || says(USER_AGENT, &SHIPPERS))
}

fn says(headers: &HeaderMap, name: HeaderName, words: &[&str]) -> bool {
    let text = headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_ascii_lowercase();
    words.iter().any(|word| text.contains(word))
}

pub fn version() -> Response {
    answer(json!({
        "name": "epzilla",
        "cluster_name": "epzilla",
        "cluster_uuid": "epzilla",
        "version": {"number": VERSION, "build_flavor": "default", "minimum_wire_compatibility_version": "7.17.0"},
        "tagline": "You Know, for Search",
    }))
}

/// The body is read, since a client that is still writing would not see the answer.
async fn setup(request: Request) -> Response {
    let (head, body) = request.into_parts();
    let reading = body.into_data_stream().take_while(|chunk| std::future::ready(chunk.is_ok())).count();
    _ = tokio::time::timeout(crate::body::ARRIVES_WITHIN, reading).await;
    let name = head.uri.path().rsplit('/').next().unwrap_or_default();
    answer(if head.method == Method::GET { json!({name: {}}) } else { json!({"acknowledged": true}) })
}

/// Elastic's own clients refuse an answer without this header.
fn answer(body: Value) -> Response {
    ([("x-elastic-product", HeaderValue::from_static("Elasticsearch"))], Json(body)).into_response()
}
