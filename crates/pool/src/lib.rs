//! Worker threads that steal work.
//!
//! Internal to epzilla: this crate has no stable API.
//!
//! A task may name a home worker, so that the state it touches stays in one core's cache. A worker takes its own tasks
//! first, then those without a home, and then steals. With nothing to do it sleeps.
//!
//! Whoever waits for a task is the first worker meanwhile. So a pool of one for each core keeps them all busy without
//! any thread having to give way to another.

mod queues;
mod task;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{io, thread};

use queues::Queues;
pub use task::Task;

/// That of a main thread on Linux, so that what runs without a pool also runs in one. Whoever joins a task needs as
/// much.
pub const STACK_BYTES: usize = 8 << 20;

/// A handle on some workers. When the last clone is dropped, the threads that it started finish the waiting tasks and
/// end.
///
/// The queues have no limit of their own: a caller bounds how many tasks it has in flight.
#[derive(Clone)]
pub struct Pool(Arc<Owner>);

struct Owner(Arc<Queues>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Pool {
    /// Starts one thread less than `workers`, since the caller counts. With one, tasks run only while some task is
    /// joined.
    pub fn new(workers: NonZeroUsize) -> io::Result<Self> {
        let owner = Owner(Arc::new(Queues::new(workers)));
        for worker in 1..workers.get() {
            let queues = owner.0.clone();
            thread::Builder::new().name(format!("worker-{worker}")).stack_size(STACK_BYTES).spawn(move || {
                while let Some(job) = queues.next(worker) {
                    job();
                }
            })?;
        }
        Ok(Self(Arc::new(owner)))
    }

    pub fn workers(&self) -> usize {
        self.queues().workers()
    }

    /// Runs `work` on whichever worker is free first.
    pub fn spawn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        Task::start(self.queues(), None, work)
    }

    /// Runs `work` on the worker `home`, counted modulo their number, unless another is idle while that one is busy.
    pub fn spawn_at<T: Send + 'static>(&self, home: usize, work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        Task::start(self.queues(), Some(home % self.workers()), work)
    }

    fn queues(&self) -> &Arc<Queues> {
        &self.0.0
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::{Barrier, mpsc};

    use super::*;

    fn pool(workers: usize) -> Pool {
        Pool::new(NonZeroUsize::new(workers).unwrap()).unwrap()
    }

    #[test]
    fn every_task_gives_its_own_result() {
        let pool = pool(3);
        let spawn = |n| if n % 3 == 0 { pool.spawn(move || n * n) } else { pool.spawn_at(n, move || n * n) };
        let tasks: Vec<_> = (0..1000).map(spawn).collect();
        assert!(tasks.into_iter().map(Task::join).eq((0..1000).map(|n| n * n)));
    }

    #[test]
    fn idle_workers_steal_from_a_busy_one() {
        let pool = pool(4);
        for _ in 0..200 {
            // No task ends until all four run at once, though they have one home.
            let together = Arc::new(Barrier::new(4));
            let spawn = |together: Arc<Barrier>| pool.spawn_at(0, move || together.wait().is_leader());
            let tasks = [(); 4].map(|()| spawn(together.clone()));
            assert_eq!(tasks.map(Task::join).iter().filter(|&&leads| leads).count(), 1);
        }
    }

    #[test]
    fn the_caller_works_while_it_waits() {
        let pool = pool(1);
        let tasks = [(); 3].map(|()| pool.spawn(|| thread::current().id()));
        assert_eq!(tasks.map(Task::join), [thread::current().id(); 3]);
    }

    #[test]
    fn no_wake_up_is_lost() {
        let pool = pool(2);
        assert!((0..5000).all(|n| pool.spawn_at(n, move || n).join() == n));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_worker() {
        let pool = pool(2);
        for _ in 0..2 {
            // The caller joins only once the task runs, so the other worker has it, in both rounds.
            let (started, has_started) = mpsc::channel();
            let task = pool.spawn(move || {
                started.send(()).unwrap();
                panic!("broken")
            });
            has_started.recv().unwrap();
            let panic = catch_unwind(AssertUnwindSafe(|| task.join())).unwrap_err();
            assert_eq!(panic.downcast_ref(), Some(&"broken"));
        }
    }

    #[test]
    fn a_task_may_spawn_and_outlive_the_callers_handle() {
        let pool = pool(1);
        let inner = pool.clone();
        let outer = pool.spawn(move || inner.spawn(|| "done"));
        drop(pool);
        assert_eq!(outer.join().join(), "done");
    }
}
