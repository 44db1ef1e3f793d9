//! A view of a disk through which nothing can change.

use std::io;
use std::sync::Arc;

use super::{Disk, File};

pub struct ReadOnly<T: ?Sized>(pub Arc<T>);

fn refuse<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::ReadOnlyFilesystem, "the folder was opened only to be read"))
}

impl<T: Disk + ?Sized> Disk for ReadOnly<T> {
    fn describe(&self, path: &str) -> String {
        self.0.describe(path)
    }

    fn lock(&self) -> io::Result<Box<dyn Send + Sync>> {
        Ok(Box::new(()))
    }

    fn create(&self, _: &str) -> io::Result<Arc<dyn File>> {
        refuse()
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(ReadOnly(self.0.open(path)?)))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.0.list(folder)
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        refuse()
    }

    fn link(&self, _: &str, _: &str) -> io::Result<()> {
        refuse()
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        refuse()
    }

    fn sync_folder(&self, _: &str) -> io::Result<()> {
        refuse()
    }

    fn is_read_only(&self) -> bool {
        true
    }
}

impl File for ReadOnly<dyn File> {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, bytes)
    }

    fn write_at(&self, _: u64, _: &[u8]) -> io::Result<()> {
        refuse()
    }

    fn truncate(&self, _: u64) -> io::Result<()> {
        refuse()
    }

    fn sync(&self) -> io::Result<()> {
        refuse()
    }
}
