//! Plans, schemas and conditions as a running system stores them, so that it never needs their SQL again.

use std::sync::Arc;

use epzilla_expr::Expr;
use epzilla_model::codec::{Envelope, Error, tagged};
use epzilla_model::{ColumnDef, ColumnSource, Formula, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::plan::Plan;
use crate::planner::{Export, Planned};
use crate::record;

const PLAN: Envelope = Envelope { what: "a plan", magic: *b"EPZD", version: 1 };
const SCHEMA: Envelope = Envelope { what: "a schema", magic: *b"EPZT", version: 1 };

/// Each step of a plan, and each level of an expression in it, nests up to three levels in the encoding.
const MAX_DEPTH: usize = 8_192;

/// `Planned`, borrowed.
#[derive(Serialize)]
struct Parts<'a> {
    export: &'a Export,
    plan: &'a Plan,
}

pub fn encode_plan(export: &Export, plan: &Plan) -> Vec<u8> {
    seal(&PLAN, &Parts { export, plan })
}

pub fn decode_plan(bytes: &[u8]) -> Result<Planned, Error> {
    open(&PLAN, bytes)
}

pub fn encode_schema(schema: &Schema) -> Vec<u8> {
    seal(&SCHEMA, schema)
}

pub fn decode_schema(bytes: &[u8]) -> Result<Arc<Schema>, Error> {
    let Schema { name, kind, columns, read } = open::<Schema<bytes::Bytes>>(&SCHEMA, bytes)?;
    let column = |ColumnDef { name, ty, not_null, from, format, source }: ColumnDef<bytes::Bytes>| {
        let source = match source {
            ColumnSource::Field => ColumnSource::Field,
            ColumnSource::FileName => ColumnSource::FileName,
            ColumnSource::Record => ColumnSource::Record,
            ColumnSource::Message(part) => ColumnSource::Message(part),
            // Only a running system stores schemas.
            ColumnSource::ArrivalTime { .. } => ColumnSource::ArrivalTime { is_stamped: true },
            ColumnSource::Computed { formula, step } => {
                ColumnSource::Computed { formula: decode_formula(&formula)?, step }
            }
        };
        Ok(ColumnDef { name, ty, not_null, from, format, source })
    };
    Ok(Arc::new(Schema { name, kind, columns: columns.into_iter().map(column).collect::<Result<_, _>>()?, read }))
}

/// From its `code`.
pub fn decode_formula(code: &[u8]) -> Result<Formula, Error> {
    tagged::decode_deep::<Expr>(code, MAX_DEPTH).map(record::formula)
}

/// The same, for rows in which each of its columns has another place. `None` if one that it reads has none.
pub fn decode_formula_over(code: &[u8], places: &[Option<usize>]) -> Result<Option<Formula>, Error> {
    let (expr, mut is_placed) = (tagged::decode_deep::<Expr>(code, MAX_DEPTH)?, true);
    expr.visit_columns(&mut |column| is_placed &= places[column].is_some());
    Ok(is_placed.then(|| record::formula(expr.substitute(&|column| Expr::Column(places[column].unwrap_or(column))))))
}

fn seal(envelope: &Envelope, value: &impl Serialize) -> Vec<u8> {
    let mut bytes = envelope.seal_with(|bytes| tagged::encode_into(bytes, value));
    bytes.shrink_to_fit();
    bytes
}

fn open<T: DeserializeOwned>(envelope: &Envelope, bytes: &[u8]) -> Result<T, Error> {
    tagged::decode_deep(envelope.unseal(bytes)?.1, MAX_DEPTH)
}
