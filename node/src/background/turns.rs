//! Bounds how many background runs compute at once, and lets them take turns in the middle of their work.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Turns(Arc<Semaphore>);

/// One run's claim, which its task and its thread share.
#[derive(Clone)]
pub struct Turn {
    all: Arc<Semaphore>,
    held: Arc<Mutex<Option<OwnedSemaphorePermit>>>,
    /// `None` in a simulation, where nothing may block.
    runtime: Option<Handle>,
}

impl Turns {
    /// Half of the node's threads.
    pub fn new(threads: usize) -> Self {
        Self(Arc::new(Semaphore::new(threads.div_ceil(2))))
    }

    pub fn claim(&self, may_block: bool) -> Turn {
        Turn { all: self.0.clone(), held: Arc::default(), runtime: may_block.then(Handle::current) }
    }
}

impl Turn {
    pub async fn take(&self) {
        let permit = self.all.clone().acquire_owned().await;
        *self.held.lock() = permit.ok();
    }

    pub fn give_up(&self) {
        *self.held.lock() = None;
    }

    /// On the run's thread: waits for those that have asked first.
    pub fn let_others_go(&self) {
        if let Some(runtime) = &self.runtime {
            self.give_up();
            runtime.block_on(self.take());
        }
    }
}
