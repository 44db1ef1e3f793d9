//! A disk in memory, with the faults of a real one on demand. Equal calls and seeds give equal outcomes.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::read_only::ReadOnly;
use super::volume::{Edit, Inode, Names};
use super::{Disk, File};

/// The device, which outlives the processes that mount it. Clones are the same device.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<Device>>);

#[derive(Default)]
struct Device {
    names: Names,
    crashes: u64,
    is_locked: bool,
    capacity_bytes: Option<u64>,
    fails_syncs: bool,
    steps_left: Option<u64>,
}

impl Device {
    fn used_bytes(&self) -> u64 {
        self.names.files().values().map(|inode| inode.lock().bytes().len() as u64).sum()
    }
}

impl MemoryDisk {
    /// It works until the next crash, as do the files that are opened through it.
    pub fn mount(&self) -> Arc<dyn Disk> {
        Arc::new(Mount { device: self.clone(), crashes: self.0.lock().crashes })
    }

    pub fn mount_read_only(&self) -> Arc<dyn Disk> {
        Arc::new(ReadOnly(self.mount()))
    }

    /// Loses power: keeps, tears or loses each unsynced write, keeps or loses each unsynced name, and frees the lock.
    pub fn crash(&self, seed: u64) {
        let mut device = self.0.lock();
        device.names.crash(&mut Rng::with_seed(seed));
        device.crashes += 1;
        (device.is_locked, device.steps_left) = (false, None);
    }

    /// Its process is killed: the mounts end and the lock is freed, and what has been written stays.
    pub fn unmount(&self) {
        let mut device = self.0.lock();
        (device.crashes, device.is_locked) = (device.crashes + 1, false);
    }

    /// After this many more writes, syncs and changes of names, all others fail until `crash`. That puts a crash in
    /// the middle of an operation.
    pub fn halt_after(&self, steps: u64) {
        self.0.lock().steps_left = Some(steps);
    }

    /// A write that would pass it stores what fits, and fails.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity_bytes = bytes;
    }

    pub fn fail_syncs(&self, fails: bool) {
        self.0.lock().fails_syncs = fails;
    }

    /// In a file whose writes have all reached the disk by then. Does nothing if there is no such byte.
    pub fn flip_bit(&self, path: &str, offset: u64, bit: u8) {
        if let Some(inode) = self.0.lock().names.files().get(path) {
            inode.lock().flip(offset as usize, bit % 8);
        }
    }

    /// Every path with its size, sorted.
    pub fn files(&self) -> Vec<(String, u64)> {
        let device = self.0.lock();
        device.names.files().iter().map(|(path, inode)| (path.clone(), inode.lock().bytes().len() as u64)).collect()
    }

    pub fn used_bytes(&self) -> u64 {
        self.0.lock().used_bytes()
    }
}

#[derive(Clone)]
struct Mount {
    device: MemoryDisk,
    crashes: u64,
}

impl Mount {
    fn device(&self) -> io::Result<MutexGuard<'_, Device>> {
        Some(self.device.0.lock()).filter(|device| device.crashes == self.crashes).ok_or_else(no_power)
    }

    /// The device, for one change.
    fn step(&self) -> io::Result<MutexGuard<'_, Device>> {
        let mut device = self.device()?;
        if let Some(left) = &mut device.steps_left {
            *left = left.checked_sub(1).ok_or_else(no_power)?;
        }
        Ok(device)
    }

    fn file(&self, inode: Inode) -> Arc<dyn File> {
        Arc::new(MemoryFile { mount: self.clone(), inode })
    }
}

fn no_power() -> io::Error {
    io::Error::other("the disk has lost power")
}

fn failed_sync() -> io::Error {
    io::Error::other("the disk failed to sync")
}

impl Disk for Mount {
    fn describe(&self, path: &str) -> String {
        format!("memory:/{path}")
    }

    fn lock(&self) -> io::Result<Box<dyn Send + Sync>> {
        if std::mem::replace(&mut self.device()?.is_locked, true) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock(self.clone())))
    }

    fn create(&self, path: &str) -> io::Result<Arc<dyn File>> {
        Ok(self.file(self.step()?.names.create(path)))
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        Ok(self.file(self.device()?.names.files().get(path).ok_or(ErrorKind::NotFound)?.clone()))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        Ok(self.device()?.names.list(folder))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        if self.step()?.names.rename(from, to) { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        if self.step()?.names.link(from, to) { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.step().map(|mut device| device.names.remove(path))
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        let mut device = self.step()?;
        if device.fails_syncs {
            return Err(failed_sync());
        }
        device.names.sync(folder);
        Ok(())
    }
}

struct Lock(Mount);

impl Drop for Lock {
    fn drop(&mut self) {
        if let Ok(mut device) = self.0.device() {
            device.is_locked = false;
        }
    }
}

struct MemoryFile {
    mount: Mount,
    inode: Inode,
}

impl File for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        self.mount.device().map(|_| self.inode.lock().bytes().len() as u64)
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let _device = self.mount.device()?;
        let content = self.inode.lock();
        let stored = content.bytes().get(offset as usize..).and_then(|rest| rest.get(..bytes.len()));
        bytes.copy_from_slice(stored.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let device = self.mount.step()?;
        let room = device.capacity_bytes.map_or(u64::MAX, |capacity| capacity.saturating_sub(device.used_bytes()));
        let mut content = self.inode.lock();
        let fitting = room.saturating_add(content.bytes().len() as u64).saturating_sub(offset).min(bytes.len() as u64);
        if fitting > 0 {
            content.edit(Edit::Write(offset as usize, bytes[..fitting as usize].into()));
        }
        if fitting == bytes.len() as u64 { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.mount.step().map(|_| self.inode.lock().edit(Edit::Resize(size as usize)))
    }

    fn sync(&self) -> io::Result<()> {
        let device = self.mount.step()?;
        if device.fails_syncs {
            self.inode.lock().fail_sync();
            return Err(failed_sync());
        }
        self.inode.lock().sync();
        Ok(())
    }
}
