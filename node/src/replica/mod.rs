//! One shard on this node: what its task has computed, for the handlers to serve.

mod task;

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use epzilla_common::host::Host;
use epzilla_common::{LogIndex, ShardId};
use epzilla_model::{Name, Position};
use epzilla_protocol::load::{Profile, ShardLoad};
use epzilla_protocol::status::{ShardReport, TriggerReport};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::buffer::Buffer;
use crate::compute::Compute;
use crate::digest::OutputDigest;
use crate::meter::Meter;
use crate::node::Node;

/// Twice as many as can be pending, since this node may hear late of a complete checkpoint.
const MOST_SAVED_PARTS: usize = 8;
/// A report waits this long for its turn, and then gives the triggers' figures of the last one.
const REPORT_PATIENCE: Duration = Duration::from_millis(200);
const PROFILE_EVERY: Duration = Duration::from_millis(700);
/// The share of a thread below which nobody asks where the work goes.
const PROFILED_ABOVE: f64 = 0.02;
/// About what a row of state takes in a part.
const ROW_BYTES: usize = 48;

#[derive(Default)]
pub struct Replica {
    shard: ShardId,
    /// `None` while it starts.
    pub output: watch::Sender<Option<Buffer>>,
    /// By barrier.
    saved: watch::Sender<BTreeMap<LogIndex, Bytes>>,
    /// The lock is fair, so a report gets its turn after one portion.
    compute: Arc<tokio::sync::Mutex<Option<Compute>>>,
    last_report: Mutex<Figures>,
    pub digest: Mutex<OutputDigest>,
    pub meter: Mutex<Meter>,
    measured: Mutex<Measured>,
    halted: OnceLock<String>,
    rewind: Notify,
    stop: Notify,
}

/// The part of a report that needs the shard's state.
#[derive(Clone, Default)]
struct Figures {
    triggers: Vec<TriggerReport>,
    last_rejects: Vec<(Name, Position)>,
    warning: Option<String>,
}

impl Figures {
    fn of(compute: &Compute) -> Self {
        Self { triggers: compute.report(), last_rejects: compute.last_rejects(), warning: compute.warning() }
    }
}

#[derive(Default)]
struct Measured {
    at: Option<Instant>,
    profile: Profile,
    state_rows: usize,
    part_bytes: usize,
}

impl Replica {
    pub fn start(node: &Arc<Node>, shard: ShardId) -> Arc<Self> {
        let replica = Arc::new(Self { shard, ..Self::default() });
        node.member.spawn(task::run(node.clone(), replica.clone()));
        replica
    }

    pub fn stop(&self) {
        self.stop.notify_one();
    }

    /// Why it cannot go on.
    pub fn halted(&self) -> Option<&String> {
        self.halted.get()
    }

    pub fn halt(&self, cause: String) {
        self.halted.get_or_init(|| {
            tracing::error!(shard = %self.shard, "the replica has halted until this node is restarted: {cause}");
            cause
        });
        self.stop();
        // Readers that wait for output turn to another replica at once.
        self.output.send_modify(|_| {});
    }

    /// Makes it compute its output again from the latest checkpoint, unless it is starting anyway.
    pub fn rewind(&self) {
        if self.output.send_if_modified(|buffer| buffer.take().is_some()) {
            self.rewind.notify_one();
        }
    }

    /// Drops output before `durable`.
    pub fn trim(&self, durable: Position) {
        self.output.send_if_modified(|buffer| {
            buffer.as_mut().is_some_and(|buffer| {
                let was_full = buffer.is_full();
                buffer.trim(durable);
                was_full != buffer.is_full()
            })
        });
    }

    /// Waits until it has saved its part at this barrier.
    pub async fn part(&self, barrier: LogIndex) -> Bytes {
        let mut saved = self.saved.subscribe();
        let part = saved.wait_for(|saved| saved.contains_key(&barrier)).await.map(|saved| saved[&barrier].clone());
        match part {
            Ok(part) => part,
            Err(_) => pending().await,
        }
    }

    fn keep_part(&self, barrier: LogIndex, part: Bytes) {
        self.measured.lock().part_bytes = part.len();
        self.saved.send_modify(|saved| {
            saved.insert(barrier, part);
            if saved.len() > MOST_SAVED_PARTS {
                saved.pop_first();
            }
        });
    }

    /// The checkpoint at this barrier is complete.
    pub fn forget_parts(&self, complete: LogIndex) {
        self.saved.send_modify(|saved| saved.retain(|barrier, _| *barrier > complete));
    }

    /// `None` while it starts, and once it has halted.
    pub fn load(&self) -> Option<ShardLoad> {
        let position = self.output.borrow().as_ref().map(Buffer::frontier).filter(|_| self.halted().is_none())?;
        let (busy, measured) = (self.meter.lock().busy(Instant::now()), self.measured.lock());
        let state_bytes = measured.part_bytes.max(ROW_BYTES * measured.state_rows) as u64;
        let profile = if busy >= PROFILED_ABOVE { measured.profile.clone() } else { Profile::default() };
        Some(ShardLoad { shard: self.shard, position, busy, state_bytes, profile })
    }

    /// It blocks, now and then.
    fn measure(&self, compute: &mut Compute) {
        let now = Instant::now();
        if self.measured.lock().at.is_none_or(|at| now - at >= PROFILE_EVERY) {
            let is_wanted = self.meter.lock().busy(now) >= PROFILED_ABOVE;
            let (profile, state_rows) = compute.take_profile(is_wanted);
            let mut measured = self.measured.lock();
            *measured = Measured { at: Some(now), profile, state_rows, ..*measured };
        }
    }

    pub async fn report(&self, host: &Host) -> ShardReport {
        if let Ok(compute) = tokio::time::timeout(REPORT_PATIENCE, self.compute.clone().lock_owned()).await
            && let Some(report) = host.work(move || compute.as_ref().map(Figures::of)).await
        {
            *self.last_report.lock() = report;
        }
        let position = self.output.borrow().as_ref().map(Buffer::frontier).unwrap_or_default();
        let Figures { triggers, last_rejects, warning } = self.last_report.lock().clone();
        ShardReport {
            shard: self.shard,
            position,
            halted: self.halted().cloned(),
            warning,
            load: self.load(),
            triggers,
            last_rejects,
        }
    }
}
