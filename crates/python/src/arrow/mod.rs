//! Arrow data in both directions, through the PyCapsule interface.

pub mod batch;
pub mod cells;
pub mod export;

use std::ffi::CStr;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::bad_input;

const STREAM: &CStr = c"arrow_array_stream";

/// The batches of an object that has `__arrow_c_stream__`. They share its memory.
#[allow(unsafe_code, reason = "the interface is a pointer to a C struct")]
pub fn import(label: &str, object: &Bound<'_, PyAny>) -> PyResult<RecordBatchStreamReader> {
    let capsule = object.call_method1("__arrow_c_stream__", (object.py().None(),))?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(STREAM))?.cast::<FFI_ArrowArrayStream>();
    // SAFETY: a capsule of this name holds such a struct. It is moved out, and marked as released for the capsule's owner.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) };
    reader.map_err(|cause| bad_input(format_args!("cannot read {label} as a table with named columns: {cause}")))
}

/// One batch, for `pyarrow.table`, `polars.DataFrame` and the like.
#[pyclass(frozen, module = "_epzilla.native")]
pub struct Exported(pub RecordBatch);

#[pymethods]
impl Exported {
    /// Each with the name of its type.
    fn columns(&self) -> Vec<(&str, String)> {
        self.0.schema_ref().fields().iter().map(|it| (it.name().as_str(), it.data_type().to_string())).collect()
    }

    /// The interface lets a producer ignore the schema that is asked for.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        _ = requested_schema;
        let batches = RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), STREAM)
    }
}
