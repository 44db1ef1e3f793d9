//! `POST /_bulk`: lines of actions and documents, and an answer for each document.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::body::Body;
use axum::extract::{RawPathParams, State};
use axum::http::header::USER_AGENT;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use epzilla_catalog::{Input, Table};
use epzilla_common::security::Grant;
use epzilla_model::Name;
use epzilla_protocol::catalog::Latest;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Shared;
use crate::body::too_large;
use crate::parcel::{Parcel, Purpose};
use crate::problem::Problem;
use crate::records::{Form, Records, idempotency_key};

const MOST_ITEMS: usize = 100_000;
/// Elasticsearch's own limits. Each item's answer repeats both.
const MOST_INDEX_BYTES: usize = 255;
const MOST_ID_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Index,
    Create,
    Update,
    Delete,
}

#[derive(Deserialize)]
struct Target {
    _index: Option<String>,
    _id: Option<Value>,
}

struct Item {
    action: Action,
    index: String,
    id: Option<String>,
    /// Of its document in the body.
    span: std::ops::Range<usize>,
    failure: Option<Arc<Problem>>,
}

/// Takes events as Elasticsearch's bulk API does. The index names the stream.
#[utoipa::path(
    post,
    path = "/_bulk",
    request_body(content((String = "application/x-ndjson"))),
    responses((status = 200, body = Object), (status = "default", body = Object)),
)]
pub async fn bulk(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    path: RawPathParams,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let index = path.iter().find(|(name, _)| *name == "index").map(|(_, index)| index.to_owned());
    take(gateway, grant, index, headers, body).await.map(super::answer).unwrap_or_else(|problem| {
        let body = super::answer(
            json!({"error": error(&problem, "illegal_argument_exception"), "status": problem.status.as_u16()}),
        );
        // With the status and the headers that it has on any route.
        let mut response = problem.into_response();
        let (head, body) = body.into_parts();
        response.headers_mut().extend(head.headers);
        *response.body_mut() = body;
        response
    })
}

