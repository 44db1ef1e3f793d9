//! One step of the log, as positions that the engine applies a portion at a time.

use std::sync::Arc;

use epzilla_catalog::{Barrier, Input};
use epzilla_engine::Output;
use epzilla_model::{Chunk, Entry, Name, Position, TableChange, Time, codec};
use epzilla_protocol::log::{Action, Step, TableStatement};
use epzilla_protocol::output::Record;

use super::change::PendingInstall;
use super::definitions::Sent;
use super::scope::ActiveScope;
use super::{Compute, Error, Phase};

/// A step whose first position is done.
pub struct OpenStep {
    /// The rest of it. It ends where the step does.
    chunk: Chunk,
    sent: Option<Sent>,
    barrier: Option<Barrier>,
    /// Of a change.
    pending: Option<PendingInstall>,
}

impl Compute {
    pub(super) fn begin(&mut self, step: Step, records: &mut Vec<Record>) -> Result<OpenStep, Error> {
        let index = step.index;
        self.open(step, records).map_err(|cause| Error::new(format!("at log entry {index}: {cause}")))
    }

    fn open(
        &mut self,
        Step { first, end, action, barrier, .. }: Step,
        records: &mut Vec<Record>,
    ) -> Result<OpenStep, Error> {
        if first < self.position() {
            return Err(Error::new(format!(
                "it starts at position {}, and the shard is at {}",
                first.0,
                self.position().0
            )));
        }
        self.engine.skip_to(first);
        self.enforce(records);
        let (mut sent, mut pending) = (None, None);
        let chunk = match action {
            Action::Events(events) => {
                let chunk = events.chunk(first).map_err(undecodable)?;
                sent = Some(Sent { source: events.source, first });
                chunk
            }
            Action::Excerpt(excerpt) => {
                let chunk = excerpt.chunk(first).map_err(undecodable)?;
                sent = Some(Sent { source: excerpt.source, first });
                chunk
            }
            Action::Ticks(ticks) => {
                last_positions(end, ticks.into_iter().map(|(stream, to)| (Entry::Tick { stream }, to)))
            }
            Action::Rows { table, replace, batch } => {
                let rows = Arc::new(codec::decode(&batch).map_err(undecodable)?);
                if replace {
                    self.engine.clear_table(&table);
                }
                table_changes(end, vec![(table, TableChange::Upsert(rows))])
            }
            Action::Change(change) => {
                pending = Some(self.change(&change, records)?);
                let changes = change.table_changes.iter().map(|statement| self.table_change(statement));
                table_changes(end, changes.collect::<Result<_, _>>()?)
            }
            Action::Rejects(_) => last_positions(end, std::iter::empty()),
        };
        if chunk.first < first || chunk.end() != end {
            return Err(Error::new(format!("its contents do not fit its positions, {} to {}", first.0, end.0)));
        }
        self.engine.skip_to(chunk.first);
        Ok(OpenStep { chunk, sent, barrier, pending })
    }

    fn table_change(&self, statement: &TableStatement) -> Result<(Name, TableChange), Error> {
        let table = &statement.table;
        let row = self.catalog.get::<Input>(table).ok_or_else(|| Error::new(format!("there is no table `{table}`")))?;
        let change = epzilla_definitions::table_change(row, statement);
        Ok((
            table.clone(),
            change.map_err(|cause| Error::new(format!("a change to `{table}` does not load: {cause}")))?,
        ))
    }

    /// Applies one portion, and returns what is to do next.
    pub(super) fn apply(&mut self, open_step: Box<OpenStep>, records: &mut Vec<Record>) -> Phase {
        let mut output = Output::default();
        let limit = if self.position() < open_step.chunk.end() { self.enforce(records) } else { self.position() };
        let limit = if matches!(self.scope, ActiveScope::Trial(..)) { self.position().plus(1) } else { limit };
        self.engine.apply_before(limit, &open_step.chunk, &mut output);
        self.own.record(output, open_step.sent.as_ref(), &self.catalog, records);
        if self.position() < open_step.chunk.end() {
            return Phase::Applying(open_step);
        }
        match (open_step.barrier.filter(|barrier| self.scope.saves_at(barrier)), open_step.pending) {
            (Some(barrier), pending) => Phase::Saving(barrier, pending),
            (None, Some(pending)) => Phase::Installing(pending),
            (None, None) => Phase::Between,
        }
    }
}

/// Entries of one position each, with the watermark after it, that end at `end`.
fn last_positions(end: Position, entries: impl Iterator<Item = (Entry, Time)>) -> Chunk {
    let (entries, watermarks): (Vec<_>, _) = entries.unzip();
    Chunk { first: Position(end.0.saturating_sub(entries.len() as u64)), entries, watermarks }
}

fn table_changes(end: Position, changes: Vec<(Name, TableChange)>) -> Chunk {
    last_positions(end, changes.into_iter().map(|(table, change)| (Entry::Table { table, change }, Time::START)))
}

fn undecodable(cause: codec::Error) -> Error {
    Error::new(format!("its batch cannot be decoded: {cause}"))
}
