//! What a run says at its end: the counts, the first rejects of each reason, and what would have avoided them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use epzilla_model::{Interval, Late, Micros, Name, Reason, SECOND, Schema};
use epzilla_pipeline::{InputInfo, InputReport, Record, Reject};
use indicatif::HumanCount;

use super::rejects::write_json;
use crate::console::{self, counted, note};

const EXAMPLES_PER_REASON: usize = 5;
/// More than this share one warning. A stream that holds many kinds of events may lack hundreds in one file.
const MOST_EMPTY_COLUMNS: usize = 5;
const SHOWN_CHARACTERS: usize = 300;
/// Marks the rejects of a pattern's own limit. They carry their advice, and no option raises that limit.
const THREAD_LIMIT: &str = " threads";

pub struct Summary {
    inputs: Vec<Arc<InputInfo>>,
    alerts: u64,
    reasons: BTreeMap<Reason, Tally>,
    /// For each stream, the late event that was furthest behind the clock.
    latest: BTreeMap<Name, Late>,
    ran_out_of_state: bool,
}

/// How the reader of a summary spells the options that would have helped.
pub struct Remedies<'a> {
    pub sort: &'a str,
    pub max_state_rows: &'a str,
    /// Follows "and 7 more".
    pub rest: &'a str,
}

#[derive(Default)]
struct Tally {
    count: u64,
    /// What was wrong, and the record.
    examples: Vec<(String, String)>,
}

impl Summary {
    pub fn new(inputs: Vec<Arc<InputInfo>>) -> Self {
        Self { inputs, alerts: 0, reasons: BTreeMap::new(), latest: BTreeMap::new(), ran_out_of_state: false }
    }

    pub fn count_alerts(&mut self, count: usize) {
        self.alerts += count as u64;
    }

    pub fn add(&mut self, reject: &Reject) {
        let tally = self.reasons.entry(reject.reason).or_default();
        tally.count += 1;
        self.ran_out_of_state |= reject.reason == Reason::Limit && !reject.message.contains(THREAD_LIMIT);
        if tally.examples.len() < EXAMPLES_PER_REASON {
            tally.examples.push(example(reject));
        }
        if let Some(late) = &reject.late {
            let worst = self.latest.entry(reject.input.schema.name.clone()).or_insert_with(|| late.clone());
            if lag(late) > lag(worst) {
                worst.clone_from(late);
            }
        }
    }

    pub fn show_one(reject: &Reject) {
        let (fault, record) = example(reject);
        note(format_args!("reject ({}): {fault}", reject.reason));
        note(format_args!("    | {record}"));
    }

    pub fn rejects(&self) -> u64 {
        self.reasons.values().map(|tally| tally.count).sum()
    }

    /// `reports` has one entry for each input, in their order.
    pub fn show(&self, reports: &[InputReport], elapsed: Duration, rejects_file: Option<&Path>) {
        self.explain(reports, rejects_file);
        let streams = reports.iter().zip(&*self.inputs).filter(|(_, input)| !input.schema.is_table());
        let events = counted(streams.map(|(report, _)| report.rows).sum(), "event");
        let (alerts, rejects) = (counted(self.alerts, "alert"), counted(self.rejects(), "reject"));
        note(format_args!("{events}, {alerts}, {rejects} in {:.2} s", elapsed.as_secs_f64()));
    }

    /// All that `show` says but the closing counts.
    pub fn explain(&self, reports: &[InputReport], rejects_file: Option<&Path>) {
        input_warnings(&self.inputs, reports).into_iter().for_each(console::warn);
        let rest =
            rejects_file.map_or("; --rejects FILE keeps them all".into(), |path| format!(" in {}", path.display()));
        let remedies = Remedies { sort: "--sort", max_state_rows: "--max-state-rows", rest: &rest };
        self.of_rejects(&remedies).into_iter().for_each(note);
    }

