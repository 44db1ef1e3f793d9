//! Where jobs wait, and how workers find them and sleep.
//!
//! No wake-up is lost: a worker looks at every queue once more while it holds the lock on the sleepers, and whoever
//! adds a job takes that lock afterwards.

use std::iter;
use std::num::NonZeroUsize;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crossbeam_deque::{Injector, Steal};

pub type Job = Box<dyn FnOnce() + Send>;

pub struct Queues {
    homes: Box<[Home]>,
    homeless: Injector<Job>,
    sleepers: Mutex<Sleepers>,
}

#[derive(Default)]
struct Home {
    inbox: Injector<Job>,
    alarm: Condvar,
}

#[derive(Default)]
struct Sleepers {
    workers: Vec<usize>,
    closed: bool,
}

impl Queues {
    pub fn new(workers: NonZeroUsize) -> Self {
        let homes = iter::repeat_with(Home::default).take(workers.get()).collect();
        Self { homes, homeless: Injector::new(), sleepers: Mutex::default() }
    }

    pub fn workers(&self) -> usize {
        self.homes.len()
    }

    pub fn push(&self, home: Option<usize>, job: Job) {
        home.map_or(&self.homeless, |home| &self.homes[home].inbox).push(job);
        self.wake(home);
    }

    /// Lets the workers end once no job is left.
    pub fn close(&self) {
        self.sleepers().closed = true;
        self.homes.iter().for_each(|home| home.alarm.notify_one());
    }

    /// Waits for the next job of `worker`. `None` when there will be no more.
    pub fn next(&self, worker: usize) -> Option<Job> {
        loop {
            if let Some(job) = self.find(worker) {
                return Some(job);
            }
            let mut sleepers = self.sleepers();
            if self.has_jobs() {
                continue;
            }
            if sleepers.closed {
                return None;
            }
            sleepers.workers.push(worker);
            let asleep = |sleepers: &mut Sleepers| !sleepers.closed && sleepers.workers.contains(&worker);
            drop(self.homes[worker].alarm.wait_while(sleepers, asleep));
        }
    }

    /// `None` only if all queues are empty.
    pub fn find(&self, worker: usize) -> Option<Job> {
        let others = || self.homes[worker + 1..].iter().chain(&self.homes[..worker]).map(|home| &home.inbox);
        let attempt =
            || [&self.homes[worker].inbox, &self.homeless].into_iter().chain(others()).map(Injector::steal).collect();
        iter::repeat_with(attempt).find(|found: &Steal<_>| !found.is_retry()).and_then(Steal::success)
    }

    fn has_jobs(&self) -> bool {
        !self.homeless.is_empty() || self.homes.iter().any(|home| !home.inbox.is_empty())
    }

    /// Wakes `preferred` if it sleeps, or else the worker that fell asleep last.
    fn wake(&self, preferred: Option<usize>) {
        let mut sleepers = self.sleepers();
        let at = sleepers.workers.iter().position(|&worker| Some(worker) == preferred);
        let woken = match at {
            Some(at) => Some(sleepers.workers.remove(at)),
            None => sleepers.workers.pop(),
        };
        drop(sleepers);
        if let Some(worker) = woken {
            self.homes[worker].alarm.notify_one();
        }
    }

    fn sleepers(&self) -> MutexGuard<'_, Sleepers> {
        self.sleepers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
