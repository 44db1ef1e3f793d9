//! A thread for work that must not slow anything else down.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;

use tokio::sync::oneshot;

use super::Host;

type Job = Box<dyn FnOnce() + Send>;

/// The thread ends once this is dropped and its work is done.
pub struct BackgroundThread {
    host: Host,
    /// `None` in a simulation, and where no thread can be started.
    jobs: Option<mpsc::Sender<Job>>,
}

impl Host {
    pub fn background_thread(&self) -> BackgroundThread {
        let (jobs, queue) = mpsc::channel::<Job>();
        let serve = move || {
            // On Linux that concerns this thread alone.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(10);
            queue.into_iter().for_each(|job| job());
        };
        let is_started = self.is_real() && std::thread::Builder::new().name("background".into()).spawn(serve).is_ok();
        BackgroundThread { host: self.clone(), jobs: Some(jobs).filter(|_| is_started) }
    }
}

impl BackgroundThread {
    /// Drops it there, after the work that is under way.
    pub fn discard(&self, large: impl Send + 'static) {
        if let Some(jobs) = &self.jobs {
            _ = jobs.send(Box::new(move || drop(large)));
        }
    }

    /// As `Host::work`.
    pub async fn work<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let Some(jobs) = &self.jobs else { return self.host.work(work).await };
        let (sender, outcome) = oneshot::channel();
        _ = jobs.send(Box::new(move || _ = sender.send(catch_unwind(AssertUnwindSafe(work)))));
        outcome.await.expect("the thread runs each job").unwrap_or_else(|panic| resume_unwind(panic))
    }
}
