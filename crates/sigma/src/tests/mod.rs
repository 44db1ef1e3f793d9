//! Converts rules, runs the result on events, and compares the alerts.

mod correlations;
mod detections;
mod mappings;
mod mistakes;

use std::io::Cursor;

use epzilla_model::Alert;
use epzilla_pipeline::{Inputs, Pipeline, Results};
use epzilla_sql::Source;

use crate::{Conversion, Options, convert};

fn source(name: &str, text: &str) -> Source {
    Source { name: name.into(), text: text.into() }
}

/// Each mapping is a built-in one's name, or a file's text.
fn options(mappings: &[&str]) -> Options {
    let mut options = Options::new("events");
    for mapping in mappings {
        if !options.mapping.add_built_in(mapping) {
            options.mapping.add(&source("mapping.yml", mapping)).unwrap();
        }
    }
    options
}

fn converted(rules: &str, options: &Options) -> Conversion {
    convert(&[source("rules.yml", rules)], options).unwrap()
}

/// The inputs are streams' names and their events.
#[track_caller]
fn alerts(rules: &str, options: &Options, inputs: &[(&str, &str)]) -> Vec<Alert> {
    let conversion = converted(rules, options);
    assert!(conversion.failures.is_empty(), "{:?}", conversion.failures);
    let program = epzilla_sql::compile(&[source("rules.sql", &conversion.sql)]).unwrap();
    assert_eq!(program.warnings, [], "{}", conversion.sql);
    let mut pipeline = Pipeline::new(program, &epzilla_pipeline::Options::default()).unwrap();
    let (mut files, mut results) = (Inputs::default(), Results::default());
    for (stream, events) in inputs {
        let (bytes, size) = (Box::new(Cursor::new(events.to_string())), Some(events.len() as u64));
        files.add_reader(pipeline.schema(stream).unwrap(), stream, None, bytes, size).unwrap();
    }
    pipeline.read(files, &mut results).unwrap();
    pipeline.finish(&mut results).unwrap();
    assert_eq!(results.rejects, []);
    results.alerts
}

/// For each event, the names of the triggers that fire on it, with spaces between.
#[track_caller]
fn assert_fires(rules: &str, options: &Options, expected: &[(&str, &str)]) {
    let events = Vec::from_iter(expected.iter().map(|(event, _)| *event)).join("\n");
    let alerts = alerts(rules, options, &[("events", &events)]);
    for (event, triggers) in expected {
        let own = alerts.iter().filter(|alert| alert.row[0].as_str() == Some(event));
        let fired = Vec::from_iter(own.map(|alert| alert.trigger.name.to_string())).join(" ");
        assert_eq!(fired, *triggers, "{event}\n{}", converted(rules, options).sql);
    }
}

fn rule(name: &str, source: &str, selection: &str) -> String {
    format!("---\ntitle: {name}\nname: {name}\nlogsource: {{{source}}}\ndetection:\n  s: {selection}\n  condition: s\n")
}
