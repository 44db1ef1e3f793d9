//! The console's files, which are part of the binary. They hold no data, and so need no token.
//!
//! They are built from `console/src` and committed, so that installing needs no Node.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::Shared;

macro_rules! files {
    ($($file:literal as $kind:expr,)*) => {
        [$((concat!("/console/", $file), $kind, include_str!(concat!("../console/built/", $file)))),*]
    };
}

pub const PAGE: &str = include_str!("../console/built/index.html");

pub fn routes() -> Router<Shared> {
    let files = files! {
        "icon.svg" as "image/svg+xml",
        "main.css" as "text/css; charset=utf-8",
        "main.js" as "text/javascript; charset=utf-8",
        "licences.txt" as "text/plain; charset=utf-8",
    };
    files
        .into_iter()
        .fold(Router::new(), |routes, (route, kind, text)| routes.route(route, get(([(CONTENT_TYPE, kind)], text))))
}
