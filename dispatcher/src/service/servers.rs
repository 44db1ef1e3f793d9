//! Which code answers each call of clients, nodes and accumulators, and each that is relayed to the leader.

use std::sync::Arc;

use bytes::Bytes;
use epzilla_catalog::{Audited, Catalog, Input, Mark, Refused, Revoked, Silence};
use epzilla_common::rpc::{Answer, Cause, Context, Router, Serve, grant};
use epzilla_common::security::Access;
use epzilla_common::{Revision, service};
use epzilla_definitions::history;
use epzilla_model::{Digest, Position};
use epzilla_protocol::access::{ListActs, Revoke};
use epzilla_protocol::catalog::{Latest, Transact, Watch};
use epzilla_protocol::connectors::{GetOffsets, Offsets};
use epzilla_protocol::decide::{Decide, Decided};
use epzilla_protocol::definitions::{self, Applied, Apply, GetHistory};
use epzilla_protocol::ingest::{
    Advance, Advanced, Describe, FinishBackfill, GetPlaces, GetPosition, Submit, Submitted,
};
use epzilla_protocol::inquiry::{Findings, Inquire, Opened, ReadFindings};
use epzilla_protocol::log::{BackfillBatch, LogPage, ReadBackfill, ReadLargeStep, ReadLog, StepPiece};
use epzilla_protocol::members::{Drain, Replace};
use epzilla_protocol::runs::{AwaitDelayed, Delayed, Deliver};
use epzilla_protocol::services::{
    AdminService, CatalogService, DecisionService, DefinitionService, IngestService, LargeStepService, LogService,
    PositionService, ProgressService, PulseService, RunService, SinkService,
};
use epzilla_protocol::sinks::{
    AddSilence, DiscardRefused, EndSilence, ListRefused, ListSilences, Offered, Prompt, SetAside,
};
use epzilla_protocol::status::{GetPulse, GetStatus, Pulse, Status};

use super::admission::AppendBatch;
use super::apply::RunApply;
use super::backfill::RunRebuild;
use super::control::Propose;
use super::drain::RunDrain;
use super::past::{self, Anchors, GetAnchors};
use super::relay::{LogEnd, ReadIndex};
use super::replace::RunReplace;
use super::runs::deliver::{self, AppendDelivery};
use super::runs::waiting;
use super::{
    Service, audit, connectors, control, decide, feed, inquiry, large_steps, refused, relay, silences, status, submit,
};
use crate::state_machine::Outcome;

/// What the other dispatchers relay to the leader, and what any asks of the others.
#[tarpc::service]
pub trait LeaderService {
    async fn append_batch(request: AppendBatch) -> Answer<Outcome>;
    async fn propose(request: Propose) -> Answer<Outcome>;
    async fn read_index(request: ReadIndex) -> Answer<LogEnd>;
    async fn run_apply(request: RunApply) -> Answer<Applied>;
    async fn run_drain(request: RunDrain) -> Answer<()>;
    async fn run_replace(request: RunReplace) -> Answer<()>;
    async fn append_delivery(request: AppendDelivery) -> Answer<Option<Mark>>;
    async fn run_rebuild(request: RunRebuild) -> Answer<Vec<String>>;
    async fn get_anchors(request: GetAnchors) -> Answer<Anchors>;
}

service!("leader" needs Member: LeaderServiceRequest => LeaderServiceResponse {
    AppendBatch => Outcome,
    Propose => Outcome,
    ReadIndex => LogEnd,
    RunApply => Applied,
    RunDrain => (),
    RunReplace => (),
    AppendDelivery => Option<Mark>,
    RunRebuild => Vec<String>,
    GetAnchors => Anchors,
});

#[derive(Clone)]
struct Server(Arc<Service>);

pub fn add(service: &Arc<Service>, router: &mut Router) {
    let (server, catalog) = (|| Server(service.clone()), service.applied.catalog());
    router.guard(move |grant| Revoked::check(&catalog.borrow(), grant).map_err(|why| Cause::Denied.because(why)));
    let host = || Some(service.member.host().clone());
    router
        .add(IngestService::serve(server()), Serve::serve)
        .add(DecisionService::serve(server()), Serve::serve)
        .add(PositionService::serve(server()), Serve::serve)
        .add_bulky(host(), DefinitionService::serve(server()), Serve::serve)
        .add(AdminService::serve(server()), Serve::serve)
        .add_bulky(host(), CatalogService::serve(server()), Serve::serve)
        .add(PulseService::serve(server()), Serve::serve)
        .add(LogService::serve(server()), Serve::serve)
        .add(LargeStepService::serve(server()), Serve::serve)
        .add(RunService::serve(server()), Serve::serve)
        .add(ProgressService::serve(server()), Serve::serve)
        .add(SinkService::serve(server()), Serve::serve)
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

    async fn get_places(self, _: Context, request: GetPlaces) -> Answer<Vec<(Digest, Bytes)>> {
        control::places(self.0, &grant(), request).await
    }

    async fn finish_backfill(self, _: Context, _: FinishBackfill) -> Answer<Vec<String>> {
        let grant = grant();
        grant.check(Access::Send).map_err(|why| Cause::Denied.because(why))?;
        let mut warnings = self.0.ask_leader(RunRebuild {}).await?;
        if grant.check(Access::Admin).is_err() && !warnings.is_empty() {
            warnings = vec![
                "some triggers do without the history, since they would lose state; the leader's log names them".into(),
            ];
        }
        Ok(warnings)
    }
}

