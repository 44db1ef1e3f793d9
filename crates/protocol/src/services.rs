//! The services that one role offers to another or to clients, each with the right that it needs.
//!
//! Each call is described at its request. Services between the members of one role are declared by that role.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_catalog::{Audited, Catalog, Input, Mark, Refused, Silence};
use epzilla_common::rpc::Answer;
use epzilla_common::{Revision, service};
use epzilla_model::{Digest, Name, Position};

use crate::access::{ListActs, Revoke};
use crate::alerts::{AlertPage, CountAlerts, Counted, FindAlerts, FoundAlerts, ReadAlerts};
use crate::catalog::{Latest, Transact, Watch};
use crate::checkpoint::{PartPage, ReadPart};
use crate::connectors::{GetHealth, GetOffsets, Health, Offsets};
use crate::decide::{Consult, Decide, Decided, Opinion};
use crate::definitions::{self, Applied, Apply, GetHistory};
use crate::ingest::{Advance, Advanced, Describe, FinishBackfill, GetPlaces, GetPosition, Submit, Submitted};
use crate::inquiry::{Findings, Inquire, Opened, ReadFindings, StartInquiry, TakeFindings};
use crate::load::{GetLoad, NodeLoad};
use crate::log::{BackfillBatch, LogPage, ReadBackfill, ReadLargeStep, ReadLog, StepPiece};
use crate::lookup::{Found, Lookup};
use crate::members::{Drain, Replace};
use crate::output::{OutputPage, ReadOutput};
use crate::runs::{AwaitDelayed, Delayed, Deliver};
use crate::sinks::{
    AddSilence, DiscardRefused, EndSilence, ListRefused, ListSilences, Offer, Offered, Prompt, SetAside,
};
use crate::status::{GetPulse, GetReport, GetStatus, Pulse, ShardReport, Status};

/// Of a name server.
#[tarpc::service]
pub trait NameService {
    async fn lookup(request: Lookup) -> Answer<Found>;
}

service!("names" needs Any: NameServiceRequest => NameServiceResponse { Lookup => Found });

/// Of a dispatcher, for producers.
#[tarpc::service]
pub trait IngestService {
    async fn submit(request: Submit) -> Answer<Submitted>;
    async fn describe(request: Describe) -> Answer<Input>;
    async fn finish_backfill(request: FinishBackfill) -> Answer<Vec<String>>;
    async fn get_places(request: GetPlaces) -> Answer<Vec<(Digest, Bytes)>>;
}

service!("ingest" needs Write: IngestServiceRequest => IngestServiceResponse {
    Submit => Submitted,
    Describe => Input,
    FinishBackfill => Vec<String>,
    GetPlaces => Vec<(Digest, Bytes)>,
});

/// Of a dispatcher, for those who must know an event's alerts before they act.
#[tarpc::service]
pub trait DecisionService {
    async fn decide(request: Decide) -> Answer<Decided>;
}

service!("decisions" needs Subscribe: DecisionServiceRequest => DecisionServiceResponse { Decide => Decided });

/// Of a dispatcher, for whoever must know how far the log has come.
#[tarpc::service]
pub trait PositionService {
    async fn get_position(request: GetPosition) -> Answer<Position>;
    async fn await_delayed(request: AwaitDelayed) -> Answer<Delayed>;
}

service!("position" needs Any: PositionServiceRequest => PositionServiceResponse {
    GetPosition => Position,
    AwaitDelayed => Delayed,
});

/// Of a dispatcher, for those who change the rules.
#[tarpc::service]
pub trait DefinitionService {
    async fn apply(request: Apply) -> Answer<Applied>;
    async fn get_status(request: GetStatus) -> Answer<Status>;
    async fn get_history(request: GetHistory) -> Answer<Vec<definitions::Revision>>;
    async fn inquire(request: Inquire) -> Answer<Opened>;
    async fn read_findings(request: ReadFindings) -> Answer<Findings>;
}

service!("definitions" needs Apply: DefinitionServiceRequest => DefinitionServiceResponse {
    Apply => Applied,
    GetStatus => Status,
    GetHistory => Vec<definitions::Revision>,
    Inquire => Opened,
    ReadFindings => Findings,
});

/// Of a dispatcher, for nodes.
#[tarpc::service]
pub trait LargeStepService {
    async fn read_large_step(request: ReadLargeStep) -> Answer<Option<StepPiece>>;
}

service!("large-steps" needs Member: LargeStepServiceRequest => LargeStepServiceResponse {
    ReadLargeStep => Option<StepPiece>,
});

/// Of a dispatcher, for the nodes that compute background runs.
#[tarpc::service]
pub trait RunService {
    async fn deliver(request: Deliver) -> Answer<Option<Mark>>;
    async fn read_backfill(request: ReadBackfill) -> Answer<BackfillBatch>;
}

service!("runs" needs Member: RunServiceRequest => RunServiceResponse {
    Deliver => Option<Mark>,
    ReadBackfill => BackfillBatch,
});

/// Of a dispatcher, for operators.
#[tarpc::service]
pub trait AdminService {
    async fn advance(request: Advance) -> Answer<Vec<Advanced>>;
    async fn drain(request: Drain) -> Answer<()>;
    async fn replace(request: Replace) -> Answer<()>;
    async fn revoke(request: Revoke) -> Answer<()>;
    async fn list_acts(request: ListActs) -> Answer<Vec<Audited>>;
}

