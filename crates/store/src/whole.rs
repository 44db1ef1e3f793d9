//! Files that are written and read in one piece.

use std::io;
use std::sync::Arc;

use crate::disk::parent;
use crate::error::At;
use crate::{Disk, File, Result};

/// Ends the name of a file that is not complete yet. A crash can leave one behind.
pub(crate) const DRAFT: &str = ".draft";

/// Replaces a file whole or not at all, durably.
pub fn write_file(disk: &dyn Disk, path: &str, bytes: &[u8]) -> Result<()> {
    place(disk, path, bytes)?;
    disk.sync_folder(parent(path)).at(disk, parent(path))
}

/// Gives each file a second name in this folder, in place of any that has it, durably.
pub fn link_files<'a>(disk: &dyn Disk, folder: &str, links: impl IntoIterator<Item = (&'a str, String)>) -> Result<()> {
    for (from, to) in links {
        disk.remove(&to).and_then(|()| disk.link(from, &to)).at(disk, &to)?;
    }
    disk.sync_folder(folder).at(disk, folder)
}

/// `None` if it does not exist.
pub fn read_file(disk: &dyn Disk, path: &str) -> Result<Option<Vec<u8>>> {
    let read = |file: Arc<dyn File>| {
        let mut bytes = vec![0; file.size()? as usize];
        file.read_at(0, &mut bytes).map(|()| Some(bytes))
    };
    match disk.open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.and_then(read).at(disk, path),
    }
}

/// Gives the name `path` to durable content. The name itself is durable once its folder is synced.
pub(crate) fn place(disk: &dyn Disk, path: &str, bytes: &[u8]) -> Result<Arc<dyn File>> {
    let draft = format!("{path}{DRAFT}");
    let placed = disk.create(&draft).and_then(|file| {
        file.write_at(0, bytes)?;
        file.sync()?;
        disk.rename(&draft, path).map(|()| file)
    });
    if placed.is_err() {
        // On a full disk the draft would hold on to the last of the room.
        _ = disk.remove(&draft);
    }
    placed.at(disk, path)
}
