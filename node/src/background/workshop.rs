//! Where a node computes a correction: on a thread of its own, at a low priority, in turns with the background runs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use epzilla_catalog::{Barrier, LogStart};
use epzilla_common::LogIndex;
use epzilla_common::host::BackgroundThread;
use epzilla_engine::Watch;
use epzilla_model::Position;
use epzilla_protocol::log::{BackfillBatch, LogPage, ReadBackfill, ReadLog, Wanted};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use tokio::sync::Mutex;

use super::turns::Turn;
use crate::compute::{Error, Origin, Pending, Script, Studio};
use crate::fetch::{Lack, Patience};
use crate::memory::Holder;
use crate::node::Node;

#[derive(Default)]
pub struct Progress {
    /// The position that it has come to.
    pub reached: AtomicU64,
    /// A shard waits for it, so it no longer yields memory.
    pub is_awaited: AtomicBool,
}

pub struct Workshop {
    node: Arc<Node>,
    thread: Mutex<BackgroundThread>,
    turn: Turn,
    progress: Arc<Progress>,
    /// Whether it may pass over a start that is gone. Those of a shard are kept, and its replicas must take the same.
    falls_back: bool,
    is_abandoned: Arc<AtomicBool>,
}

impl Workshop {
    pub fn new(node: &Arc<Node>, progress: Arc<Progress>, falls_back: bool) -> Self {
        let host = node.member.host();
        let (thread, turn) = (Mutex::new(host.background_thread()), node.turns.claim(host.is_real()));
        Self { node: node.clone(), thread, turn, progress, falls_back, is_abandoned: Arc::default() }
    }
}

impl Drop for Workshop {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Relaxed);
    }
}

fn lacking(lack: Lack) -> Error {
    Error::new(match lack {
        Lack::Gone => "no dispatcher has the checkpoint and the log that late events need".into(),
        Lack::Unfit(cause) => cause,
    })
}

impl Studio for Workshop {
    fn reaches<'a>(&'a self, start: &'a LogStart) -> Pending<'a, bool> {
        let first =
            ReadLog { from: LogIndex(0), wanted: Wanted::Streams(Vec::new()), selection: None, reaches_back: true };
        Box::pin(async move {
            Ok(match &start.checkpoint {
                _ if !self.falls_back => true,
                Some(barrier) => self.node.fetch_catalog(barrier, Patience::None).await.is_ok(),
                None => self.page(&first).await.is_ok(),
            })
        })
    }

    fn origin<'a>(&'a self, script: &'a Script, barrier: &'a Barrier) -> Pending<'a, Origin> {
        self.node.fetch_origin(script, barrier.clone(), Patience::None).map_err(lacking).boxed()
    }

    fn page<'a>(&'a self, request: &'a ReadLog) -> Pending<'a, LogPage> {
        self.node.read_retained(request, Patience::None).map_err(lacking).boxed()
    }

    fn batch(&self, index: LogIndex) -> Pending<'_, BackfillBatch> {
        Box::pin(
            async move { self.node.dispatchers.call(&ReadBackfill { index }).await.map_err(|_| lacking(Lack::Gone)) },
        )
    }

    fn work<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Pending<'_, T> {
        Box::pin(async move {
            let thread = self.thread.lock().await;
            self.turn.take().await;
            let outcome = thread.work(work).await;
            self.turn.give_up();
            outcome
        })
    }

    fn watch(&self) -> Option<Watch> {
        let (turn, claim) = (self.turn.clone(), self.node.memory.claim(Holder::Run));
        let (progress, is_abandoned) = (self.progress.clone(), self.is_abandoned.clone());
        Some(Arc::new(move |bytes| {
            turn.let_others_go();
            claim.set(bytes);
            !is_abandoned.load(Relaxed) && (progress.is_awaited.load(Relaxed) || !claim.must_yield())
        }))
    }

    fn report(&self, position: Position, effort: u64) -> BoxFuture<'_, ()> {
        self.node.member.host().pay_for(effort).map(move |()| self.progress.reached.store(position.0, Relaxed)).boxed()
    }
}
