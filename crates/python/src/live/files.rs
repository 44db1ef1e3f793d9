//! Files for a producer. They are read as `epzilla send` reads them, and their values then travel as those of dicts do.
//!
//! That way has no place for a record that could not be read. So the files are read twice, first only to check them.

use std::iter;
use std::path::PathBuf;
use std::sync::Arc;

use epzilla_model::read::Step;
use epzilla_model::{Batch, ColumnDef, ColumnSource, Schema};
use epzilla_pipeline::{Feed, Inputs, Next};
use pyo3::prelude::*;

use crate::cell::Cell;
use crate::data::{self, Part, Parts};
use crate::error::{self, bad_input};

const HELP: &str = "help: the command `epzilla send` takes such files";

/// While it checks, it gives parts without rows, so that its caller can be interrupted.
pub fn parts(paths: Vec<PathBuf>, schema: Arc<Schema>) -> PyResult<Parts> {
    check_columns(&schema)?;
    let checking = blocks(&paths, &schema)?.map(|batch| batch.map(|_| Part::Records(Vec::new())));
    let sending = blocks(&paths, &schema)?.map(move |batch| batch.map(|batch| records(&batch, &schema)));
    Ok(Box::new(checking.chain(sending)))
}

fn check_columns(schema: &Schema) -> PyResult<()> {
    for column in &schema.columns {
        let is_rival = |other: &&ColumnDef| {
            other.is_read()
                && other.field() == column.field()
                && (&other.ty, &other.format) != (&column.ty, &column.format)
        };
        let cause = match schema.columns.iter().find(is_rival) {
            _ if matches!(column.source, ColumnSource::FileName | ColumnSource::Record) => {
                "is a file's metadata".into()
            }
            _ if column.from.as_ref().is_some_and(|path| path.steps().contains(&Step::Each)) => {
                "has [*] in its path".into()
            }
            Some(other) if column.is_read() => format!("reads the field of {} in another way", other.name),
            _ => continue,
        };
        let (target, column) = (&schema.name, &column.name);
        return Err(bad_input(format_args!("cannot send a file to {target}, since {column} {cause}\n  {HELP}")));
    }
    Ok(())
}

/// The files' events, merged by time.
fn blocks(paths: &[PathBuf], schema: &Arc<Schema>) -> PyResult<impl Iterator<Item = PyResult<Arc<Batch>>> + use<>> {
    let mut inputs = Inputs::default();
    for path in paths {
        if path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            return Err(bad_input(format_args!(
                "cannot send {}, since it can be read only once\n  {HELP}",
                path.display()
            )));
        }
        let ((file, size), label) = (data::open(path)?, path.display().to_string());
        inputs.add_reader(schema, &label, Some(path), Box::new(file), Some(size)).map_err(error::of_pipeline)?;
    }
    let mut feed = Feed::open(schema, inputs).map_err(error::of_pipeline)?;
    let blocks = iter::from_fn(move || match feed.next_block() {
        Ok(Next::End(_)) => None,
        Ok(Next::Block(events, malformed)) => Some(malformed.first().map_or(Ok(events.batch), |bad| {
            let place = feed.inputs[bad.origin.input as usize].place(bad.origin.line);
            Err(bad_input(format_args!("cannot send {place}: {}\n  {HELP}, and reports their rejects", bad.message)))
        })),
        Err(cause) => Some(Err(error::of_pipeline(cause))),
    });
    Ok(blocks.fuse())
}

fn records(batch: &Batch, schema: &Schema) -> Part {
    let mut read = Vec::from_iter(schema.columns.iter().zip(&batch.columns).filter(|(def, _)| def.is_read()));
    let mut fields = std::collections::HashSet::new();
    read.retain(|(def, _)| fields.insert(def.field()));
    let record = |row| {
        Cell::Object(
            read.iter().map(|(def, column)| (def.field().to_owned().into(), Cell::Value(column.get(row)))).collect(),
        )
    };
    Part::Records((0..batch.len()).map(record).collect())
}
