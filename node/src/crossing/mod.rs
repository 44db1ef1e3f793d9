//! Carries rows from the replicas of one shard to those of a later stage.
//!
//! The reader pulls, and names a position, which means the same at every replica. A replica that no longer has the rows
//! computes them again from the latest checkpoint, but only if the reader finds them nowhere else.

mod intake;
mod outlet;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use epzilla_common::rpc::{Answer, Cause, Context, POLL};
use epzilla_common::{MemberId, ShardId, service};
use epzilla_model::{Position, SlotRange};
pub use intake::Intake;
pub use outlet::{Leases, Outlet};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::compute::Incoming;
use crate::node::Node;
use crate::serve::{self, Server};

#[tarpc::service]
pub trait CrossingService {
    async fn read_rows(request: ReadRows) -> Answer<Incoming>;
}

service!("crossings" needs Member: CrossingServiceRequest => CrossingServiceResponse { ReadRows => Incoming });

/// A long poll, answered once the replica has passed `from`. `Gone` says that it no longer has the rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadRows {
    shard: ShardId,
    slots: SlotRange,
    from: Position,
    reader: (MemberId, ShardId),
    plea: Plea,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Plea {
    /// The reader has no room for them yet. It is answered at once, with nothing.
    Keep,
    Give,
    /// The replica is to start again for them, if need be.
    Insist,
}

impl CrossingService for Server {
    async fn read_rows(self, _: Context, request: ReadRows) -> Answer<Incoming> {
        read_rows(&self.0, request).await
    }
}

async fn read_rows(node: &Arc<Node>, ReadRows { shard, slots, from, reader, plea }: ReadRows) -> Answer<Incoming> {
    let deadline = Instant::now() + POLL;
    let replica = serve::replica(node, shard, deadline).await?;
    replica.leases.lock().renew(reader, from);
    replica.trim(node);
    let nothing = || Ok(Incoming { frontier: from, ..Incoming::default() });
    if plea == Plea::Keep {
        return nothing();
    } else if replica.lacks_memory.load(Relaxed) {
        return Err(Cause::Unavailable.because(format!("{shard} waits for memory here")));
    }
    let mut outlet = replica.outlet.subscribe();
    loop {
        let has_answer = |outlet: &Option<Outlet>| {
            outlet.as_ref().is_some_and(|outlet| outlet.frontier() > from) || replica.halted().is_some()
        };
        if timeout_at(deadline, outlet.wait_for(has_answer)).await.is_err() {
            return nothing();
        } else if let Some(cause) = replica.halted() {
            return Err(serve::halted(shard, cause));
        }
        let Some(stretch) = outlet.borrow().as_ref().map(|outlet| outlet.read(from)) else { continue };
        match stretch {
            Some(stretch) => return Ok(stretch.pick(slots)),
            None if plea == Plea::Insist && node.checkpoint().is_none_or(|barrier| barrier.position <= from) => {
                replica.rewind()
            }
            None => return Err(Cause::Gone.because(format!("{shard} no longer has the rows of position {}", from.0))),
        }
    }
}
