//! A client's batch, from its arrival at any dispatcher to its answer.
//!
//! It is decoded against this dispatcher's catalog, which may be behind. That is safe: the state machine takes no batch
//! of another version, and nothing is refused before this dispatcher has caught up.

use std::sync::Arc;

use epzilla_catalog::{Catalog, Input};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::Grant;
use epzilla_model::codec;
use epzilla_protocol::ingest::{ALONE, Payload, Submit, Submitted};

use super::admission::AppendBatch;
use super::relay::unexpected;
use super::{Service, control, decode, lapses};
use crate::state_machine::{Content, Outcome, Receipt, Submission, rejects};

/// Each after the first needs an apply that changes the target at that very moment.
const MAX_DECODINGS: usize = 4;

pub async fn submit(service: Arc<Service>, grant: Arc<Grant>, request: Submit) -> Answer<Submitted> {
    if request.sequence != ALONE {
        service.meter.hear(&service.member, request.producer);
    }
    let _room = service.intake.take(request.bytes()).await?;
    let request = Arc::new(request);
    for attempt in 0..MAX_DECODINGS {
        if attempt > 0 {
            service.catch_up().await?;
        }
        let catalog = service.catalog();
        let content = prepare(&service, &catalog, grant.clone(), &request).await;
        if content.is_err() && attempt == 0 {
            continue;
        }
        let replacement = content.as_ref().ok().filter(|content| content.replace);
        let act =
            replacement.map(|it| service.act(&grant, "send --replace", format!("{}, rows: {}", it.target, it.rows)));
        let submission = Arc::new(Submission { producer: request.producer, sequence: request.sequence, content });
        match service.ask_leader(AppendBatch { submission: submission.clone(), act }).await? {
            Outcome::Acknowledged(receipt) => {
                return Ok(answer(&service, &catalog, &request, submission, receipt).await);
            }
            Outcome::Outdated => {}
            other => return Err(unexpected(&other)),
        }
    }
    Err(Cause::Busy.because(format!("the definition of `{}` keeps changing", request.target)))
}

async fn prepare(
    service: &Arc<Service>,
    catalog: &Catalog,
    grant: Arc<Grant>,
    request: &Arc<Submit>,
) -> Result<Content, String> {
    let (shared, catalog, request) = (service.clone(), catalog.clone(), request.clone());
    let work = move || {
        let input = control::input(&catalog, &request.target)?;
        control::check_writing(&grant, input)?;
        let mut content = decode::content(input, &shared.schemas.of(input)?, &request)?;
        if let Some(survey) = &mut content.survey {
            shared.applied.with(|state_machine| state_machine.trim_survey(&input.name, survey));
        }
        Ok(content)
    };
    service.member.host().work(work).await
}

async fn answer(
    service: &Arc<Service>,
    catalog: &Catalog,
    request: &Submit,
    submission: Arc<Submission>,
    receipt: Receipt,
) -> Submitted {
    let (accepted, late, timing, lapsed) = match receipt {
        Receipt::Taken { accepted, late, timing, lapses } => (accepted, late, timing, lapses),
        Receipt::Refused(message) => return Submitted::Refused(message),
    };
    service.meter.count(accepted);
    let columns = || catalog.get::<Input>(&request.target).map(rejects::column_names).unwrap_or_default();
    let (rejects, parts) = match (&submission.content, timing, &request.payload) {
        (_, Some(timing), Payload::Decoded { batch, columns, .. }) if !request.parts.is_empty() => {
            let (batch, columns, parts) = (batch.clone(), columns.clone(), request.parts.clone());
            let list = move || codec::decode(&batch).map(|batch| timing.parts(&batch, &parts, &columns));
            (Vec::new(), service.member.host().work(list).await.unwrap_or_default())
        }
        // A retry, after its stream was dropped.
        (Err(_), ..) => Default::default(),
        (Ok(content), Some(timing), _) if accepted < content.rows => {
            let (submission, columns) = (submission.clone(), columns());
            let list =
                move || submission.content.iter().flat_map(|it| rejects::of(it, Some(&timing), &columns)).collect();
            (service.member.host().work(list).await, Vec::new())
        }
        (Ok(content), ..) => (content.malformed.clone(), Vec::new()),
    };
    let width = catalog.get::<Input>(&request.target).map_or(0, |input| input.columns.len());
    let is_narrow = matches!(&request.payload, Payload::Decoded { columns, .. } if columns.len() < width);
    let warnings = lapses::describe(service, request.target.clone(), lapsed).await;
    Submitted::Taken { accepted, late, rejects, is_narrow, warnings, parts }
}
