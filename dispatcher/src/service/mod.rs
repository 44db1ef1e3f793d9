//! The calls of clients, nodes and accumulators, and the leader's duties.

use std::sync::Arc;

use epzilla_common::member::Member;
use epzilla_common::rpc::Router;

use crate::consensus::Consensus;
use crate::ledger::Applied;

pub fn start(_member: &Member, _router: &mut Router, _consensus: &Consensus, _applied: &Arc<Applied>) {
    todo!()
}