async fn take(
    gateway: Shared,
    grant: Arc<Grant>,
    index: Option<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Value, Problem> {
    let (begun, (body, _room)) = (Instant::now(), gateway.read(&headers, body).await?);
    let (mut items, body) =
        gateway.member.host().work(move || parse(&body, index.as_deref()).map(|it| (it, body))).await?;
    let catalog = gateway.ask_as_member(&Latest { tables: vec![Table::Input] }).await?;
    let mut by_stream = BTreeMap::<&Name, (&Input, Vec<&mut Item>)>::new();
    for item in items.iter_mut().filter(|item| item.failure.is_none()) {
        let input = names(&item.index).find_map(|name| catalog.get::<Input>(&name));
        match input.map(|input| grant.check_writing(&input.name, input.is_table()).map(|()| input)) {
            Some(Ok(input)) => by_stream.entry(&input.name).or_insert((input, Vec::new())).1.push(item),
            Some(Err(why)) => item.failure = Some(Problem::new(StatusCode::FORBIDDEN, why).into()),
            None => {
                let why = format!("there is no stream `{}`; apply its definition first", item.index);
                item.failure = Some(Problem::new(StatusCode::NOT_FOUND, why).into());
            }
        }
    }
    let is_one_stream = by_stream.len() == 1;
    for (input, mut own) in by_stream.into_values() {
        let bytes = own.iter().flat_map(|item| [&body[item.span.clone()], b"\n"]).collect::<Vec<_>>().concat();
        // Equal documents without ids may well be other events.
        let ids = own.iter().map(|item| Some(format!("{}\n", item.id.as_ref()?))).collect::<Option<String>>();
        let records = Records { bytes, form: Form::JsonLines, key: idempotency_key(&headers).or(ids.map(Into::into)) };
        let storing = async {
            Parcel::open(&gateway, &grant, input.clone(), records, Purpose::Add).await?.store(&gateway, &grant).await
        };
        match storing.await {
            // Fluent Bit would send all the other items again. The rejects are stored all the same.
            Ok(_) if super::says(&headers, USER_AGENT, &["fluent-bit"]) => {}
            Ok(stored) => {
                for (line, why) in stored.dropped {
                    own.get_mut(line as usize - 1)
                        .into_iter()
                        .for_each(|it| it.failure = Some(Problem::bad(&why).into()));
                }
            }
            Err(problem) if is_one_stream => return Err(problem),
            Err(mut problem) => {
                // Every shipper tries an item again after 429, and some drop it after 503.
                if problem.status.is_server_error() {
                    problem.status = StatusCode::TOO_MANY_REQUESTS;
                }
                let problem = Arc::new(problem);
                own.iter_mut().for_each(|item| item.failure = Some(problem.clone()));
            }
        }
    }
    let (errors, request) = (items.iter().any(|item| item.failure.is_some()), gateway.member.host().random());
    let items = items.into_iter().enumerate().map(|(nth, Item { action, index, id, failure, .. })| {
        let mut answer = json!({"_index": index, "_id": id.unwrap_or_else(|| format!("{request:x}-{nth}"))});
        match failure {
            None => (answer["_version"], answer["result"], answer["status"]) = (1.into(), "created".into(), 201.into()),
            Some(it) => {
                (answer["status"], answer["error"]) =
                    (it.status.as_u16().into(), error(&it, "document_parsing_exception"))
            }
        }
        json!(BTreeMap::from([(action, answer)]))
    });
    // Fluent Bit reads only the start of a long answer, and looks for `errors` there.
    Ok(json!({"took": begun.elapsed().as_millis() as u64, "errors": errors, "items": Value::from_iter(items)}))
}

fn error(Problem { status, error }: &Problem, otherwise: &str) -> Value {
    let kind = match status.as_u16() {
        403 => "security_exception",
        404 => "index_not_found_exception",
        429 => "es_rejected_execution_exception",
        500.. => "unavailable_shards_exception",
        _ => otherwise,
    };
    json!({"type": kind, "reason": error})
}

/// What an index may mean, the closest first: `logs-app-2026.03.01` is also `logs_app_2026_03_01`, and `logs_app`.
fn names(index: &str) -> impl Iterator<Item = Name> {
    let shorter = |name: &&str| {
        let (start, _) =
            name.rsplit_once(['-', '.', '_']).filter(|(_, end)| end.bytes().all(|it| it.is_ascii_digit()))?;
        Some(&index[..start.len()])
    };
    std::iter::successors(Some(index), shorter)
        .flat_map(|name| [Name::new(name), Name::new(&name.replace(['-', '.'], "_"))])
}

/// A mistake in an action fails the whole request, since the lines after it could not be told apart.
fn parse(body: &[u8], default_index: Option<&str>) -> Result<Vec<Item>, Problem> {
    let (mut lines, mut items) = (body.split(|byte| *byte == b'\n').zip(1..), Vec::new());
    while let Some((line, number)) = lines.find(|(line, _)| !line.trim_ascii().is_empty()) {
        let wrong = |why: &dyn std::fmt::Display| {
            Problem::bad(format!("nothing was taken; the action on line {number}: {why}"))
        };
        let mut actions: BTreeMap<Action, Target> =
            serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line))
                .map_err(|cause| wrong(&cause))?;
        let (action, Target { _index, _id }) =
            actions.pop_first().filter(|_| actions.is_empty()).ok_or_else(|| wrong(&"it is not one"))?;
        let index = _index.or(default_index.map(Into::into)).ok_or_else(|| wrong(&"it has no `_index`"))?;
        let id = _id.map(|id| id.as_str().map_or_else(|| id.to_string(), Into::into));
        if index.len() > MOST_INDEX_BYTES || id.as_ref().is_some_and(|id| id.len() > MOST_ID_BYTES) {
            return Err(wrong(&"its `_index` or `_id` is too long"));
        } else if items.len() == MOST_ITEMS {
            return Err(too_large(&format!("the body has more than {MOST_ITEMS} actions")));
        }
        let document =
            if action == Action::Delete { line } else { lines.next().ok_or_else(|| wrong(&"no document follows"))?.0 };
        let why = match action {
            Action::Update | Action::Delete => Some("only `index` and `create` are taken, since events never change"),
            // The reader would skip a blank line or a comment, and take several objects on one line.
            _ if !document.trim_ascii().starts_with(b"{") => Some("the document is no JSON object"),
            _ if serde_json::Deserializer::from_slice(document)
                .into_iter::<IgnoredAny>()
                .nth(1)
                .is_some_and(|it| it.is_ok()) =>
            {
                Some("the line has several documents")
            }
            _ => None,
        };
        let start = document.as_ptr().addr() - body.as_ptr().addr();
        items.push(Item {
            action,
            index,
            id,
            span: start..start + document.len(),
            failure: why.map(|it| Problem::bad(it).into()),
        });
    }
    if items.is_empty() { Err(Problem::bad("the body has no action")) } else { Ok(items) }
}
