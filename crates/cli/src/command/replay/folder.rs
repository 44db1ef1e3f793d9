//! Opens a dispatcher's folder for reading, and points the way from any other folder to one.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use epzilla_common::Role;
use epzilla_dispatcher::offline::{Folder, Replay};
use epzilla_member::Label;
use epzilla_store::read_only_os_disk;

use crate::console::{self, counted};
use crate::error::{Error, Result};

/// For causes that name their own place.
pub fn failed(cause: impl Display) -> Error {
    Error::new(cause.to_string())
}

pub fn open(data: &Path) -> Result<Folder> {
    Folder::open(read_only_os_disk(data)).map_err(failed)
}

/// A label that cannot be read passes: that is damage, which `open` reports.
pub fn expect_dispatchers(data: &Path) -> Result<()> {
    let shown = data.display();
    let mut entries =
        fs::read_dir(data).map_err(|cause| Error::cannot(format_args!("read the folder {shown}"), cause))?;
    let (message, nearby) = match Label::read(&*read_only_os_disk(data)) {
        Ok(None) if entries.next().is_none() => (format!("the folder {shown} is empty"), None),
        Ok(None) => (format!("{shown} is not a dispatcher's data folder"), dispatcher_in(data)),
        Ok(Some(Label { role, id, .. })) if role != Role::Dispatcher => (
            format!("{shown} belongs to the {role} `{id}`, and only a dispatcher's folder has the log"),
            data.parent().and_then(dispatcher_in),
        ),
        Ok(Some(_)) | Err(_) => return Ok(()),
    };
    let help = match nearby {
        Some(folder) => format!("pass {}", folder.display()),
        None => "pass the --data folder of a dispatcher; `epzilla up --dir DIR` keeps one in DIR/dispatcher-1".into(),
    };
    Err(Error::with_help(message, help))
}

fn dispatcher_in(parent: &Path) -> Option<PathBuf> {
    let is_dispatchers = |path: &PathBuf| {
        matches!(Label::read(&*read_only_os_disk(path)), Ok(Some(Label { role: Role::Dispatcher, .. })))
    };
    // Joining makes `.` of the empty parent of a bare name.
    let names = fs::read_dir(parent.join(".")).ok()?.flatten().map(|entry| entry.file_name());
    names.map(|name| parent.join(name)).filter(is_dispatchers).min()
}

pub fn at_its_end(folder: &Folder) -> Result<Replay<'_>> {
    let mut replay = folder.replay_latest().map_err(failed)?;
    replay.by_ref().try_for_each(|step| step.map(drop)).map_err(failed)?;
    Ok(replay)
}

pub fn warn_of_doubt(folder: &Folder) -> Result<()> {
    let count = folder.in_doubt().map_err(failed)?;
    if count > 0 {
        let records = counted(count, "record");
        console::warn(format_args!("the log ends with {records} that may not have been committed; all were included"));
    }
    Ok(())
}
