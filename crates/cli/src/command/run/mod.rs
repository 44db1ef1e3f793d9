//! `epzilla run`: evaluates triggers on files or a pipe, prints the alerts and accounts for every reject.

mod printer;

use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use epzilla_formats::write::{AlertWriter, Csv, JsonLines, Pace, Table};
use epzilla_model::{Alert, Schema, Signature, TableChange};
use epzilla_pipeline::{Cause, Inputs, Pipeline, Reject, Sink, kind};
use epzilla_sql::Program;

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};
use crate::input::RunOptions;
use crate::report::{Progress, RejectsFile, Summary};
use crate::rules::{Compiled, Rules};
use printer::Printer;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    rules: Rules,

    #[command(flatten)]
    options: RunOptions,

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
pub enum OutputFormat {
    Jsonl,
    Csv,
    Table,
}

impl Run {
    pub fn execute(self) -> Result<Verdict> {
        let started = Instant::now();
        let Compiled { program, files } = self.rules.compile()?;
        let (mut inputs, gauge) = self.options.open(&program)?;
        inputs.minds_silence = true;
        if let Some(schema) = needing_input(&program).next().filter(|_| self.options.inputs.is_empty()) {
            return Err(Error::new(format!("there is nothing to read; add --input {}=FILE", schema.name)));
        }
        warn_of_gaps(&program, &inputs);
        let rejects = self.rejects.as_deref().map(|path| RejectsFile::create(path, &files, &self.options.inputs));
        let pace = if inputs.size().is_some() { Pace::Paged } else { Pace::Live };
        let mut report = Report {
            rejects: rejects.transpose()?,
            printer: Printer::new(
                self.output.writer(&Vec::from_iter(program.triggers().cloned()), pace),
                Progress::start(gauge),
            ),
            summary: Summary::new(inputs.infos().to_vec()),
        };
        // The process ends next, and frees the plans and the state much faster.
        let mut pipeline = ManuallyDrop::new(Pipeline::new(program, &self.options.pipeline())?);
        let outcome = pipeline.read(inputs, &mut report);
        // What was final before a failure is still printed.
        let finished = report.write_out().and(report.printer.finish());
        let reports = outcome?;
        finished?;
        report.summary.show(&reports, started.elapsed(), self.rejects.as_deref());
        Ok(if report.summary.rejects() > self.max_rejects { Verdict::Failed } else { Verdict::Passed })
    }
}

impl OutputFormat {
    pub fn writer(self, triggers: &[Arc<Signature>], pace: Pace) -> Box<dyn AlertWriter> {
        match self {
            Self::Jsonl => Box::new(JsonLines::default()),
            Self::Csv => Box::new(Csv::new(triggers)),
            Self::Table => Box::new(Table::new(triggers, pace)),
        }
    }
}

/// The streams and tables that are read, but for the tables that `INSERT` fills.
pub fn needing_input(program: &Program) -> impl Iterator<Item = &Schema> {
    let inserts = || program.table_changes.iter().filter(|(_, change)| matches!(change, TableChange::Upsert(_)));
    let is_filled = move |schema: &Schema| inserts().any(|(table, _)| *table == schema.name);
    program.schemas_read().into_iter().map(|schema| &**schema).filter(move |schema| !is_filled(schema))
}

fn warn_of_gaps(program: &Program, inputs: &Inputs) {
    if program.triggers().next().is_none() {
        console::warn("the rules have no trigger, so the inputs are only checked; add CREATE TRIGGER, or pass -e");
    }
    for schema in needing_input(program) {
        if !inputs.infos().iter().any(|input| input.schema.name == schema.name) {
            let (kind, name) = (kind(schema), &schema.name);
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

impl Report {
    fn write_out(&mut self) -> Result<()> {
        self.rejects.as_mut().map_or(Ok(()), RejectsFile::flush)?;
        self.printer.flush()
    }
}

impl Sink for Report {
    fn alerts(&mut self, alerts: &[Alert]) -> std::result::Result<(), Cause> {
        self.summary.count_alerts(alerts.len());
        Ok(alerts.iter().try_for_each(|alert| self.printer.print(alert))?)
    }

    fn reject(&mut self, reject: Reject) -> std::result::Result<(), Cause> {
        self.summary.add(&reject);
        Ok(self.rejects.as_mut().map_or(Ok(()), |file| file.write(&reject))?)
    }

    fn flush(&mut self) -> std::result::Result<(), Cause> {
        Ok(self.write_out()?)
    }
}
