//! The caller's end of a task.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use crate::queues::Queues;

/// The result of some work, once it is done. Dropping this does not cancel the work.
#[must_use = "a panic in the task is seen only by joining it"]
pub struct Task<T> {
    result: Receiver<thread::Result<T>>,
    queues: Arc<Queues>,
}

impl<T: Send + 'static> Task<T> {
    pub(crate) fn start(queues: &Arc<Queues>, home: Option<usize>, work: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, result) = sync_channel(1);
        queues.push(home, Box::new(move || _ = sender.send(catch_unwind(AssertUnwindSafe(work)))));
        Self { result, queues: queues.clone() }
    }

    /// Runs waiting tasks until the result is there. If the work panicked, the panic goes on here.
    pub fn join(self) -> T {
        let result = loop {
            if let Ok(result) = self.result.try_recv() {
                break result;
            }
            match self.queues.find(0) {
                Some(job) => job(),
                None => break self.result.recv().expect("a task that is in no queue is running"),
            }
        };
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
