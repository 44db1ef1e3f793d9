//! What is done once over whole inputs: running rules, and asking about them.

use std::cell::RefCell;

use epzilla::embedding::{self, Question};
use epzilla_model::{Alert, Micros, Time};
use epzilla_pipeline::{AtEnd, Cause, Inputs, Options, Pipeline, Reject, Results, Sink};
use epzilla_sql::Program;
use pyo3::prelude::*;

use crate::data::{Argument, Content, Data, PART_ROWS};
use crate::error;
use crate::found::{self, Found, Trigger};
use crate::infer::{self, Mentions};
use crate::rules::{self, Compiled, Rules};
use crate::watch::Watch;

/// As `epzilla._run.Settings` has them.
#[derive(FromPyObject)]
pub struct Settings {
    sort: bool,
    closes: bool,
    threads: Option<usize>,
    max_state_rows: Option<usize>,
}

impl Settings {
    pub fn options(&self) -> Options {
        let Options { threads, max_state_rows } = Options::default();
        Options {
            threads: self.threads.unwrap_or(threads),
            max_state_rows: self.max_state_rows.unwrap_or(max_state_rows),
        }
    }

    fn open(&self, program: &Program, all: &mut [Data], watch: &Watch) -> PyResult<Inputs> {
        let mut inputs = Inputs::default();
        (inputs.sort, inputs.at_end) = (self.sort, if self.closes { AtEnd::Close } else { AtEnd::Hold });
        // Once the inputs are sorted, nothing reads them any more, and `why` takes no results meanwhile either.
        let watching = watch.clone();
        inputs.monitor().cancel_if(move || watching.look().map_err(|error| watching.stop(error)).is_err());
        for data in all {
            data.add_to(&mut inputs, rules::schema(program, &data.name)?, watch)?;
        }
        Ok(inputs)
    }
}

fn taken(inputs: Vec<Argument<'_>>) -> PyResult<Vec<Data>> {
    let is_query = |input: &Argument| input.rows.is_none() && input.data.hasattr("__arrow_c_stream__").unwrap_or(false);
    let last_query = inputs.iter().rposition(is_query);
    let take = |(nth, input): (usize, Argument)| {
        // A database may give only one result at a time.
        let (py, must_end) = (input.data.py(), is_query(&input) && Some(nth) < last_query);
        let mut data = Data::of(input, PART_ROWS)?;
        if must_end {
            py.detach(|| data.keep(&Watch::new(None)))?;
        }
        Ok(data)
    };
    inputs.into_iter().enumerate().map(take).collect()
}

/// Also gives what is to be said of the rejects, and the statements that were inferred.
#[pyfunction]
pub fn run(
    py: Python<'_>,
    rules: Rules,
    inputs: Vec<Argument<'_>>,
    settings: Settings,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Found, String, String)> {
    let (mut all, watch) = (taken(inputs)?, Watch::new(progress));
    watch.outcome(py, || {
        let Compiled { program, declarations } = rules.compile(&mut all, &watch)?;
        let (inputs, triggers) = (settings.open(&program, &mut all, &watch)?, Trigger::all(&program));
        error::warn(rules::gaps(&program, &all))?;
        let mut pipeline = Pipeline::new(program, &settings.options()).map_err(error::of_pipeline)?;
        let mut results = Results::default();
        let mut reports = pipeline.read(inputs, &mut Watched(&mut results, &watch)).map_err(error::of_pipeline)?;
        for ((report, input), data) in reports.iter_mut().zip(pipeline.inputs()).zip(&all) {
            // A table's columns have been found by their names, and an inferred one cannot be misspelled.
            if data.pattern.is_some() || matches!(data.content, Content::Kept(_)) {
                report.empty_columns.retain(|&column, _| input.schema.columns[column].from.is_some());
            }
        }
        error::warn(embedding::input_warnings(pipeline.inputs(), &reports))?;
        let summary = found::summary(&results.rejects, pipeline.inputs(), "sort=True");
        Ok((Found::new(triggers, results, Vec::new()), summary, declarations))
    })
}

/// The names of the triggers, and if it `is_wanted` the explanation.
#[pyfunction]
pub fn explain(
    py: Python<'_>,
    rules: Rules,
    inputs: Vec<Argument<'_>>,
    is_wanted: bool,
) -> PyResult<(Vec<String>, String)> {
    let (mut all, watch) = (taken(inputs)?, Watch::new(None));
    watch.outcome(py, || {
        let program = rules.compile(&mut all, &watch)?.program;
        let explanation = if is_wanted { epzilla_engine::explain(&program).to_string() } else { String::new() };
        Ok((program.triggers().map(|trigger| trigger.name.to_string()).collect(), explanation))
    })
}

#[pyfunction]
pub fn declare(py: Python<'_>, inputs: Vec<Argument<'_>>, as_table: bool) -> PyResult<String> {
    let (mut all, watch) = (taken(inputs)?, Watch::new(None));
    let inferred = watch.outcome(py, || infer::declare(&mut Vec::from_iter(&mut all), &Mentions::default(), &watch))?;
    Ok(if as_table { inferred.table } else { inferred.stream })
}

/// As `epzilla._inputs.Question` has it.
#[derive(FromPyObject)]
pub struct Why {
    pub trigger: String,
    pub id: Option<String>,
    pub keys: Vec<String>,
    pub at: Option<Micros>,
    pub within: Option<Micros>,
}

#[pyfunction]
pub fn why(
    py: Python<'_>,
    rules: Rules,
    inputs: Vec<Argument<'_>>,
    settings: Settings,
    why: Why,
) -> PyResult<Vec<String>> {
    let (mut all, watch) = (taken(inputs)?, Watch::new(None));
    watch.outcome(py, || {
        all.iter_mut().try_for_each(|data| data.keep(&watch))?;
        let (program, all) = (rules.compile(&mut all, &watch)?.program, RefCell::new(&mut all));
        let id = why.id.as_deref().map(epzilla_model::words::id_prefix).transpose().map_err(error::bad_input)?;
        let question = Question {
            trigger: &why.trigger,
            id: id.as_deref(),
            keys: &why.keys,
            at: why.at.map(Time),
            within: why.within,
        };
        let open = || {
            let opened = settings.open(&program, &mut all.borrow_mut(), &watch);
            opened.map_err(|cause| embedding::Error::new(watch.stop(cause).to_string()))
        };
        let subject = embedding::subject(&program, &why.trigger).map_err(error::of_command)?;
        embedding::answer(&subject, &question, &open, &settings.options()).map_err(error::of_command)
    })
}

/// Keeps results, and looks for signals between them.
pub struct Watched<'a>(pub &'a mut Results, pub &'a Watch);

impl Sink for Watched<'_> {
    fn alerts(&mut self, alerts: &[Alert]) -> Result<(), Cause> {
        self.1.count_alerts(alerts.len());
        self.0.alerts(alerts)?;
        self.flush()
    }

    fn reject(&mut self, reject: Reject) -> Result<(), Cause> {
        self.0.reject(reject)
    }

    fn flush(&mut self) -> Result<(), Cause> {
        Ok(self.1.look().map_err(|error| self.1.stop(error))?)
    }
}
