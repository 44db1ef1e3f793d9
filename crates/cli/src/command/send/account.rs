//! Keeps count of what is durable and what was rejected, and tells it at the end, also after a failure.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use epzilla_formats::Malformed;
use epzilla_formats::write::json;
use epzilla_model::{Batch, Late, Origin, Reason, Schema};
use epzilla_pipeline::{InputReport, Record, Reject};
use epzilla_protocol::ingest::Rejected;

use super::pack::{Contents, Inputs};
use crate::console::{counted, note, warn};
use crate::error::Result;
use crate::report::{Gauge, Progress, RejectsFile, Summary};

/// Of one batch, while it follows.
const REJECTS_SHOWN: usize = 10;

pub struct Account {
    pub progress: Progress,
    schema: Arc<Schema>,
    /// None while files are followed, which come and go, and whose places the system keeps.
    inputs: Inputs,
    summary: Summary,
    rejects_file: Option<RejectsFile>,
    started: Instant,
    is_sorted: bool,
    /// Whether rejects are shown as they come.
    pub is_live: bool,
    /// The warnings of the last receipt.
    warnings: Vec<String>,
    /// The events that are durable, late ones included, and for each file the line of the last before any gap.
    durable: u64,
    lines: BTreeMap<u32, u64>,
    /// How many were durable when the first batch failed.
    gap_after: Option<u64>,
    in_doubt: u64,
    /// Those that were late, and accepted.
    late: u64,
}

/// A reject with its place in the files.
struct Placed<'a> {
    origin: Origin,
    reason: Reason,
    message: &'a str,
    record: Cow<'a, str>,
    late: Option<&'a Late>,
}

impl<'a> Placed<'a> {
    fn malformed(Malformed { origin, message, record, .. }: &'a Malformed) -> Self {
        Self { origin: *origin, reason: Reason::Malformed, message, record: record.into(), late: None }
    }
}

impl Account {
    pub fn new(
        schema: Arc<Schema>,
        inputs: Inputs,
        gauge: Gauge,
        rejects_file: Option<RejectsFile>,
        is_sorted: bool,
    ) -> Self {
        Self {
            progress: Progress::start(gauge),
            schema,
            summary: Summary::new(inputs.to_vec()),
            inputs,
            is_live: false,
            warnings: Vec::new(),
            rejects_file,
            started: Instant::now(),
            is_sorted,
            durable: 0,
            lines: BTreeMap::new(),
            gap_after: None,
            in_doubt: 0,
            late: 0,
        }
    }

    pub fn rejects(&self) -> u64 {
        self.summary.rejects()
    }

    /// Takes a batch that the system has stored, with the rejects that it has listed.
    pub fn add(&mut self, contents: &Contents, late: u64, rejects: &[Rejected]) -> Result<()> {
        self.late += late;
        self.add_durable(&contents.events.batch);
        let mut placed: Vec<_> = contents.malformed.iter().map(Placed::malformed).collect();
        placed.extend(self.place(contents, rejects));
        placed.sort_by_key(|reject| (reject.origin.input, reject.origin.line));
        self.report(placed, &contents.inputs)
    }

    /// Each receipt repeats them with other counts, so they are shown only when there are more or fewer.
    pub fn warn(&mut self, warnings: Vec<String>) {
        if std::mem::replace(&mut self.warnings, warnings).len() != self.warnings.len() {
            self.progress.above(|| self.warnings.iter().for_each(warn));
        }
    }

    pub fn add_durable(&mut self, batch: &Batch) {
        self.durable += batch.len() as u64;
        if self.gap_after.is_none() && !self.inputs.is_empty() {
            let runs = batch.origins.chunk_by(|a, b| a.input == b.input);
            self.lines.extend(runs.filter_map(|run| run.last()).map(|last| (last.input, last.line)));
        }
    }

    pub fn add_malformed(&mut self, malformed: &[Malformed]) -> Result<()> {
        self.report(malformed.iter().map(Placed::malformed).collect(), &self.inputs.clone())
    }

    /// Notes a batch that may or may not have been stored.
    pub fn doubt(&mut self, contents: &Contents) {
        self.in_doubt += contents.events.batch.len() as u64;
    }

    /// Notes that a batch has failed, whatever becomes of those behind it.
    pub fn mark_gap(&mut self) {
        self.gap_after.get_or_insert(self.durable);
    }