    /// In lines.
    pub fn of_rejects(&self, remedies: &Remedies) -> Vec<String> {
        let mut lines = Vec::new();
        for (reason, tally) in &self.reasons {
            lines.push(format!("{} ({reason}):", counted(tally.count, "reject")));
            for (fault, record) in &tally.examples {
                lines.extend([format!("  {fault}"), format!("    | {record}")]);
            }
            if let more @ 1.. = tally.count - tally.examples.len() as u64 {
                lines.push(format!("  and {} more{}", HumanCount(more), remedies.rest));
            }
            match reason {
                Reason::Late => {
                    lines.extend(self.latest.values().filter_map(|late| self.advice(late, remedies)).flatten())
                }
                Reason::Limit if self.ran_out_of_state => {
                    lines.push(format!("  help: narrow the query's time bounds, or raise {}", remedies.max_state_rows))
                }
                _ => {}
            }
        }
        lines
    }

    fn advice(&self, late: &Late, remedies: &Remedies) -> Option<[String; 2]> {
        let input = &self.inputs[late.moved_by.input as usize];
        let (stream, place, watermark) =
            (&input.schema.name, input.place(late.moved_by.line), input.schema.watermark()?);
        if lag(late) <= watermark.delay {
            return Some([
                format!("  the watermark of {stream} had moved on without events, and then one at {} came", late.time),
                "  help: declare a longer delay or idle_timeout, or idle_timeout = 'never'".into(),
            ]);
        }
        let (column, sort) = (&input.schema.columns[watermark.column].name, remedies.sort);
        let delay = Interval::in_words((lag(late) + SECOND - 1) / SECOND * SECOND);
        Some([
            format!("  {place} moved the clock of {stream} to {}, and an event at {} followed", late.clock, late.time),
            format!("  help: pass {sort}, or declare WATERMARK FOR {column} AS {column} - INTERVAL '{delay}'"),
        ])
    }
}

/// What the readers have noted, and the columns that were always NULL. There is one report for each input.
pub fn input_warnings(inputs: &[Arc<InputInfo>], reports: &[InputReport]) -> Vec<String> {
    let (mut warnings, mut by_schema) = (Vec::new(), BTreeMap::<&Name, (&Schema, Vec<&InputReport>)>::new());
    for (report, input) in reports.iter().zip(inputs) {
        warnings.extend(report.notes.iter().map(|text| format!("{}: {text}", input.label)));
        if report.rows > 0 {
            by_schema.entry(&input.schema.name).or_insert((&input.schema, Vec::new())).1.push(report);
        }
    }
    for (name, (schema, reports)) in by_schema {
        let is_empty = |column| reports.iter().all(|report| report.empty_columns.contains_key(column));
        let empty = reports[0].empty_columns.iter().filter(|(column, _)| is_empty(*column));
        let empty = Vec::from_iter(empty.map(|(column, similar)| (schema.columns[*column].name.as_str(), similar)));
        let row = if schema.is_table() { "row" } else { "event" };
        if empty.len() > MOST_EMPTY_COLUMNS {
            let first = Vec::from_iter(empty[..MOST_EMPTY_COLUMNS].iter().map(|(column, _)| *column)).join(", ");
            let (count, all) = (empty.len(), schema.columns.len());
            warnings
                .push(format!("{count} of the {all} columns of {name} are NULL in every {row}: {first} and others"));
            continue;
        }
        for (column, similar) in empty {
            let fix = similar.as_ref().map_or("check its name, or give its path with FROM 'a.b'".into(), |path| {
                format!("if it is the field {path}, add FROM '{path}'")
            });
            warnings.push(format!("the column {column} of {name} is NULL in every {row}; {fix}"));
        }
    }
    warnings
}

fn lag(late: &Late) -> Micros {
    late.clock.0 - late.time.0
}

fn example(reject: &Reject) -> (String, String) {
    let record = match &reject.record {
        Record::Text(text) => shortened(text),
        row @ Record::Row(_) => {
            let mut json = Vec::new();
            write_json(row, &mut json);
            shortened(&String::from_utf8_lossy(&json))
        }
    };
    let definition = reject.definition.as_ref().map(|(role, name)| format!("{role} {name}: ")).unwrap_or_default();
    (format!("{}: {definition}{}", reject.input.place(reject.line), reject.message), record)
}

fn shortened(text: &str) -> String {
    text.char_indices().nth(SHOWN_CHARACTERS).map_or_else(|| text.into(), |(end, _)| format!("{}...", &text[..end]))
}
