//! The calls of clients, nodes and accumulators, which any dispatcher answers, and the leader's duties.

mod admission;
mod apply;
mod audit;
mod backfill;
mod backlog;
mod barriers;
mod bottlenecks;
mod connectors;
mod consult;
mod control;
mod decide;
mod decode;
mod drain;
mod feed;
mod history;
mod idle;
mod inquiry;
mod lapses;
mod large_steps;
mod late;
mod past;
mod placement;
mod presence;
mod problems;
mod recovery;
mod refused;
mod relay;
mod replace;
mod runs;
mod servers;
mod silences;
mod stamping;
mod status;
mod submit;
mod symptoms;
mod table_room;
mod vitals;

use std::sync::Arc;

use epzilla_catalog::Catalog;
use epzilla_common::rpc::{Caller, Router};
use epzilla_definitions::Connectors;
use epzilla_member::{Fatal, Member};

use crate::consensus::Consensus;
use crate::state_machine::Applied;

struct Service {
    member: Member,
    consensus: Consensus,
    applied: Arc<Applied>,
    connectors: Option<&'static dyn Connectors>,
    /// For relayed batches, so that they hold up no other call.
    bulk: Caller,
    /// The batches that this dispatcher has taken from clients.
    intake: backlog::ByteLimit,
    /// On the leader: the batches that are proposed and not yet applied.
    queue: backlog::ByteLimit,
    lanes: admission::Lanes,
    schemas: epzilla_definitions::Schemas,
    applies: apply::Applies,
    large_steps: large_steps::LargeSteps,
    history: history::History,
    known_anchors: past::KnownAnchors,
    reading_groups: decide::ReadingGroups,
    deliveries: runs::deliver::Deliveries,
    read_columns: lapses::ReadColumns,
    meter: vitals::Meter,
    recovery: recovery::Recovery,
    stamping: tokio::sync::Mutex<()>,
}

pub fn start(
    member: &Member,
    router: &mut Router,
    consensus: &Consensus,
    applied: &Arc<Applied>,
    connectors: Option<&'static dyn Connectors>,
) {
    let service = Arc::new(Service {
        member: member.clone(),
        consensus: consensus.clone(),
        applied: applied.clone(),
        connectors,
        bulk: member.caller().apart(),
        intake: Default::default(),
        queue: Default::default(),
        lanes: Default::default(),
        schemas: Default::default(),
        applies: Default::default(),
        large_steps: Default::default(),
        history: Default::default(),
        known_anchors: Default::default(),
        reading_groups: Default::default(),
        deliveries: Default::default(),
        read_columns: Default::default(),
        meter: Default::default(),
        recovery: Default::default(),
        stamping: Default::default(),
    });
    servers::add(&service, router);
    member.spawn(vitals::keep(service.clone()));
    member.spawn(history::sweep(service.clone()));
    member.spawn(recovery::watch(service.clone()));
    member.spawn(lead(service));
}

impl Service {
    fn catalog(&self) -> Catalog {
        self.applied.catalog().borrow().clone()
    }
}

/// Does the leader's duties, from scratch in each epoch that this dispatcher leads.
async fn lead(service: Arc<Service>) -> Result<(), Fatal> {
    let mut leadership = service.consensus.leadership();
    loop {
        let Ok(epoch) = leadership.wait_for(|now| now.leads).await.map(|now| now.epoch) else { return Ok(()) };
        let deposed = async { _ = leadership.wait_for(|now| !now.leads || now.epoch != epoch).await };
        tokio::select! {
            biased;
            () = deposed => {}
            () = placement::keep(&service) => {}
            () = presence::keep(&service) => {}
            () = apply::store_plans(&service) => {}
            () = backfill::keep(&service) => {}
            () = runs::keep(&service) => {}
            () = barriers::keep(&service) => {}
            () = idle::keep(&service) => {}
            () = late::keep(&service) => {}
            () = late::horizon::keep(&service) => {}
        }
    }
}
