//! The caller's end of a task.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use crate::queues::Job;

/// The result of some work, once it is done. Dropping this does not cancel the work.
#[must_use = "a panic in the task is seen only by joining it"]
pub struct Task<T>(Receiver<thread::Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn of(work: impl FnOnce() -> T + Send + 'static) -> (Self, Job) {
        let (result, task) = sync_channel(1);
        (Self(task), Box::new(move || _ = result.send(catch_unwind(AssertUnwindSafe(work)))))
    }

    /// Waits for the result. If the work panicked, the panic goes on here.
    pub fn join(self) -> T {
        self.0.recv().expect("workers run every task before they end").unwrap_or_else(|panic| resume_unwind(panic))
    }
}
