//! One shard on this node: what its task has computed, for the handlers to serve.

mod preparing;
mod task;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use epzilla_common::ShardId;
use epzilla_common::host::Host;
use epzilla_model::{Name, Position, Stage};
use epzilla_protocol::load::{Profile, ShardLoad};
use epzilla_protocol::status::{ShardReport, TriggerReport};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::buffer::Buffer;
use crate::compute::Compute;
use crate::consult::SharedCompute;
use crate::crossing::{Leases, Outlet};
use crate::digest::OutputDigest;
use crate::meter::{Meter, PositionCost};
use crate::node::Node;

/// A report waits this long for its turn, and then gives the triggers' figures of the last one.
const REPORT_PATIENCE: Duration = Duration::from_millis(200);
const PROFILE_EVERY: Duration = Duration::from_millis(700);
/// The share of a thread below which nobody asks where the work goes.
const PROFILED_ABOVE: f64 = 0.02;

#[derive(Default)]
pub struct Replica {
    shard: ShardId,
    /// `None` while it starts.
    pub output: watch::Sender<Option<Buffer>>,
    /// The same.
    pub outlet: watch::Sender<Option<Outlet>>,
    pub leases: Mutex<Leases>,
    /// Whether it does not start for that reason.
    pub lacks_memory: AtomicBool,
    pub compute: SharedCompute,
    last_report: Mutex<Figures>,
    pub digest: Mutex<OutputDigest>,
    pub meter: Mutex<Meter>,
    measured: Mutex<Measured>,
    preparations: preparing::Preparations,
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
    state_bytes: u64,
    largest: Vec<(Name, u64)>,
    by_stage: Vec<(Stage, u64)>,
    cost: PositionCost,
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
        self.outlet.send_modify(|_| {});
    }

    /// Makes it compute its output again from the latest checkpoint, unless it is starting anyway.
    pub fn rewind(&self) {
        self.outlet.send_replace(None);
        if self.output.send_if_modified(|buffer| buffer.take().is_some()) {
            self.rewind.notify_one();
        }
    }

    /// Drops the output and the rows that nobody needs.
    pub fn trim(&self, node: &Node) {
        let durable = node.durable();
        self.outlet.send_if_modified(|outlet| {
            outlet.as_mut().filter(|outlet| !outlet.is_empty()).is_some_and(|outlet| {
                let needed = self.leases.lock().first_needed(durable);
                let was_full = outlet.is_full();
                outlet.trim(needed, node.checkpoint().map(|barrier| barrier.position).unwrap_or_default());
                was_full != outlet.is_full()
            })
        });
        self.output.send_if_modified(|buffer| {
            buffer.as_mut().is_some_and(|buffer| {
                let was_full = buffer.is_full();
                buffer.trim(durable);
                was_full != buffer.is_full()
            })
        });
    }

    /// `None` while it starts, and once it has halted.
    pub fn load(&self) -> Option<ShardLoad> {
        let position = self.output.borrow().as_ref().map(Buffer::frontier).filter(|_| self.halted().is_none())?;
        let (busy, measured) = (self.meter.lock().busy(Instant::now()), self.measured.lock());
        let profile = if busy >= PROFILED_ABOVE { measured.profile.clone() } else { Profile::default() };
        let (state_bytes, largest) = (measured.state_bytes, measured.largest.clone());
        Some(ShardLoad {
            shard: self.shard,
            position,
            busy,
            position_cost: measured.cost.seconds(),
            state_bytes,
            largest,
            state_by_stage: measured.by_stage.clone(),
            profile,
            prepared: self.preparations.ready(position),
        })
    }

    /// It blocks, now and then.
    fn measure(&self, compute: &mut Compute) {
        let (now, state_bytes) = (Instant::now(), compute.state_bytes());
        let elapsed = self.measured.lock().at.map_or(PROFILE_EVERY, |at| now - at);
        if elapsed >= PROFILE_EVERY || !self.measured.lock().cost.is_for(compute.slots()) {
            let is_wanted = self.meter.lock().busy(now) >= PROFILED_ABOVE;
            let profile = compute.take_profile(is_wanted, elapsed.max(PROFILE_EVERY).as_secs_f64());
            let (largest, by_stage) = (compute.largest_definitions(), compute.state_by_stage());
            let worked = self.meter.lock().total_at(now);
            let cost = self.measured.lock().cost.after(compute.slots(), compute.position(), worked);
            *self.measured.lock() = Measured { at: Some(now), profile, state_bytes, largest, by_stage, cost };
        } else {
            self.measured.lock().state_bytes = state_bytes;
        }
    }

    pub async fn report(&self, host: &Host) -> ShardReport {
        if let Ok(compute) = tokio::time::timeout(REPORT_PATIENCE, self.compute.clone().lock_owned()).await
            && let Some(report) = host.work(move || compute.as_ref().map(Figures::of)).await
        {
            *self.last_report.lock() = report;
        }
        let position = self.output.borrow().as_ref().map(Buffer::frontier).unwrap_or_default();
        let Figures { mut triggers, last_rejects, warning } = self.last_report.lock().clone();
        let load = self.load();
        if let Some(ShardLoad { busy, profile, .. }) = &load {
            profile.share_out(*busy, &mut triggers);
        }
        ShardReport {
            shard: self.shard,
            position,
            halted: self.halted().cloned(),
            warning,
            load,
            triggers,
            last_rejects,
        }
    }
}
