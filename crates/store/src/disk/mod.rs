//! The few things that a role asks of a file system, and what each promises about a crash.

mod memory;
mod os;
mod read_only;
mod volume;

use std::io;
use std::path::Path;
use std::sync::Arc;

pub use memory::MemoryDisk;

/// One data folder. Paths are relative to it, with `/` between their parts; parent folders appear as needed.
pub trait Disk: Send + Sync + 'static {
    /// How messages name a path in it.
    fn describe(&self, path: &str) -> String;
    /// Keeps every other process out until the guard is dropped. Fails with `WouldBlock` if one is in.
    fn lock(&self) -> io::Result<Box<dyn Send + Sync>>;
    /// The file is empty. Its name is durable after `sync_folder`.
    fn create(&self, path: &str) -> io::Result<Arc<dyn File>>;
    fn open(&self, path: &str) -> io::Result<Arc<dyn File>>;
    /// The names of its files and folders, sorted. A folder that does not exist has none.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Gives a file a second name, which must be free. It is durable after `sync_folder`.
    fn link(&self, from: &str, to: &str) -> io::Result<()>;
    /// A file, or a folder with all in it. What does not exist is no error.
    fn remove(&self, path: &str) -> io::Result<()>;
    /// Until then, a crash may undo any of the creations, renamings and removals in it. The top folder is `""`.
    fn sync_folder(&self, folder: &str) -> io::Result<()>;
    /// Whether it refuses writes. Another process may then be writing.
    fn is_read_only(&self) -> bool {
        false
    }
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills all of `bytes`.
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
    /// After a failure, some of the bytes may have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Until then, a crash may undo any part of any write. What a failed sync missed, no later one makes up for.
    fn sync(&self) -> io::Result<()>;
}

/// The operating system's files.
pub fn os_disk(root: &Path) -> Arc<dyn Disk> {
    Arc::new(os::OsDisk { root: root.into(), opens_to_write: true })
}

/// Refuses every write, and takes no lock.
pub fn read_only_os_disk(root: &Path) -> Arc<dyn Disk> {
    Arc::new(read_only::ReadOnly(Arc::new(os::OsDisk { root: root.into(), opens_to_write: false })))
}

/// For tests that need no faults.
pub fn memory_disk() -> Arc<dyn Disk> {
    MemoryDisk::default().mount()
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}
