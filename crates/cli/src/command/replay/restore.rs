//! Founds a new system from a dispatcher's folder: one dispatcher with the final state, one accumulator with the
//! alerts.
//!
//! Both folders are written aside and then moved into place, the dispatcher's last. So a restore that fails or is
//! killed leaves no dispatcher that could be started.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use epzilla_accumulator::RestoredLog;
use epzilla_catalog::Barrier;
use epzilla_common::Role;
use epzilla_common::host::Host;
use epzilla_dispatcher::offline::{Folder, Successor};
use epzilla_member::Label;
use epzilla_node::compute::Scope;
use epzilla_protocol::checkpoint::Part;
use epzilla_store::os_disk;

use super::folder::{self, failed};
use super::recompute::{self, Recomputed, Tally, Waiting};
use crate::console;
use crate::error::{Error, Result};

/// The ids, and so the folders, that `epzilla up` gives its first members.
const DISPATCHER: &str = "dispatcher-1";
const ACCUMULATOR: &str = "accumulator-1";
const UNFINISHED: &str = "unfinished-restore";

pub fn restore(folder: &Folder, scope: Scope, data: &Path, target: &Path) -> Result<Tally> {
    refuse_inside(data, target)?;
    let is_new = claim(target)?;
    let restored =
        write(folder, scope, &target.join(UNFINISHED)).and_then(|done| move_into_place(target).map(|()| done));
    if restored.is_err() {
        clean_up(target, is_new);
    }
    let (label, tally) = restored?;
    console::note(format_args!("restored `{}` as a new system, with {tally}", label.system_name));
    console::note(
        "it has no settings and no credentials: copy the old epzilla.toml into it, and pass --credentials as before",
    );
    console::note(format_args!("start it with: epzilla up --dir {}", target.display()));
    Ok(tally)
}

fn refuse_inside(data: &Path, target: &Path) -> Result<()> {
    let existing = target.ancestors().find_map(|folder| fs::canonicalize(folder.join(".")).ok());
    if existing.zip(fs::canonicalize(data).ok()).is_some_and(|(existing, data)| existing.starts_with(data)) {
        let message = format!("{} is inside {}, which must stay as it is", target.display(), data.display());
        return Err(Error::with_help(message, "restore into a folder elsewhere"));
    }
    Ok(())
}

/// Returns whether it had to create `target`. Of two restores at once, only one can create the unfinished folder.
fn claim(target: &Path) -> Result<bool> {
    let cannot = |cause| Error::cannot(format_args!("restore into {}", target.display()), cause);
    let is_new = match fs::read_dir(target) {
        Ok(entries) => match entries.flatten().map(|entry| entry.file_name()).find(|name| name != "lost+found") {
            Some(name) => {
                let message = format!("{} is not empty: it holds `{}`", target.display(), name.display());
                return Err(Error::with_help(message, "restore into an empty or a new folder"));
            }
            None => false,
        },
        Err(cause) if cause.kind() == ErrorKind::NotFound => true,
        Err(cause) => return Err(cannot(cause)),
    };
    fs::create_dir_all(target).and_then(|()| fs::create_dir(target.join(UNFINISHED))).map_err(cannot)?;
    Ok(is_new)
}

fn write(folder: &Folder, scope: Scope, place: &Path) -> Result<(Label, Tally)> {
    let (host, alerts) = (Host::os(), os_disk(&place.join(ACCUMULATOR)));
    let mut restored = RestoredLog::new(alerts.clone(), host.now()).map_err(failed)?;
    let Recomputed { mut replay, compute, tally } =
        recompute::all_retained(folder, scope, Waiting::AreWorkedOff, |records| {
            restored.append(records).map_err(failed)
        })?;

    let system_name = folder.label().system_name.clone();
    let successor = Successor { disk: os_disk(&place.join(DISPATCHER)), system_name, id: DISPATCHER.into() };
    let state = compute.save();
    replay.stop(compute.stopped());
    let save = |barrier: &Barrier, part| {
        let table = if let Part::Table(id) = part { barrier.table(id) } else { None };
        Ok(table
            .and_then(|table| compute.table(&table.version.name))
            .map_or_else(|| state.to_vec(), |rows| rows.seal(0)))
    };
    let label = replay.restore(&host, successor, save).map_err(failed)?;

    let written = folder::open(&place.join(DISPATCHER))?;
    let barrier = written.replay_latest().map_err(failed)?.start();
    restored.finish(barrier.ok_or_else(|| Error::new("the restored folder has no checkpoint"))?).map_err(failed)?;
    let (role, id) = (Role::Accumulator, ACCUMULATOR.into());
    Label { role, id, folder: host.random(), ..label.clone() }.write(&*alerts).map_err(failed)?;
    Ok((label, tally))
}

fn move_into_place(target: &Path) -> Result<()> {
    let disk = os_disk(target);
    let lift = |name| disk.rename(&format!("{UNFINISHED}/{name}"), name).and_then(|()| disk.sync_folder(""));
    let moved = [ACCUMULATOR, DISPATCHER].into_iter().try_for_each(lift).and_then(|()| disk.remove(UNFINISHED));
    moved.map_err(|cause| Error::cannot(format_args!("finish the restore in {}", target.display()), cause))
}

/// The failure that led here is the one to report.
fn clean_up(target: &Path, is_new: bool) {
    for name in [DISPATCHER, ACCUMULATOR, UNFINISHED] {
        _ = fs::remove_dir_all(target.join(name));
    }
    if is_new {
        _ = fs::remove_dir(target);
    }
}
