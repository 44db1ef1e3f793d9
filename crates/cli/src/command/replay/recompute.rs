//! Runs the retained log through the code that nodes run, and gives the records in the order of the alert log.

use std::fmt;

use epzilla_catalog::Quarantine;
use epzilla_dispatcher::offline::{Folder, Replay};
use epzilla_node::compute::{Compute, LEFT_OUT, Next, Origin, Scope};
use epzilla_protocol::log::{Action, Step};
use epzilla_protocol::output::Record;

use super::folder::failed;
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

pub fn all_retained<'a>(
    folder: &'a Folder,
    scope: Scope,
    mut take: impl FnMut(Vec<Record>) -> Result<()>,
) -> Result<Recomputed<'a>> {
    let mut replay = folder.replay().map_err(failed)?;
    let origin = origin(folder, &replay, &scope)?;
    console::note(match &origin {
        Some(Origin { barrier, .. }) => format!("the retained log starts at a checkpoint of {}", barrier.time),
        None => "the log is retained from the system's beginning".into(),
    });
    let quarantines =
        if matches!(scope, Scope::Backtest(_)) { Vec::new() } else { folder.quarantines().map_err(failed)? };
    let (mut compute, mut tally) =
        (Compute::start_without(quarantines, scope, origin).map_err(failed)?, Tally::default());
    let mut emit = |records: Vec<Record>| {
        tally.count(&records);
        take(records)
    };
    let mut is_partial = false;
    for step in replay.by_ref() {
        match step.map_err(failed)? {
            Step { action: Action::Rejects(records), .. } => emit(records)?,
            step @ Step { end, .. } => compute.feed([step], end),
        }
        is_partial |= drain(&mut compute, &mut emit)?;
    }
    compute.feed([], replay.position());
    is_partial |= drain(&mut compute, &mut emit)?;
    if let Some(warning) = compute.warning() {
        console::note(format_args!("warning: {warning}"));
    }
    Ok(Recomputed { replay, compute, tally: Tally { is_partial, ..tally } })
}

fn origin(folder: &Folder, replay: &Replay, scope: &Scope) -> Result<Option<Origin>> {
    let Some(barrier) = replay.start() else { return Ok(None) };
    let read = |shard| folder.part(barrier.index, shard).map(Into::into).map_err(failed);
    let parts = scope.parts(barrier).into_iter().map(read).collect::<Result<_>>()?;
    Ok(Some(Origin { catalog: replay.catalog().clone(), barrier: barrier.clone(), parts }))
}

/// An instance that runs all definitions never waits for another's parts. Returns whether it has stopped any
/// that was not named.
fn drain(compute: &mut Compute, emit: &mut impl FnMut(Vec<Record>) -> Result<()>) -> Result<bool> {
    let mut has_stopped = false;
    loop {
        let portion = compute.advance().map_err(failed)?;
        if !portion.records.is_empty() {
            emit(portion.records)?;
        }
        match portion.next {
            Next::Advance => {}
            Next::Quarantine(rows) => {
                for Quarantine { name, cause, .. } in rows {
                    if cause == LEFT_OUT {
                        console::note(format_args!("`{name}` is left out"));
                        continue;
                    }
                    console::note(format_args!(
                        "warning: `{name}` is left out, because it cannot be restored: {cause}"
                    ));
                    has_stopped = true;
                }
            }
            Next::Steps | Next::Parts { .. } => return Ok(has_stopped),
        }
    }
}

impl Tally {
    fn count(&mut self, records: &[Record]) {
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
