//! One step of the log, as positions that the engine applies a portion at a time.

use std::collections::BTreeMap;

use epzilla_catalog::{Derived, Input};
use epzilla_engine::Output;
use epzilla_model::{Chunk, Entry, Name, Origin, Position, TableChange, Time, codec};
use epzilla_protocol::log::{Action, Step, TableStatement, row_changes};
use epzilla_protocol::output::Record;

use super::change::PendingInstall;
use super::definitions::Sent;
use super::retelling::with_input;
use super::scope::ActiveScope;
use super::{Compute, Error, Phase};

/// A step whose first position is done.
pub struct OpenStep {
    /// The rest of it. It ends where the step does.
    chunk: Chunk,
    sent: Option<Sent>,
    /// The tables that it changes, each with whether this instance reports a failure, and where it starts.
    tables: BTreeMap<Name, bool>,
    first: Position,
    /// Of a change.
    pub pending: Option<PendingInstall>,
    /// As in the step.
    late_from: Option<Time>,
}

impl OpenStep {
    pub fn is_change(&self) -> bool {
        self.pending.is_some()
    }

    pub fn end(&self) -> Position {
        self.chunk.end()
    }
}

impl Compute {
    pub(super) fn begin(&mut self, step: Step, records: &mut Vec<Record>) -> Result<Phase, Error> {
        let index = step.index;
        self.open(step, records).map_err(|cause| Error::new(format!("at log entry {index}: {cause}")))
    }

    fn open(&mut self, step: Step, records: &mut Vec<Record>) -> Result<Phase, Error> {
        let Step { first, end, arrival, late_from, .. } = step;
        if first < self.position() {
            return Err(Error::new(format!(
                "it starts at position {}, and the shard is at {}",
                first.0,
                self.position().0
            )));
        }
        self.engine.skip_to(first);
        self.engine.set_arrival(arrival);
        self.arrival = arrival;
        self.engine.set_backfilled(self.engine.backfilled().max(step.backfill));
        self.enforce(records);
        self.barrier = step.barrier.clone();
        if step.action.is_change() {
            self.links.settled = end;
        }
        let (mut sent, mut pending, mut tables) = (None, None, BTreeMap::new());
        let mut chunk = match step.action {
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
            Action::Rows { table, replace, removed, batch } => {
                let changes = row_changes(removed.as_ref(), &batch).map_err(undecodable)?;
                tables.insert(table.clone(), false);
                if replace {
                    self.engine.clear_table(&table);
                }
                table_changes(end, changes.into_iter().map(|change| (table.clone(), change)).collect())
            }
            Action::Change(change) => {
                let before = self.catalog.clone();
                pending = Some(self.change(&change, &before, records)?);
                for TableStatement { table, .. } in &change.table_changes {
                    tables.insert(table.clone(), self.scope.reports_table(table, &before, &self.catalog));
                }
                let changes = change.table_changes.iter().map(|statement| self.table_change(statement));
                table_changes(end, changes.collect::<Result<_, _>>()?)
            }
            Action::Rejoin(all) => match self.begin_rejoin(&all, end) {
                Some(pending) => return Ok(Phase::Rejoining(pending)),
                None => last_positions(end, std::iter::empty()),
            },
            Action::Correct(correction) => return Ok(self.begin_correction(&correction)),
            Action::Rejects(_) | Action::Delayed { .. } => last_positions(end, std::iter::empty()),
        };
        if chunk.first < first || chunk.end() != end {
            return Err(Error::new(format!("its contents do not fit its positions, {} to {}", first.0, end.0)));
        }
        if step.backfill.is_some() {
            chunk.change_batch(|batch| Some(with_input(batch, Origin::BACKFILL)));
        }
        self.engine.skip_to(chunk.first);
        Ok(Phase::Applying(Box::new(OpenStep { chunk, sent, tables, first, pending, late_from })))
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

    /// Triggers without state give the alerts of a late event at once.
    fn mark_late(&mut self, records: &mut [Record], chunk: &Chunk, from: Time) {
        for Record { position, item, .. } in records {
            let watermark = chunk.watermarks[(position.0 - chunk.first.0) as usize];
            let is_late =
                item.as_alert().and_then(|alert| alert.time).is_some_and(|it| (from..watermark).contains(&it));
            if is_late && self.catalog.get(&item.name).is_some_and(|row: &Derived| !row.keeps_state) {
                self.own.mark_late(item);
            }
        }
    }

    /// Applies one portion, and returns what is to do next.
    pub(super) fn apply(&mut self, open_step: Box<OpenStep>, records: &mut Vec<Record>) -> Result<Phase, Error> {
        let mut output = Output::default();
        let limit = if self.position() < open_step.chunk.end() { self.enforce(records) } else { self.position() };
        let limit = if matches!(self.scope, ActiveScope::Trial(..)) { self.position().plus(1) } else { limit };
        let limit = if open_step.is_change() { limit } else { limit.min(self.links.limit) };
        let end_of_stride = self.end_of_stride();
        self.attempted = self.position();
        self.engine.apply_before(limit.min(end_of_stride), &open_step.chunk, &mut output);
        self.pack_rows(self.position() == open_step.end());
        self.take_out_overdrawn(&mut output);
        output.failures.retain(|failure| open_step.tables.get(&failure.definition.name) != Some(&false));
        let start = records.len();
        self.own.record(output, open_step.sent.as_ref(), self.arrival, &self.catalog, records);
        open_step.late_from.into_iter().for_each(|from| self.mark_late(&mut records[start..], &open_step.chunk, from));
        // Between the halves of a change, the definitions are not what the catalog says.
        if self.position() == end_of_stride && open_step.pending.is_none() {
            self.shed_state()?;
        }
        if self.engine.is_cancelled() {
            return Err(Error::cancelled());
        } else if self.position() < open_step.chunk.end() {
            return Ok(Phase::Applying(open_step));
        }
        open_step.tables.keys().for_each(|table| self.share_table(table, open_step.first));
        Ok(match (self.barrier.clone().filter(|barrier| self.scope.saves_at(barrier)), open_step.pending) {
            (Some(barrier), pending) => Phase::Saving(barrier, pending),
            (None, Some(pending)) => Phase::Installing(pending),
            (None, None) => Phase::Between,
        })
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

pub(super) fn undecodable(cause: codec::Error) -> Error {
    Error::new(format!("its batch cannot be decoded: {cause}"))
}
