//! Runs a folder's log through the state machine, and gives the steps that feeds would.

use std::collections::BTreeMap;
use std::ops::Range;
use std::vec;

use epzilla_catalog::{Barrier, Catalog, Input, Table};
use epzilla_common::LogIndex;
use epzilla_common::Revision;
use epzilla_definitions::Clocks;
use epzilla_member::Fatal;
use epzilla_model::{Name, Position};
use epzilla_protocol::log::{Action, Step, Wanted};

use super::Folder;
use crate::checkpoint::Manifest;
use crate::consensus::LogFiles;
use crate::consensus::types::{Record, entry_of};
use crate::fault::fault;
use crate::state_machine::{Entry, StateMachine};

const PAGE_BYTES: usize = 4 << 20;

/// Gives each entry's step as a shard that reads all streams gets it. If a batch has rejects, a step with
/// `Action::Rejects` and the same index comes first. A background run's delivery gives only `Action::Delayed`.
pub struct Replay<'a> {
    pub(super) folder: &'a Folder,
    start: Option<&'a Barrier>,
    records: Records<'a>,
    pub(super) state_machine: StateMachine,
    /// The entry after the last that has been run.
    pub(super) next: LogIndex,
    /// All streams, as of that revision.
    wanted: Option<(Revision, Wanted)>,
    ready: vec::IntoIter<Step>,
}

impl<'a> Replay<'a> {
    /// It ends before the entry `end`.
    pub(super) fn new(folder: &'a Folder, checkpoint: Option<&'a Manifest>, end: u64) -> Result<Self, Fatal> {
        let state_machine =
            checkpoint.map(|manifest| folder.files.read_state_machine(manifest)).transpose()?.unwrap_or_default();
        let start = checkpoint.map(|manifest| &manifest.barrier);
        let next = start.map_or(LogIndex(0), Barrier::next);
        let records = Records::new(&folder.log, next.0..end);
        Ok(Self { folder, start, records, state_machine, next, wanted: None, ready: vec::IntoIter::default() })
    }

    /// The checkpoint from which it started. `None` for the empty beginning.
    pub fn start(&self) -> Option<&'a Barrier> {
        self.start
    }

    /// After the entries so far: at first the checkpoint's, and in the end the final one.
    pub fn catalog(&self) -> &Catalog {
        &self.state_machine.catalog
    }

    /// After the entries so far.
    pub fn clocks(&self) -> Clocks {
        self.state_machine.clocks()
    }

    /// As `Past::late`, after the entries so far.
    pub fn late(&self) -> BTreeMap<Name, Position> {
        self.state_machine.late()
    }

    /// The first position after the entries so far.
    pub fn position(&self) -> Position {
        self.state_machine.position()
    }

    /// Runs to the end, and shows the catalog at the start and after each entry.
    pub fn each_catalog(mut self, mut show: impl FnMut(&Catalog)) -> Result<(), Fatal> {
        show(self.catalog());
        while let Some(record) = self.records.next() {
            self.run(&record?)?;
            show(self.catalog());
        }
        Ok(())
    }

    fn run(&mut self, record: &Record) -> Result<Vec<Step>, Fatal> {
        let index = LogIndex(record.log_id.index);
        self.next = LogIndex(index.0 + 1);
        let entry = entry_of(record).map_err(|error| fault(&*self.folder.files.0, "", error))?;
        Ok(entry.map(|entry| self.apply(index, entry)).unwrap_or_default())
    }

    pub(super) fn apply(&mut self, index: LogIndex, entry: &Entry) -> Vec<Step> {
        let (_, Some(decision)) = self.state_machine.apply(index, entry) else { return Vec::new() };
        let rejects = decision
            .step(entry, &Wanted::Rejects)
            .filter(|step| matches!(step.action, Action::Rejects(_) | Action::Delayed { .. }));
        let rejects = rejects.map(|step| Step { barrier: None, ..step });
        rejects.into_iter().chain(decision.step(entry, self.all_streams())).collect()
    }

    fn all_streams(&mut self) -> &Wanted {
        let catalog = &self.state_machine.catalog;
        let revision = catalog.changed(&[Table::Input]);
        self.wanted.take_if(|(known, _)| *known != revision);
        let names = || catalog.all().map(|input: &Input| input.name.clone()).collect();
        &self.wanted.get_or_insert_with(|| (revision, Wanted::Streams(names()))).1
    }
}

impl Iterator for Replay<'_> {
    type Item = Result<Step, Fatal>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(step) = self.ready.next() {
                return Some(Ok(step));
            }
            match self.records.next()?.and_then(|record| self.run(&record)) {
                Ok(steps) => self.ready = steps.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

/// Reads the log a page at a time, and ends after an error.
pub struct Records<'a> {
    log: &'a LogFiles,
    rest: Range<u64>,
    page: vec::IntoIter<Record>,
}

impl<'a> Records<'a> {
    pub fn new(log: &'a LogFiles, range: Range<u64>) -> Self {
        Self { log, rest: range, page: vec::IntoIter::default() }
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Record, Fatal>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.len() == 0 && !self.rest.is_empty() {
            let rest = std::mem::take(&mut self.rest);
            match self.log.read(rest.clone(), PAGE_BYTES) {
                Ok(page) if page.is_empty() => return Some(Err(Fatal(format!("the log lacks entry {}", rest.start)))),
                Ok(page) => (self.rest, self.page) = (rest.start + page.len() as u64..rest.end, page.into_iter()),
                Err(error) => return Some(Err(error.into())),
            }
        }
        self.page.next().map(Ok)
    }
}
