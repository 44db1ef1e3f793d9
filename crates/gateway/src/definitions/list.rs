//! Lists the definitions: all of them, or the few that a page needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use axum::{Extension, Json};
use epzilla_catalog::{Catalog, Filled, Input, Table};
use epzilla_common::security::Grant;
use epzilla_definitions::Outlined;
use epzilla_model::{Name, Type};
use epzilla_protocol::catalog::Latest;
use epzilla_sql::live::Kind;
use serde::Serialize;
use utoipa::ToSchema;

use crate::Shared;
use crate::problem::Problem;
use crate::query::Query;
use crate::view::Column;

#[derive(Serialize, ToSchema)]
pub struct Definitions {
    definitions: Vec<Definition>,
    /// Whether there are more than `limit`.
    more: bool,
}

#[derive(Serialize, ToSchema)]
struct Definition {
    name: String,
    /// `stream`, `table`, `view`, `trigger`, `function` or `sink`.
    kind: String,
    owner: String,
    sql: String,
    reads: Vec<String>,
    /// Those that a trigger names, with commas between.
    sink: Option<String>,
    /// Of a view or trigger: the first name in its set.
    set: Option<String>,
    stratum: Option<usize>,
    /// Only if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    columns: Option<Vec<Column>>,
    /// Of a stream: the column that has the `WATERMARK`.
    time_column: Option<String>,
    /// Of a table that was asked for by name, for its owner: the statements that fill it along with its declaration.
    #[serde(skip_serializing_if = "Option::is_none")]
    rows_sql: Option<String>,
}

/// Lists the streams, tables, views, triggers and sinks, but for other owners' triggers and sinks if the token has an owner.
#[utoipa::path(
    get,
    path = "/v1/definitions",
    params(
        ("name" = Option<Vec<String>>, Query, description = "Only these"),
        ("kind" = Option<Vec<String>>, Query, description = "Only these kinds"),
        ("set" = Option<String>, Query, description = "Only the set of this view or trigger, and all that it reads"),
        ("columns" = Option<bool>, Query, description = "Adds the `columns` of each"),
        ("limit" = Option<u64>, Query, description = "The most; all by default"),
    ),
    responses((status = 200, body = Definitions), (status = "default", body = Problem)),
)]
pub async fn list(
    State(gateway): State<Shared>,
    Extension(grant): Extension<Arc<Grant>>,
    uri: Uri,
) -> Result<Json<Definitions>, Problem> {
    let query = Query::of(&uri, &["name", "kind", "set", "columns", "limit"])?;
    let (names, kinds) = (BTreeSet::from_iter(query.all("name").map(Name::new)), query.each("kind", kind)?);
    let (member, has_columns) = (query.all("set").last().map(Name::new), query.flag("columns")?);
    let limit = query.get("limit")?.unwrap_or(usize::MAX);
    let catalog = gateway.ask_as_member(&Latest { tables: Table::DEFINITIONS.into() }).await?;
    let work = move || {
        let mut all = epzilla_definitions::outline(&catalog);
        all.retain(|it| !matches!(it.kind, Kind::Trigger | Kind::Sink) || grant.check_owner(it.owner).is_ok());
        let set = member.map(|member| set_of(&member, &all));
        all.retain(|it| {
            (names.is_empty() || names.contains(it.name))
                && (kinds.is_empty() || kinds.contains(&it.kind))
                && set.as_ref().is_none_or(|set| it.kind != Kind::Sink && set.contains(it.name))
        });
        let more = all.len() > limit;
        all.truncate(limit);
        let mut columns = if has_columns { columns(&catalog, &all) } else { BTreeMap::new() };
        let filling = |it: &Outlined| {
            let is_asked = it.kind == Kind::Table && !names.is_empty() && grant.check_owner(it.owner).is_ok();
            catalog.get::<Filled>(it.name).filter(|_| is_asked)
        };
        let describe = |it: &Outlined| Definition {
            columns: Some(it).filter(|it| it.kind != Kind::Sink).and_then(|it| columns.remove(it.name)),
            rows_sql: filling(it).map(|row| row.text.clone()),
            ..Definition::of(&catalog, it)
        };
        Definitions { definitions: all.iter().map(describe).collect(), more }
    };
    Ok(Json(gateway.member.host().work(work).await))
}

fn kind(word: &str) -> Result<Kind, &'static str> {
    let all = [Kind::Stream, Kind::Table, Kind::View, Kind::Trigger, Kind::Function, Kind::Sink];
    all.into_iter().find(|kind| kind.to_string() == word).ok_or("give stream, table, view, trigger, function or sink")
}

/// With all that its members read, also through others.
fn set_of<'a>(member: &Name, all: &[Outlined<'a>]) -> BTreeSet<&'a Name> {
    let derived = BTreeMap::from_iter(all.iter().filter_map(|it| Some((it.name, it.derived?))));
    let wanted = derived.get(member).map(|(_, set, _)| *set);
    let mut open =
        Vec::from_iter(derived.iter().filter(|(_, (_, set, _))| Some(*set) == wanted).map(|(name, _)| *name));
    let mut found = BTreeSet::new();
    while let Some(name) = open.pop() {
        if found.insert(name) {
            open.extend(derived.get(name).into_iter().flat_map(|(row, ..)| &row.reads));
        }
    }
    found
}

fn columns(catalog: &Catalog, all: &[Outlined]) -> BTreeMap<Name, Vec<Column>> {
    let column = |(name, ty): (&Name, &Type)| Column { name: name.to_string(), r#type: ty.to_string() };
    let inputs = all.iter().filter_map(|it| catalog.get::<Input>(it.name));
    let of_inputs =
        inputs.map(|it| (it.name.clone(), it.columns.iter().map(|(name, ty)| column((name, ty))).collect()));
    let queries = all.iter().filter(|it| matches!(it.kind, Kind::View | Kind::Trigger)).map(|it| it.name.clone());
    let loaded = epzilla_definitions::load(catalog, &Vec::from_iter(queries)).program.definitions;
    let of_queries = loaded
        .iter()
        .map(|it| (it.signature.name.clone(), it.signature.columns.iter().zip(it.types.iter()).map(column).collect()));
    of_inputs.chain(of_queries).collect()
}

impl Definition {
    fn of(catalog: &Catalog, &Outlined { name, kind, owner, text, derived }: &Outlined) -> Self {
        let stream = catalog.get::<Input>(name).filter(|_| kind == Kind::Stream);
        let sinks = Vec::from_iter(derived.iter().flat_map(|(row, ..)| &row.sinks).map(Name::as_str));
        Self {
            name: name.to_string(),
            kind: kind.to_string(),
            owner: owner.into(),
            sql: text.into(),
            reads: derived.iter().flat_map(|(row, ..)| &row.reads).map(ToString::to_string).collect(),
            sink: Some(sinks.join(", ")).filter(|sinks| !sinks.is_empty()),
            set: derived.map(|(_, set, _)| set.to_string()),
            stratum: derived.map(|(.., stratum)| stratum),
            columns: None,
            rows_sql: None,
            time_column: stream.and_then(|it| Some(it.columns[it.kind.watermark()?.column].0.to_string())),
        }
    }
}
