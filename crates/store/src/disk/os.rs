//! A folder of the real file system.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::{Disk, File};

const LOCK: &str = "lock";

pub struct OsDisk {
    pub root: PathBuf,
    pub opens_to_write: bool,
}

impl OsDisk {
    /// The full path of a file that is about to appear.
    fn prepare(&self, path: &str) -> io::Result<PathBuf> {
        let path = std::path::absolute(self.root.join(path))?;
        path.parent().map_or(Ok(()), create_folder)?;
        Ok(path)
    }
}

/// Unlike `create_dir_all`, it makes each new folder's name durable.
fn create_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    fs::create_dir_all(folder)?;
    fs::File::open(parent)?.sync_all()
}

fn unless_missing<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

impl Disk for OsDisk {
    fn describe(&self, path: &str) -> String {
        if path.is_empty() { self.root.display().to_string() } else { self.root.join(path).display().to_string() }
    }

    fn lock(&self) -> io::Result<Box<dyn Send + Sync>> {
        let file = fs::File::options().append(true).create(true).open(self.prepare(LOCK)?)?;
        file.try_lock()?;
        Ok(Box::new(file))
    }

    fn create(&self, path: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::options().read(true).write(true).create(true).truncate(true).open(self.prepare(path)?)?))
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::options().read(true).write(self.opens_to_write).open(self.root.join(path))?))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names = fs::read_dir(self.root.join(folder)).and_then(|entries| entries.map(name).collect());
        let mut names: Vec<String> = unless_missing(names)?;
        names.sort();
        Ok(names)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.root.join(from), self.prepare(to)?)
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        fs::hard_link(self.root.join(from), self.prepare(to)?)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let path = self.root.join(path);
        unless_missing(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        unless_missing(fs::File::open(self.root.join(folder)).and_then(|folder| folder.sync_all()))
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(bytes, offset)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