    /// Shows the summary, and gives the number of rejects. There are no reports if the reading was broken off.
    pub fn close(self, outcome: Result<Vec<InputReport>>, rejects_path: Option<&Path>) -> Result<u64> {
        let (rejects, extent) = (self.rejects(), self.extent());
        let events = counted(self.durable, self.noun());
        drop(self.progress);
        self.summary.explain(outcome.as_deref().unwrap_or_default(), rejects_path);
        if !outcome.as_ref().is_ok_and(|reports| !reports.is_empty()) && !self.inputs.is_empty() {
            extent.into_iter().for_each(note);
        }
        outcome?;
        let seconds = self.started.elapsed().as_secs_f64();
        let late = if self.late > 0 { format!(", {} late", self.late) } else { String::new() };
        note(format_args!("{events} sent{late}, {} in {seconds:.2} s", counted(rejects, "reject")));
        Ok(rejects)
    }

    fn noun(&self) -> &'static str {
        if self.schema.is_table() { "row" } else { "event" }
    }

    /// How far the files are known to be durable.
    fn extent(&self) -> Vec<String> {
        let (whole, events) = (self.gap_after.unwrap_or(self.durable), |count| counted(count, self.noun()));
        let places: Vec<_> = self.lines.iter().map(|(&input, &line)| self.inputs[input as usize].place(line)).collect();
        let mut lines = vec![match whole {
            0 => "nothing is known to be durable".into(),
            _ if self.is_sorted => format!("durable: the first {} in time order", events(whole)),
            _ => format!("durable: {}, up to and including {}", events(whole), places.join(" and ")),
        }];
        if self.durable > whole {
            lines.push(format!("durable too, after a gap: {}", events(self.durable - whole)));
        }
        if self.in_doubt > 0 {
            lines.push(format!("may or may not have been stored: the next {}", events(self.in_doubt)));
        }
        lines
    }

    /// Finds the events that the system means. It knows their lines and values, but not their files or their text.
    fn place<'a>(&self, Contents { events, late, .. }: &'a Contents, rejects: &'a [Rejected]) -> Vec<Placed<'a>> {
        let mut rejects = rejects.iter().filter(|reject| reject.reason != Reason::Malformed).peekable();
        let mut rows: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        if rejects.peek().is_some() {
            events
                .batch
                .origins
                .iter()
                .zip(0..)
                .for_each(|(origin, row)| rows.entry(origin.line).or_default().push(row));
        }
        let place = |Rejected { line, reason, message, record }: &'a Rejected| {
            let row = rows.get_mut(line).filter(|rows| !rows.is_empty()).map(|rows| {
                let is_meant = |&row: &usize| rows.len() == 1 || self.values(&events.batch, row) == record.as_bytes();
                rows.remove(rows.iter().position(is_meant).unwrap_or(0))
            });
            Placed {
                origin: row.map_or(Origin { input: 0, line: *line }, |row| events.batch.origins[row]),
                reason: *reason,
                message,
                record: row.map_or(record.into(), |row| events.records.text(row)),
                late: row
                    .filter(|_| *reason == Reason::Late)
                    .and_then(|row| Some(&late[late.binary_search_by_key(&row, |late| late.row).ok()?]))
                    // If the system's watermark came from elsewhere, advice on these files would mislead.
                    .filter(|late| message.ends_with(&late.watermark.to_string())),
            }
        };
        rejects.map(place).collect()
    }

    fn values(&self, batch: &Batch, row: usize) -> Vec<u8> {
        let (names, mut out) = (self.schema.columns.iter().map(|column| &column.name), Vec::new());
        json::object(names.zip(batch.row(row)), &mut out, |value, out| json::value(&value, out));
        out
    }

    fn report(&mut self, rejects: Vec<Placed>, inputs: &Inputs) -> Result<()> {
        self.progress.update();
        let unshown = rejects.len().saturating_sub(REJECTS_SHOWN) as u64;
        for (nth, Placed { origin, reason, message, record, late }) in rejects.into_iter().enumerate() {
            let (input, line) = (inputs[origin.input as usize].clone(), origin.line);
            let (record, late) = (Record::Text(record.into_owned()), late.cloned());
            let reject = Reject { reason, message: message.into(), definition: None, input, line, record, late };
            self.summary.add(&reject);
            if self.is_live && nth < REJECTS_SHOWN {
                self.progress.above(|| Summary::show_one(&reject));
            }
            self.rejects_file.as_mut().map_or(Ok(()), |file| file.write(&reject))?;
        }
        if self.is_live && unshown > 0 {
            self.progress.above(|| note(format_args!("and {}", counted(unshown, "more reject"))));
        }
        self.rejects_file.as_mut().map_or(Ok(()), RejectsFile::flush)
    }
}
