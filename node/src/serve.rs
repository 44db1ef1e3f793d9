//! The calls that a node answers: a shard's output, its parts of checkpoints, how it is doing, and clients' questions.

use std::sync::Arc;

use epzilla_common::ShardId;
use epzilla_common::rpc::{Answer, Cause, Context, POLL, Refusal, Router, Serve};
use epzilla_protocol::checkpoint::{Part, PartPage, ReadPart};
use epzilla_protocol::decide::{Consult, Opinion};
use epzilla_protocol::inquiry::{Findings, StartInquiry, TakeFindings};
use epzilla_protocol::load::{GetLoad, NodeLoad};
use epzilla_protocol::output::{OutputPage, ReadOutput};
use epzilla_protocol::services::{CheckpointService, OutputService, QuestionService, ReportService};
use epzilla_protocol::status::{GetReport, ShardReport};
use futures::future::join_all;
use tokio::time::{Instant, timeout_at};

use crate::audit::AuditService;
use crate::buffer::{Buffer, ReadOutcome};
use crate::crossing::CrossingService;
use crate::node::Node;
use crate::replica::Replica;
use crate::{consult, inquiry};

#[derive(Clone)]
pub struct Server(pub Arc<Node>);

pub fn add_services(node: &Arc<Node>, router: &mut Router) {
    let server = || Server(node.clone());
    router
        .add(OutputService::serve(server()), Serve::serve)
        .add(CheckpointService::serve(server()), Serve::serve)
        .add(ReportService::serve(server()), Serve::serve)
        .add(QuestionService::serve(server()), Serve::serve)
        .add(CrossingService::serve(server()), Serve::serve)
        .add(AuditService::serve(server()), Serve::serve);
}

impl OutputService for Server {
    async fn read_output(self, _: Context, request: ReadOutput) -> Answer<OutputPage> {
        read_output(self.0, request).await
    }
}

impl CheckpointService for Server {
    async fn read_part(self, _: Context, request: ReadPart) -> Answer<PartPage> {
        read_part(self.0, request).await
    }
}

impl QuestionService for Server {
    async fn consult(self, _: Context, request: Consult) -> Answer<Opinion> {
        consult::consult(&self.0, request).await
    }

    async fn start_inquiry(self, _: Context, request: StartInquiry) -> Answer<()> {
        inquiry::start(&self.0, request)
    }

    async fn take_findings(self, _: Context, TakeFindings(request): TakeFindings) -> Answer<Findings> {
        inquiry::take_findings(&self.0, request).await
    }
}

impl ReportService for Server {
    async fn get_report(self, _: Context, _: GetReport) -> Answer<Vec<ShardReport>> {
        let replicas: Vec<_> = self.0.replicas.borrow().values().cloned().collect();
        Ok(join_all(replicas.iter().map(|replica| replica.report(self.0.member.host()))).await)
    }

    async fn get_load(self, _: Context, _: GetLoad) -> Answer<NodeLoad> {
        let shards = self.0.replicas.borrow().values().filter_map(|replica| replica.load()).collect();
        Ok(NodeLoad { shards, runs: self.0.runs.lock().values().map(|replica| replica.load()).collect() })
    }
}

async fn read_output(node: Arc<Node>, request: ReadOutput) -> Answer<OutputPage> {
    let (deadline, from) = (Instant::now() + POLL, request.from);
    node.note_durable(&request.reader, request.durable);
    let replica = replica(&node, request.shard, deadline).await?;
    replica.trim(&node);
    let mut output = replica.output.subscribe();
    loop {
        let has_answer = |buffer: &Option<Buffer>| {
            buffer.as_ref().is_some_and(|buffer| buffer.has_passed(from)) || replica.halted().is_some()
        };
        let is_over = timeout_at(deadline, output.wait_for(has_answer)).await.is_err();
        let reading = output.borrow().as_ref().map(|buffer| buffer.read(from));
        match (reading, replica.halted()) {
            (Some(ReadOutcome::Page(page)), _) => return Ok(page),
            (_, Some(cause)) => return Err(halted(request.shard, cause)),
            (Some(ReadOutcome::Dropped), _) => recompute(&node, &replica, &request)?,
            _ if !is_over => {}
            (Some(ReadOutcome::NotYet), _) => return Ok(OutputPage { records: Vec::new(), next: from }),
            (None, _) => return Err(Cause::Unavailable.because(format!("{} is starting here", request.shard))),
        }
    }
}

/// Rewinds the replica for a reader that asks for output which it does not have, or says why not.
fn recompute(node: &Node, replica: &Replica, request: &ReadOutput) -> Answer<()> {
    let (shard, position) = (request.shard, request.from.position);
    match node.note_durable(&request.reader, request.durable) {
        // It has read on at another replica since it asked. `Gone` would make it doubt its own log.
        Some(durable) if position < durable => {
            Err(Cause::Unavailable.because(format!("{} has position {} already", request.reader, position.0)))
        }
        Some(_) if node.checkpoint().is_none_or(|barrier| barrier.position <= position) => {
            replica.rewind();
            Ok(())
        }
        _ => Err(Cause::Gone.because(format!("the output of {shard} at position {} is no longer kept", position.0))),
    }
}

async fn read_part(node: Arc<Node>, ReadPart { barrier, part, held, offset, .. }: ReadPart) -> Answer<PartPage> {
    match node.checkpoint().map(|complete| complete.index) {
        Some(complete) if complete > barrier => {
            return Err(
                Cause::Gone.because(format!("the checkpoint at entry {complete} has replaced that at {barrier}"))
            );
        }
        Some(complete) if complete == barrier => {
            return Err(Cause::Unavailable.because(format!("the dispatchers hold the checkpoint at entry {barrier}")));
        }
        _ => {}
    }
    let deadline = Instant::now() + POLL;
    let replica =
        if let Part::Shard(shard) = part { Some((shard, replica(&node, shard, deadline).await?)) } else { None };
    let layer = async { node.saved.get(barrier, part).await.layer(held).await };
    match timeout_at(deadline, layer).await {
        Ok(Some((layer, is_on_top))) => Ok(PartPage::of(&layer, is_on_top, offset)),
        Ok(None) => Err(Cause::Unavailable.because("it has saved only what has changed since a later checkpoint")),
        Err(_) => match replica.as_ref().and_then(|(shard, replica)| Some((shard, replica.halted()?))) {
            Some((shard, cause)) => Err(halted(*shard, cause)),
            None => Err(Cause::Unavailable.because(format!("{part:?} has not reached entry {barrier} here"))),
        },
    }
}

/// The caller may have heard of a placement before this node has, so it waits.
pub async fn replica(node: &Node, shard: ShardId, deadline: Instant) -> Answer<Arc<Replica>> {
    _ = timeout_at(deadline, node.replicas.subscribe().wait_for(|replicas| replicas.contains_key(&shard))).await;
    node.replica(shard).ok_or_else(|| Cause::Unavailable.because(format!("{} does not run {shard}", node.member.id())))
}

pub fn halted(shard: ShardId, cause: &str) -> Refusal {
    Cause::Unavailable.because(format!("the replica of {shard} has halted: {cause}"))
}
