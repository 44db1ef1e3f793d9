//! Which code answers each call of clients, nodes and accumulators, and each that is relayed to the leader.

use std::sync::Arc;

use epzilla_catalog::{Audited, Catalog, Input, Revoked};
use epzilla_common::rpc::{Answer, Cause, Context, Router, Serve, grant};
use epzilla_common::{Revision, service};
use epzilla_model::Position;
use epzilla_protocol::access::{ListActs, Revoke};
use epzilla_protocol::catalog::{Latest, Transact, Watch};
use epzilla_protocol::connectors::{GetOffsets, Offsets};
use epzilla_protocol::definitions::{Applied, Apply};
use epzilla_protocol::ingest::{Advance, Advanced, Describe, GetPosition, Submit, Submitted};
use epzilla_protocol::log::{LogPage, ReadLargeStep, ReadLog, StepPiece};
use epzilla_protocol::members::{Drain, Replace};
use epzilla_protocol::services::{
    AdminService, CatalogService, DefinitionService, IngestService, LargeStepService, LogService, OffsetService,
    PositionService,
};
use epzilla_protocol::status::{GetStatus, Status};

use super::admission::AppendBatch;
use super::apply::RunApply;
use super::control::Propose;
use super::drain::RunDrain;
use super::relay::{LogEnd, ReadIndex};
use super::replace::RunReplace;
use super::{Service, audit, connectors, control, feed, large_steps, relay, status, submit};
use crate::state_machine::Outcome;

/// What the other dispatchers relay to the leader.
#[tarpc::service]
pub trait LeaderService {
    async fn append_batch(request: AppendBatch) -> Answer<Outcome>;
    async fn propose(request: Propose) -> Answer<Outcome>;
    async fn read_index(request: ReadIndex) -> Answer<LogEnd>;
    async fn run_apply(request: RunApply) -> Answer<Applied>;
    async fn run_drain(request: RunDrain) -> Answer<()>;
    async fn run_replace(request: RunReplace) -> Answer<()>;
}

service!("leader" needs Member: LeaderServiceRequest => LeaderServiceResponse {
    AppendBatch => Outcome,
    Propose => Outcome,
    ReadIndex => LogEnd,
    RunApply => Applied,
    RunDrain => (),
    RunReplace => (),
});

#[derive(Clone)]
struct Server(Arc<Service>);

pub fn add(service: &Arc<Service>, router: &mut Router) {
    let (server, catalog) = (|| Server(service.clone()), service.applied.catalog());
    router.guard(move |grant| Revoked::check(&catalog.borrow(), grant).map_err(|why| Cause::Denied.because(why)));
    let host = || Some(service.member.host().clone());
    router
        .add(IngestService::serve(server()), Serve::serve)
        .add(PositionService::serve(server()), Serve::serve)
        .add_bulky(host(), DefinitionService::serve(server()), Serve::serve)
        .add(AdminService::serve(server()), Serve::serve)
        .add_bulky(host(), CatalogService::serve(server()), Serve::serve)
        .add(LogService::serve(server()), Serve::serve)
        .add(LargeStepService::serve(server()), Serve::serve)
        .add(OffsetService::serve(server()), Serve::serve)
        .add(LeaderService::serve(server()), Serve::serve);
}

impl LargeStepService for Server {
    async fn read_large_step(self, _: Context, request: ReadLargeStep) -> Answer<Option<StepPiece>> {
        large_steps::read(self.0, request).await
    }
}

impl IngestService for Server {
    async fn submit(self, _: Context, request: Submit) -> Answer<Submitted> {
        submit::submit(self.0, grant(), request).await
    }

    async fn describe(self, _: Context, request: Describe) -> Answer<Input> {
        control::describe(self.0, &grant(), request).await
    }
}

impl PositionService for Server {
    async fn get_position(self, _: Context, _: GetPosition) -> Answer<Position> {
        Ok(self.0.ask_leader(ReadIndex {}).await?.position)
    }
}

impl DefinitionService for Server {
    async fn apply(self, _: Context, request: Apply) -> Answer<Applied> {
        grant().check_owner(&request.owner).map_err(|why| Cause::Denied.because(why))?;
        self.0.ask_leader(RunApply { apply: Arc::new(request), grant: grant() }).await
    }

    async fn get_status(self, _: Context, request: GetStatus) -> Answer<Status> {
        status::status(self.0, grant().limits.owner.clone().or(request.owner)).await
    }
}

impl AdminService for Server {
    async fn advance(self, _: Context, request: Advance) -> Answer<Vec<Advanced>> {
        control::advance(self.0, &grant(), request).await
    }

    async fn drain(self, _: Context, drain: Drain) -> Answer<()> {
        self.0.ask_leader(RunDrain { drain, grant: grant() }).await
    }

    async fn replace(self, _: Context, replace: Replace) -> Answer<()> {
        self.0.ask_leader(RunReplace { replace, grant: grant() }).await
    }

    async fn revoke(self, _: Context, request: Revoke) -> Answer<()> {
        audit::revoke(self.0, &grant(), request).await
    }

    async fn list_acts(self, _: Context, request: ListActs) -> Answer<Vec<Audited>> {
        audit::list(self.0, request).await
    }
}

impl CatalogService for Server {
    async fn watch(self, _: Context, request: Watch) -> Answer<Option<Catalog>> {
        control::watch(self.0, request).await
    }

    async fn latest(self, _: Context, request: Latest) -> Answer<Catalog> {
        control::latest(self.0, request).await
    }

    async fn transact(self, _: Context, request: Transact) -> Answer<Revision> {
        control::transact(self.0, request).await
    }
}

impl LogService for Server {
    async fn read_log(self, _: Context, request: ReadLog) -> Answer<LogPage> {
        feed::read_log(self.0, request).await
    }
}

impl OffsetService for Server {
    async fn get_offsets(self, _: Context, request: GetOffsets) -> Answer<Offsets> {
        connectors::offsets(self.0, request).await
    }
}

impl LeaderService for Server {
    async fn append_batch(self, _: Context, request: AppendBatch) -> Answer<Outcome> {
        relay::serve(self.0, request).await
    }

    async fn propose(self, _: Context, request: Propose) -> Answer<Outcome> {
        relay::serve(self.0, request).await
    }

    async fn read_index(self, _: Context, request: ReadIndex) -> Answer<LogEnd> {
        relay::serve(self.0, request).await
    }

    async fn run_apply(self, _: Context, request: RunApply) -> Answer<Applied> {
        relay::serve(self.0, request).await
    }

    async fn run_drain(self, _: Context, request: RunDrain) -> Answer<()> {
        relay::serve(self.0, request).await
    }

    async fn run_replace(self, _: Context, request: RunReplace) -> Answer<()> {
        relay::serve(self.0, request).await
    }
}
