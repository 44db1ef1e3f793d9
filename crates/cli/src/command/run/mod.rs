//! `epzilla run`: evaluates triggers on files or a pipe, prints the alerts and accounts for every reject.

mod printer;

use std::path::PathBuf;
use std::time::Instant;

use epzilla_formats::write::{AlertWriter, Csv, JsonLines, Pace, Table};
use epzilla_model::{Alert, Schema, TableChange};
use epzilla_sql::Program;

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};
use crate::pipeline::report::{Progress, RejectsFile, Summary};
use crate::pipeline::{self, Inputs, Reject, Sink};
use crate::rules::{Compiled, Rules};
use printer::Printer;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    rules: Rules,

    #[command(flatten)]
    pipeline: pipeline::Options,

    /// How alerts are printed
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "jsonl", ignore_case = true)]
    output: OutputFormat,

    /// Write every reject to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Exit with status 1 if there are more rejects than this
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_rejects: u64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OutputFormat {
    Jsonl,
    Csv,
    Table,
}

impl Run {
    pub fn execute(self) -> Result<Verdict> {
        let started = Instant::now();
        let Compiled { program, files } = self.rules.compile()?;
        let inputs = Inputs::open(&program, &self.pipeline.inputs)?;
        if let Some(schema) = needing_input(&program).next().filter(|_| self.pipeline.inputs.is_empty()) {
            return Err(Error::new(format!("there is nothing to read; add --input {}=FILE", schema.name)));
        }
        warn_of_gaps(&program, &inputs);
        let rejects = self.rejects.as_deref().map(|path| RejectsFile::create(path, &files, &self.pipeline.inputs));
        let mut report = Report {
            rejects: rejects.transpose()?,
            printer: Printer::new(self.output.writer(&program, &inputs), Progress::start(inputs.gauge())),
            summary: Summary::new(inputs.sources()),
        };
        let outcome = pipeline::run(program, inputs, &self.pipeline, &mut report);
        // What was final before a failure is still printed.
        let finished = report.flush().and(report.printer.finish());
        let surveys = outcome?;
        finished?;
        report.summary.show(&surveys, started.elapsed(), self.rejects.as_deref());
        Ok(if report.summary.rejects() > self.max_rejects { Verdict::Failed } else { Verdict::Passed })
    }
}

impl OutputFormat {
    fn writer(self, program: &Program, inputs: &Inputs) -> Box<dyn AlertWriter> {
        let triggers = || program.triggers().cloned().collect::<Vec<_>>();
        match self {
            Self::Jsonl => Box::new(JsonLines::default()),
            Self::Csv => Box::new(Csv::new(&triggers())),
            Self::Table => {
                Box::new(Table::new(&triggers(), if inputs.size().is_some() { Pace::Paged } else { Pace::Live }))
            }
        }
    }
}

/// The streams and tables that are read, but for the tables that `INSERT` fills.
fn needing_input(program: &Program) -> impl Iterator<Item = &Schema> {
    let inserts = || program.table_changes.iter().filter(|(_, change)| matches!(change, TableChange::Upsert(_)));
    let is_filled = move |schema: &Schema| inserts().any(|(table, _)| *table == schema.name);
    program.schemas_read().into_iter().map(|schema| &**schema).filter(move |schema| !is_filled(schema))
}

fn warn_of_gaps(program: &Program, inputs: &Inputs) {
    if program.triggers().next().is_none() {
        console::warn("the rules have no trigger, so the inputs are only checked; add CREATE TRIGGER, or pass -e");
    }
    let sources = inputs.sources();
    for schema in needing_input(program) {
        if !sources.iter().any(|source| source.schema.name == schema.name) {
            let (kind, name) = (pipeline::kind(schema), &schema.name);
            console::warn(format_args!("the {kind} {name} is read but has no input; add --input {name}=FILE"));
        }
    }
}

/// Everywhere that a run's results go.
struct Report {
    printer: Printer,
    rejects: Option<RejectsFile>,
    summary: Summary,
}

impl Sink for Report {
    fn alerts(&mut self, alerts: &[Alert]) -> Result<()> {
        self.summary.count_alerts(alerts.len());
        alerts.iter().try_for_each(|alert| self.printer.print(alert))
    }

    fn reject(&mut self, reject: &Reject) -> Result<()> {
        self.summary.add(reject);
        self.rejects.as_mut().map_or(Ok(()), |file| file.write(reject))
    }

    fn flush(&mut self) -> Result<()> {
        self.rejects.as_mut().map_or(Ok(()), RejectsFile::flush)?;
        self.printer.flush()
    }
}
