//! Lets a dispatcher put a question to a replica's live state, between two portions of its work.

use std::sync::Arc;
use std::time::Duration;

use epzilla_common::rpc::{Answer, Cause};
use epzilla_protocol::decide::{Consult, Opinion, Replicated};
use tokio::time::{sleep, timeout};

use crate::compute::Compute;
use crate::node::Node;

/// How long a replica gets to come to the position.
const PATIENCE: Duration = Duration::from_millis(700);
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// `None` while it starts. The lock is fair, so a question gets its turn after one portion.
pub type SharedCompute = Arc<tokio::sync::Mutex<Option<Compute>>>;

pub async fn consult(node: &Node, request: Consult) -> Answer<Opinion> {
    let (request, id) = (Arc::new(request), node.member.id());
    let asking = async {
        loop {
            if let Some(mut compute) = lock(node, request.replica).await {
                let (request, now) = (request.clone(), node.member.host().now());
                let work = move || compute.as_mut()?.consult(request.position, &request.matter, now);
                if let Some(opinion) = node.member.host().work(work).await {
                    return opinion.map_err(|cause| Cause::Unavailable.because(cause));
                }
            }
            sleep(LOOK_EVERY).await;
        }
    };
    let behind =
        || Err(Cause::Unavailable.because(format!("{id} has not come to position {} yet", request.position.0)));
    timeout(PATIENCE, asking).await.unwrap_or_else(|_| behind())
}

async fn lock(node: &Node, replica: Replicated) -> Option<tokio::sync::OwnedMutexGuard<Option<Compute>>> {
    let compute = match replica {
        Replicated::Shard(shard) => node.replica(shard)?.compute.clone(),
        Replicated::Run(run) => node.runs.lock().get(&run)?.compute.lock().upgrade()?,
    };
    Some(compute.lock_owned().await)
}
