//! Keeps track of what warm-ups need: the batches of history, and the part of the log that must stay for them.

use epzilla_catalog::{Backfilled, Commit, Correction, Input, Key, Pinned, Row, Run, Table, WarmUp, Write};
use epzilla_common::LogIndex;
use epzilla_model::{Admitted, Position, Time};

use super::StateMachine;
use super::rejects::Timing;

impl StateMachine {
    /// Notes a batch of history if it has late events. Returns the latest time of those that it has admitted.
    pub(super) fn note_backfill(
        &mut self,
        index: LogIndex,
        input: &Input,
        timing: &Timing,
        times: &[Time],
        admitted: &Admitted,
    ) -> Time {
        if input.kind.watermark().is_none() {
            return Time::START;
        }
        let late = || admitted.late.iter().map(|(row, _)| times[*row]);
        if let Some((earliest, latest)) = late().min().zip(late().max()) {
            let Input { name: stream, created, kind, columns, .. } = input.clone();
            let (first, &Timing { clock, arrival, terms, .. }) = (self.position, timing);
            let row =
                Backfilled { index, first, stream, created, kind, columns, clock, arrival, terms, earliest, latest };
            self.catalog.write(&[Write::Put(row.into_record())]);
        }
        let rows = admitted.runs.iter().filter(|(_, is_ahead)| !is_ahead).flat_map(|(rows, _)| rows.clone());
        rows.map(|row| times[row]).max().unwrap_or(Time::START)
    }

    /// Of the apply that is being applied.
    pub(super) fn pin_warm_up(&mut self, commit: &Commit) {
        let warm_up =
            commit.writes.iter().find_map(|write| if let Write::Put(row) = write { WarmUp::of(row) } else { None });
        if let Some(WarmUp { start }) = warm_up {
            self.pin(start.index());
        }
    }

    /// For the entry that is being applied. That outlasts any earlier pin of the same checkpoint.
    pub(super) fn pin(&mut self, checkpoint: LogIndex) {
        self.catalog.write(&[Write::Put(Pinned { at: self.position, checkpoint }.into_record())]);
    }

    /// Of the entries that are before the latest checkpoint, and before the origins of all background runs.
    pub(super) fn unpin(&mut self) {
        let origins = self.catalog.all::<Run>().flat_map(|run| &run.origins).map(Option::as_ref);
        let first = origins.chain([self.checkpoint()]).map(|origin| origin.map_or(Position(0), |it| it.position)).min();
        let passed = self.catalog.all::<Pinned>().filter(|row| Some(row.at) < first);
        let mut writes = Vec::from_iter(passed.map(|row| Write::Delete(Table::Pinned, Key::Number(row.checkpoint.0))));
        let complete = self.checkpoint().map(|barrier| barrier.position);
        let over = self.catalog.all::<Correction>().filter(|row| row.handover.is_some() && row.handover < complete);
        writes.extend(over.map(|row| Write::Delete(Table::Correction, Key::Number(row.number))));
        if !writes.is_empty() {
            self.catalog.write(&writes);
        }
    }
}
