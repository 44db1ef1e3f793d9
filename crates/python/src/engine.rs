//! A pipeline that a caller feeds step by step.

use std::mem;
use std::sync::Arc;

use epzilla::embedding;
use epzilla_model::{Micros, Schema, Time};
use epzilla_pipeline::{Inputs, Pipeline, Results};
use epzilla_sql::{Program, Source};
use parking_lot::ReentrantMutex;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::cell::clocks;
use crate::data::{Argument, Content, Data, PART_ROWS};
use crate::error::{self, of_pipeline, raised};
use crate::found::{self, Found, Trigger};
use crate::rules::{self, Rules};
use crate::run::{Settings, Watched};
use crate::watch::Watch;

#[pyclass(frozen, module = "_epzilla.native")]
pub struct Engine {
    program: Arc<Program>,
    triggers: Arc<[Trigger]>,
    /// Other threads wait their turn. A generator that is being pushed and calls the engine gets an error.
    state: ReentrantMutex<std::cell::RefCell<State>>,
}

struct State {
    pipeline: Pipeline,
    /// Those that have not been taken.
    results: Results,
    /// How many of those rejects the caller has been told of.
    told: usize,
}

impl State {
    /// What is to be said of the rejects that are new.
    fn tell(&mut self) -> String {
        let told = mem::replace(&mut self.told, self.results.rejects.len());
        found::summary(&self.results.rejects[told..], self.pipeline.inputs(), "events in the order of time")
    }
}

impl Engine {
    fn with_state<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut State, &Watch) -> PyResult<T> + Send,
    ) -> PyResult<T> {
        let watch = Watch::new(None);
        watch.outcome(py, || {
            let turn = self.state.lock();
            let busy = |_| raised("Error", "the engine was called by the data that it is reading");
            work(&mut *turn.try_borrow_mut().map_err(busy)?, &watch)
        })
    }

    /// Gives what is to be said of the rejects that are new.
    fn step(&self, py: Python<'_>, work: impl FnOnce(&mut State, &Watch) -> PyResult<()> + Send) -> PyResult<String> {
        self.with_state(py, |state, watch| {
            work(state, watch)?;
            Ok(state.tell())
        })
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, rules: Rules, settings: Settings, saved: Option<&[u8]>) -> PyResult<Self> {
        let watch = Watch::new(None);
        watch.outcome(py, || {
            let program = Arc::new(rules.compile(&mut [], &watch)?.program);
            let pipeline = match saved {
                Some(saved) => Pipeline::restore(program.clone(), &settings.options(), saved),
                None => Pipeline::new(program.clone(), &settings.options()),
            };
            let state = State { pipeline: pipeline.map_err(of_pipeline)?, results: Results::default(), told: 0 };
            Ok(Self { triggers: Trigger::all(&program), program, state: ReentrantMutex::new(state.into()) })
        })
    }

    /// An exception between two parts of Arrow data or dicts leaves the engine fit to go on.
    fn push(&self, py: Python<'_>, input: Argument<'_>) -> PyResult<String> {
        let (schema, mut data) = (rules::schema(&self.program, &input.name)?, Data::of(input, PART_ROWS)?);
        self.step(py, |State { pipeline, results, .. }, watch| {
            if let Content::File(_) = data.content {
                let (mut inputs, first) = (Inputs::default(), pipeline.inputs().len());
                data.add_to(&mut inputs, schema, watch)?;
                let reports = pipeline.read(inputs, &mut Watched(results, watch)).map_err(of_pipeline)?;
                return error::warn(embedding::input_warnings(&pipeline.inputs()[first..], &reports));
            }
            let mut parts = data.given(schema, pipeline.rows_pushed(&data.name), watch);
            parts.try_for_each(|given| pipeline.push(&data.name, given?, results).map_err(of_pipeline))
        })
    }

    /// A time that `is_local` is in each stream's own zone, as its events would be.
    fn advance(&self, py: Python<'_>, stream: Option<&str>, time: Micros, is_local: bool) -> PyResult<String> {
        let schemas = match stream {
            Some(stream) => vec![rules::schema(&self.program, stream)?],
            None => self.program.schemas.iter().filter(|schema| schema.watermark().is_some()).collect(),
        };
        self.step(py, |State { pipeline, results, .. }, _| {
            let in_zone = |schema: &Schema| clocks(schema).ok().filter(|_| is_local)?.of_clock(Time(time));
            let advance =
                |it: &&Arc<Schema>| pipeline.advance(it.name.as_str(), in_zone(it).unwrap_or(Time(time)), results);
            schemas.iter().try_for_each(advance).map_err(of_pipeline)
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<String> {
        self.advance(py, None, Time::END.0, false)
    }

    fn execute(&self, py: Python<'_>, text: String) -> PyResult<String> {
        let sources = [Source { name: "<statements>".into(), text }];
        self.step(py, |State { pipeline, results, .. }, _| {
            let changes = epzilla_sql::compile_changes(&self.program, &sources[0]);
            for (table, change) in changes.map_err(|diagnostics| rules::mistakes(&diagnostics, &sources, ""))? {
                pipeline.change_table(table.as_str(), change, results).map_err(of_pipeline)?;
            }
            Ok(())
        })
    }

    /// Also gives what is still to be said of rejects, since a step has failed after them.
    fn take(&self, py: Python<'_>) -> PyResult<(Found, String)> {
        self.with_state(py, |state, _| {
            let untold = state.tell();
            state.told = 0;
            Ok((Found::new(self.triggers.clone(), mem::take(&mut state.results), Vec::new()), untold))
        })
    }

    fn save<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.with_state(py, |state, _| state.pipeline.save().map_err(of_pipeline))?))
    }
}
