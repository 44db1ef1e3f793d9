//! One replica of a background run on this node.
//!
//! It has a thread of its own, at a low priority. One position may take it any time and any memory, so the engine
//! calls a *watch* after each millisecond or so of work. There it lets other runs have their turn, and gives up if it
//! is no longer wanted or the node runs short of memory. Giving up is always safe: it can start again from its origins,
//! and drops the alerts that are in the log already.

pub mod catch_up;
mod outbox;
mod task;
mod turns;
mod warm_up;
pub mod workshop;

use std::sync::{Arc, Weak};
use std::time::Duration;

use epzilla_catalog::Run;
use epzilla_model::Position;
use epzilla_protocol::runs::{RunLoad, RunState};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
pub use turns::Turns;

use crate::compute::Compute;
use crate::meter::Meter;
use crate::node::Node;

/// Its speed is that of about this much work.
const SPEED_WINDOW: Duration = Duration::from_secs(2);

pub struct RunReplica {
    /// As when it was started. Only its origins change after that.
    pub run: Run,
    pub meter: Mutex<Meter>,
    /// That of its present attempt.
    pub compute: Mutex<Weak<tokio::sync::Mutex<Option<Compute>>>>,
    load: Mutex<RunLoad>,
    /// How long it had worked and how far it had come, one to two windows ago and since.
    milestones: Mutex<[(Duration, Position); 2]>,
    stop: Notify,
}

impl RunReplica {
    pub fn start(node: &Arc<Node>, run: Run) -> Arc<Self> {
        let (load, (meter, compute, milestones, stop)) =
            (RunLoad { run: run.id, ..RunLoad::default() }, Default::default());
        let replica = Arc::new(Self { run, meter, compute, load: Mutex::new(load), milestones, stop });
        node.member.spawn(task::run(node.clone(), replica.clone()));
        replica
    }

    pub fn stop(&self) {
        self.stop.notify_one();
    }

    pub fn load(&self) -> RunLoad {
        let (now, load, meter) = (Instant::now(), self.load.lock().clone(), self.meter.lock());
        let [(worked, position), _] = *self.milestones.lock();
        let worked = Some(meter.total_at(now) - worked).filter(|worked| *worked >= SPEED_WINDOW / 2);
        let speed = worked.map(|worked| load.position.0.saturating_sub(position.0) as f64 / worked.as_secs_f64());
        let busy = meter.busy(now);
        let triggers =
            load.triggers.into_iter().map(|it| epzilla_protocol::status::TriggerReport { busy: busy * it.busy, ..it });
        RunLoad { busy, speed, triggers: triggers.collect(), ..load }
    }

    fn begin_at(&self, position: Position) {
        *self.milestones.lock() = [(self.meter.lock().total_at(Instant::now()), position); 2];
        self.reach(position);
        self.load.lock().state = RunState::Running;
    }

    fn reach(&self, position: Position) {
        let (worked, mut milestones) = (self.meter.lock().total_at(Instant::now()), self.milestones.lock());
        if worked - milestones[1].0 >= SPEED_WINDOW {
            *milestones = [milestones[1], (worked, position)];
        }
        drop(milestones);
        self.load.lock().position = position;
    }
}
