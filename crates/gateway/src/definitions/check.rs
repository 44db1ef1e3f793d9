//! Compiles SQL against the live definitions, for an editor. Unlike a dry run, it does not wait for the applies' turn.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use axum::{Extension, Json};
use epzilla_catalog::Table;
use epzilla_common::security::Grant;
use epzilla_definitions::{Facts, inquiry};
use epzilla_protocol::catalog::Latest;
use epzilla_sql::Diagnostic;
use serde::Serialize;
use utoipa::ToSchema;

use crate::problem::Problem;
use crate::query::Query;
use crate::{Shared, body};

#[derive(Serialize, ToSchema)]
pub struct Checked {
    /// The errors or, if there are none, the warnings.
    remarks: Vec<Remark>,
    /// Whether it compiles and ends with a bare `SELECT`, so that it can be queried and not applied.
    is_query: bool,
}

#[derive(Serialize, ToSchema)]
struct Remark {
    is_error: bool,
    message: String,
    help: Option<String>,
    /// In bytes of the SQL as UTF-8. Both are `null` if it is about something else, such as a live reader.
    start: Option<u32>,
    end: Option<u32>,
}

/// Gives the mistakes in SQL, each with its place. It changes nothing.
#[utoipa::path(
    post,
    path = "/v1/definitions/check",
    request_body(content((String = "application/sql"), (String = "text/plain"))),
    responses((status = 200, body = Checked), (status = "default", body = Problem)),
)]
pub async fn check(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Checked>, Problem> {
    let (body, _room) = gateway.read(&headers, body).await?;
    Query::of(&uri, &[])?;
    let (text, host, connectors) = (body::sql(&headers, &body)?, gateway.member.host(), Some(gateway.connectors));
    let (catalog, now) = (gateway.ask_as_member(&Latest { tables: Table::DEFINITIONS.into() }).await?, host.now());
    let check = move || {
        let facts = Facts { connectors, is_confined: grant.limits.owner.is_some(), now, ..Facts::default() };
        inquiry::check(&catalog, text, facts, &grant)
    };
    let checked = host.work(|| catch_unwind(AssertUnwindSafe(check))).await;
    let (remarks, is_query) =
        checked.map_err(|_| Problem::bad("the planner has failed on this SQL, which is a bug"))?;
    Ok(Json(Checked { remarks: remarks.into_iter().map(Remark::of).collect(), is_query }))
}

impl Remark {
    fn of(diagnostic: Diagnostic) -> Self {
        let (is_error, Diagnostic { message, span, label, help, .. }) = (diagnostic.is_error(), diagnostic);
        let (start, end) = Some(span).filter(|span| span.file == 0).map(|span| (span.start, span.end)).unzip();
        let message = label.into_iter().fold(message, |message, label| format!("{message}: {label}"));
        Self { is_error, message, help, start, end }
    }
}
