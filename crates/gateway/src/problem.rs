//! Why a request has failed: a status, and a JSON body that names the cause.

use std::fmt::Display;

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use epzilla_client::ErrorKind;
use epzilla_common::rpc::{Cause, Refusal};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    pub status: StatusCode,
    /// The cause, for people. Its wording may change.
    pub error: String,
}

impl Problem {
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self { status, error: cause.to_string() }
    }

    pub fn bad(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    /// Of a call whose only possible mistake is the name in the path.
    pub fn of_lookup(refusal: Refusal) -> Self {
        if refusal.cause == Cause::Invalid { Self::new(StatusCode::NOT_FOUND, refusal) } else { refusal.into() }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.cause {
            Cause::Invalid => StatusCode::BAD_REQUEST,
            Cause::Denied => StatusCode::FORBIDDEN,
            Cause::Busy => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, refusal)
    }
}

impl From<epzilla_client::Error> for Problem {
    fn from(error: epzilla_client::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::Expired => StatusCode::GONE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some([(RETRY_AFTER, HeaderValue::from(1))])
            }
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))]),
            _ => None,
        };
        (self.status, advice, Json(self)).into_response()
    }
}
