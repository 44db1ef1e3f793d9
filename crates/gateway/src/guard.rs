//! Who may ask: the holder of a token, and never another site's page.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use base64::prelude::*;
use epzilla_common::rpc::Cause;
use epzilla_common::security::{Access, Grant};
use serde::Serialize;
use utoipa::ToSchema;

use crate::problem::Problem;
use crate::{Gateway, Shared};

const ALWAYS: [(HeaderName, &str); 5] = [
    // The console's editor makes its own style sheet, with pictures in it. A style can load nothing from elsewhere.
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub async fn same_site(State(gateway): State<Shared>, request: Request, next: Next) -> Response {
    // With credentials, a page that has taken over a name still has no token.
    let hosts = gateway.member.host().keys.is_none().then_some(&gateway.hosts[..]);
    let mut response = match objection(&request, hosts) {
        Some(why) => Problem::new(StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    response.headers_mut().extend(ALWAYS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn objection(request: &Request, hosts: Option<&[String]>) -> Option<String> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = header("host").unwrap_or("localhost");
    let is_own = |name: &str| {
        let listed = hosts.into_iter().flatten().map(String::as_str);
        // Nobody on the internet can point a name without a dot at this machine.
        let is_for_monitoring = !name.contains('.') && ["/metrics", "/healthz"].contains(&request.uri().path());
        is_for_monitoring
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || listed.chain(["localhost"]).any(|it| it.eq_ignore_ascii_case(name))
    };
    if hosts.is_some() && !host.parse().is_ok_and(|host: Authority| is_own(host.host())) {
        return Some(format!(
            "without credentials it answers only to an address, to localhost and to `security.hosts`, not to {host}"
        ));
    }
    let is_link_to_console = request.method() == Method::GET && request.uri().path() == "/";
    let is_foreign = header("origin")
        .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, from)| from != host))
        || header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    (is_foreign && !is_link_to_console).then(|| "another site's page may not call this".into())
}

impl Gateway {
    /// Whether it has expired, or has been revoked.
    pub fn check_token(&self, grant: &Grant) -> Result<(), Problem> {
        self.member.caller().check_own(grant).map_err(|refusal| match refusal.cause {
            Cause::Denied => Problem::new(StatusCode::UNAUTHORIZED, refusal),
            _ => refusal.into(),
        })
    }
}

pub async fn authorise(
    State((gateway, needed)): State<(Shared, Access)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let token = offered_token(&request);
    let grant = match (&gateway.member.host().keys, token) {
        (None, _) => Ok(Grant::unlimited()),
        (Some(keys), Some(token)) => keys.admit(&token),
        (Some(_), None) => {
            Err("send `Authorization: Bearer TOKEN`, with the token of a file from `epzilla keys`".into())
        }
    };
    let grant = grant.map_err(|why| Problem::new(StatusCode::UNAUTHORIZED, why))?;
    gateway.check_token(&grant)?;
    grant.check(needed).map_err(|lack| Problem::new(StatusCode::FORBIDDEN, lack))?;
    request.extensions_mut().insert(Arc::new(grant));
    Ok(next.run(request).await)
}

#[derive(Serialize, ToSchema)]
pub struct Token {
    /// There is none in a system without credentials.
    name: Option<String>,
    /// Those of `send`, `tables`, `subscribe`, `apply` and `admin` that it has, also as part of another.
    rights: Vec<String>,
    owner: Option<String>,
    expires: Option<String>,
}

/// What the caller's token allows.
#[utoipa::path(get, path = "/v1/token", responses((status = 200, body = Token), (status = "default", body = Problem)))]
pub async fn token(State(gateway): State<Shared>, Extension(grant): Extension<Arc<Grant>>) -> Json<Token> {
    let rights = [Access::Send, Access::Tables, Access::Subscribe, Access::Apply, Access::Admin];
    Json(Token {
        name: gateway.member.host().keys.as_ref().map(|_| grant.holder.clone()),
        rights: rights.iter().filter(|right| grant.check(**right).is_ok()).map(Access::to_string).collect(),
        owner: grant.limits.owner.clone(),
        expires: grant.limits.expires.map(|time| time.to_string()),
    })
}

/// Log shippers can often send only a password or an Elasticsearch API key, which is `ID:KEY` in Base64.
fn offered_token(request: &Request) -> Option<String> {
    let (scheme, offered) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let second_half =
        || Some(String::from_utf8(BASE64_STANDARD.decode(offered.trim()).ok()?).ok()?.split_once(':')?.1.into());
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(offered.trim().into()),
        "basic" => second_half(),
        "apikey" => second_half().or(Some(offered.trim().into())),
        _ => None,
    }
}
