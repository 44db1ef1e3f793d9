//! Pushes a scenario's inputs into a pipeline, straight through or with a save and a restore at every stop.

use std::sync::Arc;

use epzilla_pipeline::{Options, Pipeline, Result, Results};
use epzilla_sql::Program;

use super::timeline::Input;

/// The splits that the restores go through, as numbers of threads.
const SPLITS: [usize; 4] = [2, 3, 1, 5];

/// What each input gives. Before those that `stops` name, in ascending order, the state moves to a new pipeline.
pub fn play(program: &Arc<Program>, inputs: &[Input], stops: &[usize]) -> Result<Vec<Results>> {
    run(program, inputs, stops).map(|(_, results)| results)
}

/// Whether more alerts would come if every stream ended after these inputs.
pub fn holds_back_alerts(program: &Arc<Program>, inputs: &[Input]) -> Result<bool> {
    let mut results = Results::default();
    run(program, inputs, &[])?.0.finish(&mut results)?;
    Ok(!results.alerts.is_empty())
}

fn run(program: &Arc<Program>, inputs: &[Input], stops: &[usize]) -> Result<(Pipeline, Vec<Results>)> {
    let defaults = Options::default();
    let options = |threads| Options { threads, ..defaults.clone() };
    let (mut pipeline, mut all) = (Pipeline::new(program.clone(), &options(1))?, Vec::new());
    for (index, input) in inputs.iter().enumerate() {
        if let Ok(nth) = stops.binary_search(&index) {
            pipeline = Pipeline::restore(program.clone(), &options(SPLITS[nth % SPLITS.len()]), &pipeline.save()?)?;
        }
        let sink = all.push_mut(Results::default());
        match input {
            Input::Row(name, batch) | Input::LateRow(name, batch) => {
                pipeline.push(name.as_str(), (**batch).clone(), sink)?
            }
            Input::Change(table, change) => pipeline.change_table(table.as_str(), change.clone(), sink)?,
            Input::Advance(stream, watermark) => pipeline.advance(stream.as_str(), *watermark, sink)?,
            Input::Malformed(_) | Input::WorkOff => {}
        }
    }
    Ok((pipeline, all))
}
