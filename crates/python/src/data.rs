//! What a caller gives for a stream or table: a file, Arrow data or dicts. The last two are taken a part at a time.

use std::fs::File;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use epzilla_model::Schema;
use epzilla_pipeline::{Given, Inputs};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};

use crate::cell::Cell;
use crate::error::{self, bad_input};
use crate::watch::Watch;
use crate::{arrow, lines, object};

/// Few enough that a part stays in the cache on its way through the engine.
pub const PART_ROWS: usize = 4096;

#[derive(Clone)]
pub enum Part {
    Arrow(RecordBatch),
    /// Each is an object.
    Records(Vec<Cell<'static>>),
    /// Objects that all have the same keys in the same order: the rows of a DataFrame that Arrow cannot hold.
    Rows(Vec<Cell<'static>>),
}

impl Part {
    pub fn rows(&self) -> usize {
        match self {
            Self::Arrow(batch) => batch.num_rows(),
            Self::Records(records) | Self::Rows(records) => records.len(),
        }
    }
}

pub type Parts = Box<dyn Iterator<Item = PyResult<Part>> + Send>;

/// As `epzilla._inputs.Input` has it.
#[derive(FromPyObject)]
pub struct Argument<'py> {
    pub name: String,
    path: Option<PathBuf>,
    pub data: Bound<'py, PyAny>,
    pub rows: Option<u64>,
    pattern: Option<Bound<'py, PyAny>>,
}

pub struct Data {
    /// Of the stream or table.
    pub name: String,
    /// What tells its columns and their types, even if it has no rows.
    pub pattern: Option<Part>,
    /// If that is known beforehand.
    pub rows: Option<u64>,
    pub content: Content,
}

pub enum Content {
    File(PathBuf),
    /// It can be read once, and is empty afterwards.
    Passing(Parts),
    Kept(Arc<[Part]>),
}

impl Data {
    /// Dicts are taken `at_once`, and so wait for one another.
    pub fn of(Argument { name, path, data, rows, pattern }: Argument<'_>, at_once: usize) -> PyResult<Self> {
        let (content, pattern) = if let Some(path) = path {
            (Content::File(path), None)
        } else if data.hasattr("__arrow_c_stream__")? {
            let reader = arrow::import(&name, &data)?;
            let pattern = Part::Arrow(RecordBatch::new_empty(reader.schema()));
            (Content::Passing(arrow_parts(reader, name.clone())), Some(pattern))
        } else {
            let part = if pattern.is_some() { Part::Rows } else { Part::Records };
            let parts = record_parts(data.try_iter()?.unbind(), name.clone(), at_once, part);
            let pattern = pattern.map(|row| object::to_cell(&row, 0)).transpose()?;
            (Content::Passing(parts), pattern.map(|row| Part::Rows(vec![row])))
        };
        Ok(Self { name, pattern, rows, content })
    }

    /// Makes it readable any number of times.
    pub fn keep(&mut self, watch: &Watch) -> PyResult<()> {
        if let Content::Passing(parts) = &mut self.content {
            let parts: Arc<[Part]> = parts.map(|part| watch.look().and(part)).collect::<PyResult<_>>()?;
            self.rows = Some(parts.iter().map(|part| part.rows() as u64).sum());
            self.content = Content::Kept(parts);
        }
        Ok(())
    }

    /// A file has none.
    pub fn parts(&mut self) -> Parts {
        match &mut self.content {
            Content::File(_) => Box::new(iter::empty()),
            Content::Passing(parts) => std::mem::replace(parts, Box::new(iter::empty())),
            Content::Kept(parts) => {
                let parts = parts.clone();
                Box::new((0..parts.len()).map(move |nth| Ok(parts[nth].clone())))
            }
        }
    }

    /// Its rows are numbered on from `before`.
    pub fn given(
        &mut self,
        schema: &Arc<Schema>,
        before: u64,
        watch: &Watch,
    ) -> impl Iterator<Item = PyResult<Given>> + use<> {
        let (schema, name, meter, mut line) = (schema.clone(), self.name.clone(), watch.meter(self.rows), before + 1);
        let given = self.parts().map(move |part| {
            let (part, first) = (part?, line);
            line += part.rows() as u64;
            meter.count(part.rows())?;
            lines::given(part, &schema, first).map_err(|cause| bad_input(format_args!("cannot read {name}: {cause}")))
        });
        given.flat_map(|runs| runs.map_or_else(|error| vec![Err(error)], |runs| runs.into_iter().map(Ok).collect()))
    }

