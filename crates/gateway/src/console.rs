//! The console's files, which are part of the binary. They hold no data, and so need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::Shared;

macro_rules! files {
    ($($route:literal: $file:literal as $kind:expr,)*) => { [$(($route, $kind, include_str!(concat!("../console/", $file)))),*] };
}

pub const PAGE: &str = include_str!("../console/index.html");
const SCRIPT: &str = "text/javascript; charset=utf-8";

pub fn routes() -> Router<Shared> {
    let files = files! {
        "/console/icon.svg": "icon.svg" as "image/svg+xml",
        "/console/style.css": "style.css" as "text/css; charset=utf-8",
        "/console/api.js": "api.js" as SCRIPT,
        "/console/dom.js": "dom.js" as SCRIPT,
        "/console/editor.js": "editor.js" as SCRIPT,
        "/console/live.js": "live.js" as SCRIPT,
        "/console/main.js": "main.js" as SCRIPT,
        "/console/sets.js": "sets.js" as SCRIPT,
        "/console/topology.js": "topology.js" as SCRIPT,
        "/console/triggers.js": "triggers.js" as SCRIPT,
    };
    files
        .into_iter()
        .fold(Router::new(), |routes, (route, kind, text)| routes.route(route, get(([(CONTENT_TYPE, kind)], text))))
}
