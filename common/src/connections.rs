//! Bounds a listener's connections, in such a way that idle ones cannot keep others out.
//!
//! A full listener does not refuse the newcomer, which may be a health check or a member. It closes the connection that
//! has been quiet for longest. A client that was only resting connects again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use tokio_util::task::AbortOnDropHandle;

/// For the log's files, and for connections that the member makes itself.
const OTHER_FILES: usize = 256;

/// Dropping it closes all.
pub struct Connections {
    most: usize,
    open: Vec<(Activity, AbortOnDropHandle<()>)>,
    /// Counts the uses of all connections, and so orders them.
    uses: Arc<AtomicU64>,
    /// Those that have ended are forgotten when there are this many.
    sweep_at: usize,
}

/// How one connection is used.
#[derive(Clone)]
pub struct Activity(Arc<Shared>);

struct Shared {
    uses: Arc<AtomicU64>,
    last_use: AtomicU64,
    is_pinned: AtomicBool,
}

impl Activity {
    /// A request has come.
    pub fn touch(&self) {
        self.0.last_use.store(self.0.uses.fetch_add(1, Relaxed), Relaxed);
    }

    /// A pinned connection is closed last. It is for one that serves without requests, and has a limit of its own.
    pub fn pin(&self, is_pinned: bool) {
        self.0.is_pinned.store(is_pinned, Relaxed);
    }
}

impl Connections {
    /// It keeps fewer than `wanted` if the process may not open so many files. A member has up to two listeners.
    pub fn new(wanted: usize) -> Self {
        let most = wanted.min(most_files().saturating_sub(OTHER_FILES) / 2).max(1);
        Self { most, open: Vec::new(), uses: Arc::default(), sweep_at: 0 }
    }

    pub fn most(&self) -> usize {
        self.most
    }

    /// Runs a new connection's conversation in a task.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(&mut self, converse: impl FnOnce(Activity) -> F) {
        if self.open.len() >= self.sweep_at.min(self.most) {
            self.open.retain(|(_, task)| !task.is_finished());
            self.sweep_at = 2 * self.open.len();
        }
        if self.open.len() >= self.most {
            let rank = |Activity(it): &Activity| (it.is_pinned.load(Relaxed), it.last_use.load(Relaxed));
            let quietest = (0..self.open.len()).min_by_key(|&at| rank(&self.open[at].0));
            drop(self.open.swap_remove(quietest.unwrap_or_default()));
        }
        let activity =
            Activity(Arc::new(Shared { uses: self.uses.clone(), last_use: 0.into(), is_pinned: false.into() }));
        activity.touch();
        self.open.push((activity.clone(), AbortOnDropHandle::new(tokio::spawn(converse(activity)))));
    }
}

/// Lets the process open as many files as its hard limit allows. The usual soft limit of 1,024 is too few.
pub fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
}

fn most_files() -> usize {
    #[cfg(unix)]
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return limit.try_into().unwrap_or(usize::MAX);
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_newcomer_takes_the_place_of_the_quietest_that_is_not_pinned() {
        let mut connections = Connections::new(3);
        let mut open = || {
            let (mut seen, (alive, ended)) = (None, oneshot::channel::<()>());
            connections.spawn(|activity| {
                seen = Some(activity);
                async move {
                    let _alive = alive;
                    std::future::pending().await
                }
            });
            (seen.unwrap(), ended)
        };
        let (mut pinned, mut busy, quiet) = (open(), open(), open());
        pinned.0.pin(true);
        busy.0.touch();
        let mut newcomer = open();
        assert!(quiet.1.await.is_err());
        for (_, ended) in [&mut pinned, &mut busy, &mut newcomer] {
            assert_eq!(ended.try_recv(), Err(oneshot::error::TryRecvError::Empty));
        }
    }
}
