//! Plans a query or a `why`, gives it to the node that has the least to do, and passes that node's findings on.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use epzilla_catalog::{Checkpoint, Key};
use epzilla_common::Role;
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::{Access, Grant};
use epzilla_definitions::Facts;
use epzilla_definitions::inquiry::{self, Planned, Refused};
use epzilla_protocol::inquiry::{Findings, Inquire, Opened, Question, ReadFindings, StartInquiry, TakeFindings, Task};

use super::{Service, apply, past};

pub async fn inquire(service: Arc<Service>, grant: Arc<Grant>, Inquire { id, question }: Inquire) -> Answer<Opened> {
    // It shows events, as a trigger's alerts would.
    grant.check(Access::Subscribe).map_err(|lack| Cause::Denied.because(lack))?;
    service.catch_up().await?;
    let (past, member, connectors) = (past::past(&service).await?, &service.member, service.connectors);
    let (catalog, end, now) = (service.catalog(), past.position, member.host().now());
    let latest = past.later.last().unwrap_or(&past.oldest).checkpoint.clone();
    let checkpoint =
        catalog.get::<Checkpoint>(Key::Only).map(|it| it.0.clone()).filter(|it| it.position <= end).or(latest);
    let plan = move || match &question {
        Question::Why(why) => inquiry::why(&catalog, why, &past, &grant),
        Question::Query(query) => {
            let facts = Facts { connectors, is_confined: grant.limits.owner.is_some(), now, past, ..Facts::default() };
            inquiry::query(&catalog, query, facts, &grant)
        }
    };
    let planned =
        member.host().work(|| catch_unwind(AssertUnwindSafe(plan))).await.map_err(|_| apply::planner_has_failed())?;
    let Planned { task, triggers, types, warnings, notes, is_short } = planned.map_err(|refused| match refused {
        Refused::Invalid(why) => Cause::Invalid.because(why),
        Refused::Denied(why) => Cause::Denied.because(why),
    })?;
    let is_back_test = matches!(&task, Task::Query(task) if task.live.is_some());
    let (request, mut nodes) = (StartInquiry { id, end, checkpoint, task }, member.directory().live(Role::Node));
    nodes.sort_by_key(|node| node.vitals.load.busy);
    let mut refusal = Cause::Unavailable.because("no node is up");
    for node in nodes {
        match service.bulk.call(node.address, &request).await {
            Ok(()) => return Ok(Opened { node: node.id, triggers, types, is_back_test, warnings, notes, is_short }),
            Err(busy) if busy.cause == Cause::Busy => refusal = busy,
            Err(_) if refusal.cause == Cause::Busy => {}
            Err(other) => refusal = Cause::Unavailable.because(other),
        }
    }
    Err(refusal)
}

pub async fn read_findings(service: Arc<Service>, request: ReadFindings) -> Answer<Findings> {
    let lost = || Cause::Gone.because(format!("{}, which computed it, is down; ask again", request.node));
    let node = service.member.directory().get(&request.node).filter(|seen| seen.is_live).ok_or_else(lost)?;
    service.bulk.call(node.beacon.address, &TakeFindings(request)).await.map_err(|refusal| match refusal.cause {
        Cause::Unreachable => Cause::Unavailable.because(refusal),
        _ => refusal,
    })
}