service!("admin" needs Admin: AdminServiceRequest => AdminServiceResponse {
    Advance => Vec<Advanced>,
    Drain => (),
    Replace => (),
    Revoke => (),
    ListActs => Vec<Audited>,
});

/// Of a dispatcher, for members.
#[tarpc::service]
pub trait CatalogService {
    async fn watch(request: Watch) -> Answer<Option<Catalog>>;
    async fn latest(request: Latest) -> Answer<Catalog>;
    async fn transact(request: Transact) -> Answer<Revision>;
}

service!("catalog" needs Member: CatalogServiceRequest => CatalogServiceResponse {
    Watch => Option<Catalog>,
    Latest => Catalog,
    Transact => Revision,
});

/// Of a dispatcher, for its own HTTP API.
#[tarpc::service]
pub trait PulseService {
    async fn get_pulse(request: GetPulse) -> Answer<Pulse>;
}

service!("pulse" needs Member: PulseServiceRequest => PulseServiceResponse { GetPulse => Pulse });

/// Of a dispatcher, for nodes and accumulators.
#[tarpc::service]
pub trait LogService {
    async fn read_log(request: ReadLog) -> Answer<LogPage>;
}

service!("log" needs Member: LogServiceRequest => LogServiceResponse { ReadLog => LogPage });

/// Of a dispatcher, for those who look after sinks.
#[tarpc::service]
pub trait SinkService {
    async fn add_silence(request: AddSilence) -> Answer<Silence>;
    async fn end_silence(request: EndSilence) -> Answer<()>;
    async fn list_silences(request: ListSilences) -> Answer<Vec<Silence>>;
    async fn list_refused(request: ListRefused) -> Answer<Vec<Refused>>;
    async fn discard_refused(request: DiscardRefused) -> Answer<()>;
    async fn prompt(request: Prompt) -> Answer<Offered>;
}

service!("sinks" needs Apply: SinkServiceRequest => SinkServiceResponse {
    AddSilence => Silence,
    EndSilence => (),
    ListSilences => Vec<Silence>,
    ListRefused => Vec<Refused>,
    DiscardRefused => (),
    Prompt => Offered,
});

/// Of a dispatcher, for sources and sinks.
#[tarpc::service]
pub trait ProgressService {
    async fn get_offsets(request: GetOffsets) -> Answer<Offsets>;
    async fn set_aside(request: SetAside) -> Answer<()>;
}

service!("progress" needs Member: ProgressServiceRequest => ProgressServiceResponse {
    GetOffsets => Offsets,
    SetAside => (),
});

/// Of a dispatcher or a node.
#[tarpc::service]
pub trait CheckpointService {
    async fn read_part(request: ReadPart) -> Answer<PartPage>;
}

service!("checkpoints" needs Member: CheckpointServiceRequest => CheckpointServiceResponse { ReadPart => PartPage });

/// Of a node, for accumulators.
#[tarpc::service]
pub trait OutputService {
    async fn read_output(request: ReadOutput) -> Answer<OutputPage>;
}

service!("output" needs Member: OutputServiceRequest => OutputServiceResponse { ReadOutput => OutputPage });

/// Of a node, for dispatchers.
#[tarpc::service]
pub trait ReportService {
    async fn get_report(request: GetReport) -> Answer<Vec<ShardReport>>;
    async fn get_load(request: GetLoad) -> Answer<NodeLoad>;
}

service!("reports" needs Member: ReportServiceRequest => ReportServiceResponse {
    GetReport => Vec<ShardReport>,
    GetLoad => NodeLoad,
});

/// Of a node, for the dispatchers that have a client's question.
#[tarpc::service]
pub trait QuestionService {
    async fn consult(request: Consult) -> Answer<Opinion>;
    async fn start_inquiry(request: StartInquiry) -> Answer<()>;
    async fn take_findings(request: TakeFindings) -> Answer<Findings>;
}

service!("questions" needs Member: QuestionServiceRequest => QuestionServiceResponse {
    Consult => Opinion,
    StartInquiry => (),
    TakeFindings => Findings,
});

/// Of an accumulator, for subscribers.
#[tarpc::service]
pub trait AlertService {
    async fn read_alerts(request: ReadAlerts) -> Answer<AlertPage>;
    async fn find_alerts(request: FindAlerts) -> Answer<FoundAlerts>;
    async fn count_alerts(request: CountAlerts) -> Answer<Counted>;
}

service!("alerts" needs Subscribe: AlertServiceRequest => AlertServiceResponse {
    ReadAlerts => AlertPage,
    FindAlerts => FoundAlerts,
    CountAlerts => Counted,
});

/// Of a dispatcher or an accumulator, about the connectors that it runs.
#[tarpc::service]
pub trait ConnectorService {
    async fn get_health(request: GetHealth) -> Answer<BTreeMap<Name, Health>>;
}

service!("connectors" needs Member: ConnectorServiceRequest => ConnectorServiceResponse {
    GetHealth => BTreeMap<Name, Health>,
});

/// Of an accumulator, for dispatchers.
#[tarpc::service]
pub trait OfferService {
    async fn offer(request: Offer) -> Answer<Offered>;
}

service!("offers" needs Member: OfferServiceRequest => OfferServiceResponse { Offer => Offered });