impl DecisionService for Server {
    async fn decide(self, _: Context, request: Decide) -> Answer<Decided> {
        decide::decide(self.0, &grant(), request).await
    }
}

impl PositionService for Server {
    async fn get_position(self, _: Context, _: GetPosition) -> Answer<Position> {
        Ok(self.0.ask_leader(ReadIndex {}).await?.position)
    }

    async fn await_delayed(self, _: Context, request: AwaitDelayed) -> Answer<Delayed> {
        let owner = grant().readable_owner(request.owner.as_ref()).map_err(|why| Cause::Denied.because(why))?;
        waiting::wait(self.0, AwaitDelayed { owner, ..request }).await
    }
}

impl RunService for Server {
    async fn deliver(self, _: Context, request: Deliver) -> Answer<Option<Mark>> {
        deliver::deliver(self.0, request).await
    }

    async fn read_backfill(self, _: Context, request: ReadBackfill) -> Answer<BackfillBatch> {
        past::read_backfill(self.0, request).await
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

    async fn get_history(self, _: Context, request: GetHistory) -> Answer<Vec<definitions::Revision>> {
        let grant = grant();
        request
            .owner
            .iter()
            .try_for_each(|owner| grant.check_owner(owner))
            .map_err(|why| Cause::Denied.because(why))?;
        let request = GetHistory { owner: grant.limits.owner.clone().or(request.owner), ..request };
        self.0.catch_up().await?;
        let catalog = self.0.catalog();
        Ok(self.0.member.host().work(move || history::list(&catalog, &request)).await)
    }

    async fn inquire(self, _: Context, request: Inquire) -> Answer<Opened> {
        inquiry::inquire(self.0, grant(), request).await
    }

    async fn read_findings(self, _: Context, request: ReadFindings) -> Answer<Findings> {
        inquiry::read_findings(self.0, request).await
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

impl PulseService for Server {
    async fn get_pulse(self, _: Context, _: GetPulse) -> Answer<Pulse> {
        Ok(status::pulse(&self.0))
    }
}

impl LogService for Server {
    async fn read_log(self, _: Context, request: ReadLog) -> Answer<LogPage> {
        feed::read_log(self.0, request).await
    }
}

impl ProgressService for Server {
    async fn get_offsets(self, _: Context, request: GetOffsets) -> Answer<Offsets> {
        connectors::offsets(self.0, request).await
    }

    async fn set_aside(self, _: Context, request: SetAside) -> Answer<()> {
        refused::set_aside(self.0, request).await
    }
}

impl SinkService for Server {
    async fn add_silence(self, _: Context, request: AddSilence) -> Answer<Silence> {
        silences::add(self.0, &grant(), request).await
    }

    async fn end_silence(self, _: Context, request: EndSilence) -> Answer<()> {
        silences::end(self.0, &grant(), request).await
    }

    async fn list_silences(self, _: Context, _: ListSilences) -> Answer<Vec<Silence>> {
        silences::list(self.0, &grant()).await
    }

    async fn list_refused(self, _: Context, request: ListRefused) -> Answer<Vec<Refused>> {
        refused::list(self.0, &grant(), request).await
    }

    async fn discard_refused(self, _: Context, request: DiscardRefused) -> Answer<()> {
        refused::discard(self.0, &grant(), request).await
    }

    async fn prompt(self, _: Context, request: Prompt) -> Answer<Offered> {
        refused::prompt(self.0, &grant(), request).await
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

    async fn append_delivery(self, _: Context, request: AppendDelivery) -> Answer<Option<Mark>> {
        relay::serve(self.0, request).await
    }

    async fn run_rebuild(self, _: Context, request: RunRebuild) -> Answer<Vec<String>> {
        relay::serve(self.0, request).await
    }

    async fn get_anchors(self, _: Context, request: GetAnchors) -> Answer<Anchors> {
        past::anchors(self.0, request).await
    }

    async fn run_replace(self, _: Context, request: RunReplace) -> Answer<()> {
        relay::serve(self.0, request).await
    }
}
