//! The native half of the Python package, `_epzilla.native`. The public half is in `epzilla/`, beside `src/`.
//!
//! ```text
//! Arrow batches --+-- arrow::batch --------------> typed columns --+
//!                 |                                                +--> Pipeline --> Found --> objects or Arrow
//! dicts ----------+-- Cell --> lines --> JSON lines ---------------+
//!                                            +--> live::Producer
//! ```
//!
//! Arrow data becomes the engine's columns directly. Whatever is in doubt there, and every dict, goes through the reader
//! of JSON files, so that a bad value gets the same verdict and message wherever it comes from.
//!
//! All long work runs without the interpreter's lock, on the calling thread, and looks for signals through a `Watch`.

mod arrow;
mod cell;
mod data;
mod engine;
mod error;
mod found;
mod infer;
mod lines;
mod live;
mod object;
mod rules;
mod run;
mod union;
mod watch;

#[global_allocator]
static ALLOCATOR: epzilla::Allocator = epzilla::Allocator;

#[pyo3::pymodule]
mod native {
    use std::ffi::OsString;
    use std::io::Write;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        engine::Engine,
        found::Found,
        found::pickled::{pickle_alerts, unpickle_alerts},
        live::{Call, Client, Pages, Producer, connect},
        run::{declare, explain, run, why},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Becomes the program that the first argument names, and never returns.
    #[pyfunction]
    fn become_program(py: Python<'_>, arguments: Vec<OsString>) {
        py.detach(|| {
            let status = epzilla::embedding::run_script(arguments);
            _ = std::io::stdout().flush();
            std::process::exit(status.into())
        })
    }
}
