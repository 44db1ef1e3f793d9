//! One instance for all definitions, which keeps the log and its own checkpoints for the warm-ups and corrections that it meets.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_catalog::{Barrier, Catalog, Corrected, Derived, LogStart};
use epzilla_common::LogIndex;
use epzilla_engine::Output;
use epzilla_model::{Name, Position};
use epzilla_protocol::log::{Action, BackfillBatch, LogPage, ReadLog, Step};
use epzilla_protocol::output::Record;

use crate::compute::{
    Archive, Compute, Error, GivenTable, Next, Origin, OwnDefinitions, Rehearsal, Script, work_off_in,
};

pub struct Whole {
    pub compute: Compute,
    steps: Vec<Step>,
    checkpoints: BTreeMap<LogIndex, (Catalog, Bytes, Vec<GivenTable>)>,
}

impl Whole {
    pub fn new(compute: Compute) -> Self {
        Self { compute, steps: Vec::new(), checkpoints: BTreeMap::new() }
    }

    pub fn take(&mut self, step: Step) -> Result<Vec<Record>, Error> {
        let mut records = Vec::new();
        self.steps.push(step.clone());
        self.compute.feed([step.clone()], step.end);
        loop {
            let portion = self.compute.advance()?;
            records.extend(portion.records);
            match portion.next {
                Next::Steps => break,
                Next::Warm => {
                    let rehearsal = Rehearsal::perform(self.compute.script(), self, None, |_| true)?;
                    self.compute.warm(Some(rehearsal))?;
                }
                Next::Correct => {
                    let findings = work_off_in(&self.compute.awaited_brief(), self)?;
                    self.compute.correct(findings)?;
                }
                _ => {}
            }
        }
        if let Some(Barrier { index, tables, .. }) = step.barrier {
            let tables =
                tables.into_iter().filter_map(|it| Some((it.version.clone(), self.compute.table(&it.version.name)?)));
            self.checkpoints.insert(index, (self.compute.catalog().clone(), self.compute.save(), tables.collect()));
        }
        Ok(records)
    }

    #[cfg(test)]
    pub fn lose_first_checkpoint(&mut self) {
        self.checkpoints.pop_first();
    }

    /// What these of a catalog's triggers would have given before `end`, had they been there from the log's beginning.
    pub fn had_they_always_run(
        &mut self,
        catalog: &Catalog,
        names: Vec<Name>,
        end: Position,
    ) -> Result<Vec<Record>, Error> {
        let (mut own, mut records) = (OwnDefinitions::default(), Vec::new());
        catalog.all().for_each(|row: &Derived| own.insert(row));
        let keep = |output: Output| {
            records.extend(own.describe(output, catalog));
            true
        };
        let start = LogStart { late: Corrected::so_far(catalog), ..LogStart::default() };
        Rehearsal::perform(Script::new(catalog.clone(), names, start, end), self, None, keep)?;
        Ok(records)
    }
}

impl Archive for Whole {
    fn turn_to(&mut self, start: &LogStart) -> Result<bool, Error> {
        Ok(start.checkpoint.as_ref().is_none_or(|barrier| self.checkpoints.contains_key(&barrier.index)))
    }

    fn origin(&mut self, _: &Script, barrier: &Barrier) -> Result<Origin, Error> {
        let (catalog, part, tables) = self.checkpoints[&barrier.index].clone();
        Ok(Origin { catalog, barrier: barrier.clone(), parts: vec![vec![part]], tables })
    }

    fn page(&mut self, request: &ReadLog) -> Result<LogPage, Error> {
        let steps = self.steps.iter().filter(|step| step.index >= request.from).cloned().collect();
        Ok(LogPage { steps, next: LogIndex(u64::MAX), frontier: Position(u64::MAX), is_before_large: false })
    }

    fn backfill(&mut self, index: LogIndex) -> Result<BackfillBatch, Error> {
        match self.steps.iter().find(|step| step.index == index).map(|step| &step.action) {
            Some(Action::Events(events)) => {
                Ok(BackfillBatch { source: events.source.clone(), batch: events.batch.clone() })
            }
            _ => Err(Error::new(format!("entry {index} has no events"))),
        }
    }
}
