//! A member's tasks. They end together, and the first failure is the one that is reported.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Fatal;

#[derive(Clone)]
pub struct Tasks {
    stop: CancellationToken,
    tracker: TaskTracker,
    failure: Arc<OnceLock<Fatal>>,
}

impl Tasks {
    pub fn new(stop: CancellationToken) -> Self {
        Self { stop, tracker: TaskTracker::new(), failure: Arc::default() }
    }

    pub fn spawn(&self, task: impl Future<Output = Result<(), Fatal>> + Send + 'static) {
        let tasks = self.clone();
        self.tracker.spawn(async move {
            let outcome = tokio::select! {
                biased;
                () = tasks.stop.cancelled() => return,
                outcome = AssertUnwindSafe(task).catch_unwind() => outcome,
            };
            if let Err(cause) = outcome.unwrap_or_else(|panic| Err(of_panic(&*panic))) {
                tasks.fail(cause);
            }
        });
    }

    /// What fails once the member is stopping is a consequence of that, and is not kept.
    pub fn fail(&self, cause: Fatal) {
        if !self.stop.is_cancelled() {
            self.failure.get_or_init(|| cause);
            self.stop.cancel();
        }
    }

    pub fn stop_token(&self) -> &CancellationToken {
        &self.stop
    }

    pub async fn finish(&self) -> Result<(), Fatal> {
        self.stop.cancel();
        self.tracker.close();
        self.tracker.wait().await;
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

fn of_panic(panic: &(dyn Any + Send)) -> Fatal {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    Fatal(format!("internal error: {}", text.unwrap_or("a task panicked")))
}
