//! Has a replica's corrections computed before their handover, so that it need not stop there.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use epzilla_catalog::{Correction, Key, Shard};
use epzilla_model::{Digest, Position};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::Replica;
use crate::background::workshop::{Progress, Workshop};
use crate::buffer::Buffer;
use crate::compute::{Brief, Finding, work_off};
use crate::node::Node;

/// While it has yet to come to where one was planned.
const LOOK_EVERY: Duration = Duration::from_millis(20);
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// By number.
#[derive(Default)]
pub struct Preparations(Mutex<BTreeMap<u64, Preparation>>);

/// Dropping it ends the work.
struct Preparation {
    digest: Digest,
    progress: Arc<Progress>,
    /// Where the replica was when it was last asked. Under load nothing is ever level with it.
    goal: Position,
    findings: oneshot::Receiver<Vec<Finding>>,
}

impl Preparation {
    fn begin(node: &Arc<Node>, brief: Arc<Brief>) -> Self {
        let ((mut sender, findings), progress) = (oneshot::channel(), Arc::<Progress>::default());
        let own =
            Self { digest: brief.digest, progress: progress.clone(), goal: brief.correction.planned_at, findings };
        let shared = node.clone();
        node.member.spawn(async move {
            tokio::select! {
                biased;
                () = sender.closed() => {}
                findings = persist(&shared, &brief, &progress) => drop(sender.send(findings)),
            }
            Ok(())
        });
        own
    }
}

async fn persist(node: &Arc<Node>, brief: &Arc<Brief>, progress: &Arc<Progress>) -> Vec<Finding> {
    let mut pause = RETRY_AFTER;
    loop {
        match work_off(brief, &Workshop::new(node, progress.clone(), false)).await {
            Ok(findings) => return findings.unwrap_or_default(),
            Err(error) if error.is_cancelled => tracing::warn!("late events wait, because the node is short of memory"),
            Err(error) => tracing::warn!("late events wait: {error}"),
        }
        progress.reached.store(0, Relaxed);
        sleep(pause).await;
        pause = (2 * pause).min(16 * RETRY_AFTER);
    }
}

impl Preparations {
    /// Those that have caught up with a replica that is now at `position`.
    pub fn ready(&self, position: Position) -> Vec<u64> {
        let has_caught_up = |(number, it): (&u64, &mut Preparation)| {
            (it.progress.reached.load(Relaxed) >= std::mem::replace(&mut it.goal, position).0).then_some(*number)
        };
        self.0.lock().iter_mut().filter_map(has_caught_up).collect()
    }

    /// At the handover. `None` if the work has panicked.
    pub async fn findings(&self, node: &Arc<Node>, brief: Arc<Brief>) -> Option<Vec<Finding>> {
        let prepared = self.0.lock().remove(&brief.correction.number).filter(|it| it.digest == brief.digest);
        let preparation = prepared.unwrap_or_else(|| Preparation::begin(node, brief));
        preparation.progress.is_awaited.store(true, Relaxed);
        preparation.findings.await.ok()
    }
}

pub async fn keep(node: &Arc<Node>, replica: &Replica) -> Infallible {
    let mut topology = node.dispatchers.topology();
    loop {
        let catalog = topology.borrow_and_update().clone().unwrap_or_default();
        let position = replica.output.borrow().as_ref().map(Buffer::frontier);
        let is_ahead = |row: &&Correction| row.handover.is_none_or(|handover| position <= Some(handover));
        replica.preparations.0.lock().retain(|number, _| catalog.get(Key::Number(*number)).filter(is_ahead).is_some());
        let group = catalog.get::<Shard>(replica.shard).map(|shard| shard.shard_group);
        let is_own = |row: &&Correction| row.handover.is_none() && group.is_some_and(|it| row.groups.contains(&it));
        let mut is_pending = false;
        for row in catalog.all().filter(is_own) {
            if replica.preparations.0.lock().contains_key(&row.number) {
                continue;
            }
            let (slot, row) = (replica.compute.clone().lock_owned().await, Arc::new(row.clone()));
            let brief = move || slot.as_ref().filter(|it| it.is_settled_after(row.planned_at)).map(|it| it.brief(&row));
            match node.member.host().work(brief).await {
                Some(brief) => {
                    _ = replica.preparations.0.lock().insert(brief.correction.number, Preparation::begin(node, brief))
                }
                None => is_pending = true,
            }
        }
        _ = timeout(if is_pending { LOOK_EVERY } else { Duration::from_secs(10) }, topology.changed()).await;
    }
}