    pub fn add_to(&mut self, inputs: &mut Inputs, schema: &Arc<Schema>, watch: &Watch) -> PyResult<()> {
        if let Content::File(path) = &self.content {
            let (file, size) = open(path)?;
            let (label, bytes) = (path.display().to_string(), Box::new(watch.meter(Some(size)).reading(file)));
            return inputs.add_reader(schema, &label, Some(path), bytes, Some(size)).map_err(error::of_pipeline);
        }
        let (parts, watch) = (self.given(schema, 0, watch), watch.clone());
        inputs.add_parts(schema, &self.name, parts.map(move |part| Ok(part.map_err(|error| watch.stop(error))?)));
        Ok(())
    }
}

/// With its size. It fails as Python's `open` does.
pub fn open(path: &Path) -> PyResult<(File, u64)> {
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
    let (metadata, file) = opened.map_err(|cause| {
        let words = cause.to_string().split(" (os error").next().unwrap_or_default().to_owned();
        PyOSError::new_err((cause.raw_os_error(), words, path.as_os_str().to_owned()))
    })?;
    if metadata.is_dir() {
        return Err(bad_input(format_args!("{} is a folder; pass a list of its files", path.display())));
    }
    Ok((file, metadata.len()))
}

fn arrow_parts(reader: impl RecordBatchReader + Send + 'static, name: String) -> Parts {
    Box::new(reader.flat_map(move |batch| -> Parts {
        match batch {
            Ok(batch) => Box::new(
                (0..batch.num_rows())
                    .step_by(PART_ROWS)
                    .map(move |start| Ok(Part::Arrow(batch.slice(start, PART_ROWS.min(batch.num_rows() - start))))),
            ),
            // Only its text is left of an exception that has crossed the interface.
            Err(cause) if cause.to_string().contains("KeyboardInterrupt") => {
                Box::new(iter::once(Err(PyKeyboardInterrupt::new_err(()))))
            }
            Err(cause) => Box::new(iter::once(Err(bad_input(format_args!("cannot read {name}: {cause}"))))),
        }
    }))
}

/// The records before one that fails are given first, so that none of them is lost. A table among them stands for its rows.
fn record_parts(records: Py<PyIterator>, name: String, at_once: usize, part: fn(Vec<Cell<'static>>) -> Part) -> Parts {
    let (mut count, mut has_ended) = (0_u64, false);
    // Stops early at a table, and gives its parts.
    let mut next = move |py: Python<'_>, cells: &mut Vec<Cell<'static>>| {
        let mut record_class = py.get_type::<PyDict>();
        for record in records.bind(py).clone().take(at_once) {
            let record = record?;
            count += 1;
            if !record.is_exact_instance(record_class.as_any()) {
                let table = py.import("epzilla._inputs")?.call_method1("table_among_records", (&name, &record))?;
                if !table.is_none() {
                    return Ok(Some(Data::of(table.extract()?, PART_ROWS)?.parts()));
                }
                record_class = record.get_type();
            }
            match object::to_cell(&record, 0) {
                Ok(cell @ Cell::Object(_)) => cells.push(cell),
                Ok(_) => {
                    let class = record.get_type().name()?;
                    return Err(PyTypeError::new_err(format!("{name}, record {count}: expected a dict, not {class}")));
                }
                Err(cause) => return Err(error::with_note(cause, format!("in {name}, record {count}"))),
            }
        }
        Ok(None)
    };
    let steps = iter::from_fn(move || {
        if has_ended {
            return None;
        }
        let mut cells = Vec::new();
        let outcome = Python::attach(|py| next(py, &mut cells));
        has_ended = cells.len() < at_once && !matches!(outcome, Ok(Some(_)));
        let rest: Option<Parts> = outcome.unwrap_or_else(|error| Some(Box::new(iter::once(Err(error)))));
        let records = if cells.is_empty() { None } else { Some(Ok(part(cells))) };
        Some(records.into_iter().chain(rest.into_iter().flatten()))
    });
    Box::new(steps.flatten())
}
