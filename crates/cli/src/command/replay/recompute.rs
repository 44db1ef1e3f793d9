//! Runs the retained log through the code that nodes run, and gives the records in the order of the alert log.

use std::fmt;

use epzilla_catalog::{Catalog, Quarantine, Table};
use epzilla_common::Revision;
use epzilla_dispatcher::offline::{Folder, Replay};
use epzilla_node::compute::{Compute, Delays, LEFT_OUT, Next, Rehearsal, Scope, work_off_in};
use epzilla_protocol::log::{Action, Step};
use epzilla_protocol::output::Record;

use super::archive::{Pass, origin, parts};
use super::folder::{at_its_end, failed};
use crate::console::{self, counted};
use crate::error::Result;

/// Both halves stand at the end of the log.
pub struct Recomputed<'a> {
    pub replay: Replay<'a>,
    pub compute: Compute,
    pub tally: Tally,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    alerts: u64,
    rejects: u64,
    /// Whether some definition could not be restored, so that its alerts are missing.
    pub is_partial: bool,
}

/// What becomes of the late events that the log leaves waiting.
#[derive(Clone, Copy, PartialEq)]
pub enum Waiting {
    Stay,
    AreWorkedOff,
}

pub fn all_retained<'a>(
    folder: &'a Folder,
    scope: Scope,
    waiting: Waiting,
    take: impl FnMut(Vec<Record>) -> Result<()>,
) -> Result<Recomputed<'a>> {
    let mut replay = folder.replay().map_err(failed)?;
    let origin =
        replay.start().map(|barrier| origin(folder, &scope, barrier, replay.catalog())).transpose().map_err(failed)?;
    tell_start(&replay);
    let (quarantines, delays) = foresee(folder)?;
    for name in delays.unfinished().filter(|name| !matches!(&scope, Scope::AllBut(names) if names.contains(*name))) {
        console::note(format_args!("`{name}` was too slow or large for its shard; --without leaves it out"));
    }
    let compute = Compute::start_without(quarantines, scope.clone(), origin).map_err(failed)?;
    let late_starters = compute.absent().clone();
    let mut job = Job { folder, scope, compute, delays, tally: Tally::default(), take };
    while let Some(step) = replay.next() {
        match step.map_err(failed)? {
            Step { action: Action::Rejects(records), .. } => job.emit(records)?,
            Step { action: Action::Delayed { records, .. }, .. } => job.emit(job.delays.delivered(records))?,
            step @ Step { end, .. } => job.compute.feed([step], end),
        }
        job.drain(replay.catalog())?;
    }
    let rest = if waiting == Waiting::AreWorkedOff { replay.correct_the_rest().map_err(failed)? } else { Vec::new() };
    job.compute.feed(rest, replay.position());
    job.drain(replay.catalog())?;
    job.compute.stop_absent();
    job.drain(replay.catalog())?;
    for name in late_starters.keys() {
        console::warn(format_args!("`{name}` ran in the background at the log's start, and may lack its first alerts"));
    }
    if let Some(warning) = job.compute.warning() {
        console::note(format_args!("warning: {warning}"));
    }
    Ok(Recomputed { replay, compute: job.compute, tally: job.tally })
}

pub fn tell_start(replay: &Replay) {
    console::note(match replay.start() {
        Some(barrier) => format!("the retained log starts at a checkpoint of {}", barrier.time),
        None => "the log is retained from the system's beginning".into(),
    });
}

/// What a replay must know from its start, since it is logged after the place that it concerns.
fn foresee(folder: &Folder) -> Result<(Vec<Quarantine>, Delays)> {
    let (latest, mut delays) = (at_its_end(folder)?, Delays::default());
    if latest.catalog().changed(&[Table::Run]) != Revision(0) {
        folder.replay().and_then(|replay| replay.each_catalog(|catalog| delays.note(catalog))).map_err(failed)?;
    }
    Ok((latest.catalog().all().cloned().collect(), delays))
}

struct Job<'a, F> {
    folder: &'a Folder,
    scope: Scope,
    compute: Compute,
    delays: Delays,
    tally: Tally,
    take: F,
}

impl<F: FnMut(Vec<Record>) -> Result<()>> Job<'_, F> {
    fn emit(&mut self, records: Vec<Record>) -> Result<()> {
        self.tally.count(&records);
        if records.is_empty() { Ok(()) } else { (self.take)(records) }
    }

    /// An instance that runs all definitions never waits for another.
    fn drain(&mut self, catalog: &Catalog) -> Result<()> {
        loop {
            let portion = self.compute.advance().map_err(failed)?;
            let records = self.delays.place(portion.records, portion.frontier);
            self.emit(records)?;
            match portion.next {
                Next::Quarantine(rows) => rows.iter().for_each(|row| self.tell_of(row)),
                Next::Checkpoint(barrier) if self.folder.holds(barrier.index) => {
                    let parts = parts(self.folder, &self.scope, &barrier, catalog).map_err(failed)?;
                    self.compute.recover(parts).map_err(failed)?;
                }
                Next::Warm => self.warm()?,
                Next::Correct => self.correct()?,
                Next::Advance | Next::Checkpoint(_) => {}
                Next::Steps | Next::Rows(_) | Next::Parts { .. } | Next::CatchUp { .. } => {
                    self.delays.follow(self.compute.catalog(), portion.frontier);
                    return Ok(());
                }
            }
        }
    }

    fn warm(&mut self) -> Result<()> {
        let script = self.compute.script();
        let pass = Pass::open(self.folder, &script).map_err(failed)?;
        if pass.is_none() {
            script.names.iter().for_each(|name| {
                console::warn(format_args!(
                    "`{name}` was warmed up from events that are no longer retained, and may lack its first alerts"
                ))
            });
        }
        let rehearsal = pass.map(|mut pass| Rehearsal::perform(script, &mut pass, None, |_| true)).transpose();
        rehearsal.and_then(|rehearsal| self.compute.warm(rehearsal)).map_err(failed)
    }

    fn correct(&mut self) -> Result<()> {
        let mut pass = Pass::from_the_start(self.folder).map_err(failed)?;
        let findings = work_off_in(&self.compute.awaited_brief(), &mut pass).map_err(failed)?;
        if findings.is_none() {
            console::warn("late events were worked off from a part of the log that is gone, so alerts may be missing");
            self.tally.is_partial = true;
        }
        self.compute.correct(findings).map_err(failed)
    }

    fn tell_of(&mut self, Quarantine { name, cause, .. }: &Quarantine) {
        if cause == LEFT_OUT {
            console::note(format_args!("`{name}` is left out"));
        } else {
            console::note(format_args!("warning: `{name}` is left out, because it cannot be restored: {cause}"));
            self.tally.is_partial = true;
        }
    }
}

impl Tally {
    pub fn count(&mut self, records: &[Record]) {
        let rejects = records.iter().filter(|record| record.item.is_reject()).count();
        self.rejects += rejects as u64;
        self.alerts += (records.len() - rejects) as u64;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", counted(self.alerts, "alert"), counted(self.rejects, "reject"))
    }
}
