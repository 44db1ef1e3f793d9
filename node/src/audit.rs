//! Has the replicas of a shard compare their digests, and halts them all if they differ.
//!
//! Only replicas of one release compare. Another may word a reject or lay out a record in another way, and a rolling
//! upgrade must not halt the shard for that.

use std::time::Duration;

use epzilla_catalog::Replicas;
use epzilla_common::rpc::{Answer, Cause, Context};
use epzilla_common::{MemberId, ShardId, service};
use epzilla_protocol::beacon::RELEASE;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::digest::{RangeDigest, Summary};
use crate::node::Node;
use crate::replica::Replica;
use crate::serve::Server;

const COMPARE_EVERY: Duration = Duration::from_millis(500);
const HALT_TRIES: usize = 4;

/// Between the nodes that run replicas of one shard.
#[tarpc::service]
pub trait AuditService {
    async fn compare(request: Compare) -> Answer<Summary>;
    async fn halt(request: Halt) -> Answer<()>;
}

service!("audit" needs Member: AuditServiceRequest => AuditServiceResponse { Compare => Summary, Halt => () });

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compare {
    shard: ShardId,
    from: MemberId,
    summary: Summary,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Halt {
    shard: ShardId,
    report: String,
}

impl AuditService for Server {
    /// A halted replica does not compare, so one that an operator has restarted runs on alone.
    async fn compare(self, _: Context, Compare { shard, from, summary }: Compare) -> Answer<Summary> {
        let replica = self.0.replica(shard).filter(|replica| replica.halted().is_none());
        let replica = replica.ok_or_else(|| Cause::Unavailable.because(format!("{shard} does not run here")))?;
        let mut digest = replica.digest.lock();
        digest.hear(&from, &summary);
        Ok(digest.summary().clone())
    }

    async fn halt(self, _: Context, Halt { shard, report }: Halt) -> Answer<()> {
        if let Some(replica) = self.0.replica(shard) {
            replica.halt(report);
        }
        Ok(())
    }
}

/// Returns the report of a disagreement, once the other replicas have it too.
pub async fn until_dissent(node: &Node, replica: &Replica, shard: ShardId) -> String {
    let (peer, RangeDigest { since, until, .. }) = loop {
        sleep(COMPARE_EVERY).await;
        if !replica.digest.lock().is_confirmed() {
            let request =
                Compare { shard, from: node.member.id().clone(), summary: replica.digest.lock().summary().clone() };
            let exchange = async |peer| {
                let summary = node.member.call(&peer, &request).await;
                summary.inspect(|summary| replica.digest.lock().hear(&peer, summary))
            };
            join_all(peers(node, shard).into_iter().map(exchange)).await;
        }
        if let Some(dissent) = replica.digest.lock().dissent.take() {
            break dissent;
        }
    };
    let (own, since, until) = (node.member.id(), since.0, until.0);
    let report = format!(
        "the replicas on {own} and {peer} disagree on the alerts between positions {since} and {until}, so some of those \
         that were delivered may be wrong. Check that both run the same build on sound memory, and restart first the one \
         that you trust, and then the other"
    );
    let halt = Halt { shard, report };
    let tell = async |peer| {
        for _ in 0..HALT_TRIES {
            if node.member.call(&peer, &halt).await.is_ok() {
                return;
            }
        }
    };
    join_all(peers(node, shard).into_iter().map(tell)).await;
    halt.report
}

/// The shard's other replicas that run this release.
fn peers(node: &Node, shard: ShardId) -> Vec<MemberId> {
    let (topology, directory) = (node.topology(), node.member.directory());
    let is_of_this_release = |id| directory.get(id).is_some_and(|seen| seen.beacon.release == RELEASE);
    let nodes = topology.get::<Replicas>(shard).into_iter().flat_map(Replicas::running);
    nodes.filter(|other| *other != node.member.id() && is_of_this_release(other)).cloned().collect()
}
