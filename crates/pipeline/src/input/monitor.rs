//! A handle on a reading that is under way, for any thread: how far it is, and a way to stop it.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Default)]
pub struct Monitor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    bytes: AtomicU64,
    is_cancelled: AtomicBool,
    should_cancel: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
}

impl Monitor {
    /// How many have been read from all inputs, before any unzipping.
    pub fn bytes(&self) -> u64 {
        self.0.bytes.load(Relaxed)
    }

    /// Makes the reading end with `Error::Cancelled`. On one thread, a `read` that is waiting has to return first.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// For a caller that has no other thread to `cancel` from. Any thread of the reading may ask, and the calling one does
    /// between two blocks, also while it sorts. Only the first function that is given counts.
    pub fn cancel_if(&self, should_cancel: impl Fn() -> bool + Send + Sync + 'static) {
        _ = self.0.should_cancel.set(Box::new(should_cancel));
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        if !self.0.is_cancelled.load(Relaxed) && self.0.should_cancel.get().is_some_and(|should_cancel| should_cancel())
        {
            self.cancel();
        }
        self.0.is_cancelled.load(Relaxed)
    }

    pub(crate) fn check(&self) -> io::Result<()> {
        if self.is_cancelled() { Err(io::Error::other("the reading was cancelled")) } else { Ok(()) }
    }

    pub(crate) fn cancel_on_drop(&self) -> CancelOnDrop<'_> {
        CancelOnDrop(self)
    }

    pub(crate) fn count(&self, bytes: usize) {
        self.0.bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn watch(&self, bytes: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
        Box::new(Watched { bytes, monitor: self.clone() })
    }
}

pub struct CancelOnDrop<'a>(&'a Monitor);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

struct Watched {
    bytes: Box<dyn Read + Send>,
    monitor: Monitor,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.monitor.check()?;
        let count = self.bytes.read(buffer)?;
        self.monitor.count(count);
        Ok(count)
    }
}
