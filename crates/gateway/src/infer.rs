//! Works out the declaration of a stream from some of its events.

use std::io::Cursor;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use epzilla_catalog::{Derived, Input, Table};
use epzilla_formats::infer::{Guess, from_first_blocks, names, statement};
use epzilla_model::{Interval, MINUTE, Name};
use epzilla_protocol::catalog::Latest;
use serde::Serialize;
use utoipa::ToSchema;

use crate::Shared;
use crate::problem::Problem;
use crate::query::Query;
use crate::view::Column;

/// More than any body has, unless it is compressed with zstd or is Parquet.
const MOST_BLOCKS: usize = 128;

#[derive(Serialize, ToSchema)]
pub struct Inferred {
    /// One that is taken gets a number, so that applying the SQL replaces nothing.
    name: String,
    /// A `CREATE STREAM`.
    sql: String,
    columns: Vec<Column>,
    /// The column that has the `WATERMARK`.
    time_column: Option<String>,
    /// The first column that measures something, and a value that it reaches in some record.
    measure: Option<String>,
    threshold: Option<f64>,
    records: u64,
    /// What had to be guessed, was left out, or will be rejected.
    doubts: Vec<String>,
}

/// Gives a `CREATE STREAM` that reads the body, as `epzilla infer` does. It stores nothing.
#[utoipa::path(
    post,
    path = "/v1/infer",
    params(("name" = Option<String>, Query, description = "The stream's name, or a file's from which that is made")),
    request_body(content((String = "application/octet-stream"))),
    responses((status = 200, body = Inferred), (status = "default", body = Problem)),
)]
pub async fn infer(
    State(gateway): State<Shared>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Inferred>, Problem> {
    let (body, _room) = gateway.read(&headers, body).await?;
    let wanted = names::stream(Query::of(&uri, &["name"])?.all("name").last().unwrap_or_default());
    let catalog = gateway.ask_as_member(&Latest { tables: vec![Table::Input, Table::Derived] }).await?;
    let is_free = |name: &Name| catalog.get::<Input>(name).is_none() && catalog.get::<Derived>(name).is_none();
    let mut choices = [wanted.clone()].into_iter().chain((2..).map(|nth| format!("{wanted}_{nth}")));
    let name = choices.find(|name| is_free(&Name::new(name))).unwrap_or_default();
    let sketch = gateway.member.host().work(|| from_first_blocks(Box::new(Cursor::new(body)), MOST_BLOCKS)).await;
    let sketch = sketch.map_err(Problem::bad)?;
    let names = names::columns(&sketch.columns);
    let (measure, threshold) = statement::measure(&sketch, &names).unzip();
    let disorder = sketch.clock.as_ref().map(|clock| clock.disorder).filter(|disorder| *disorder > MINUTE);
    let wait = disorder.map(|disorder| {
        let advice = "shorten the INTERVAL if live events come in better order";
        format!(
            "a record is {} behind an earlier one, and so windows wait that long; {advice}",
            Interval::in_words(disorder)
        )
    });
    let column = |(name, guess): (&String, &Guess)| Column { name: name.clone(), r#type: guess.ty.to_string() };
    Ok(Json(Inferred {
        sql: statement::declaration("STREAM", &name, &sketch, &names),
        name,
        columns: names.iter().zip(&sketch.columns).map(column).collect(),
        time_column: sketch.clock.as_ref().map(|clock| names[clock.column].clone()),
        measure: measure.map(Into::into),
        threshold,
        records: sketch.records,
        doubts: sketch.doubts.into_iter().chain(wait).collect(),
    }))
}
