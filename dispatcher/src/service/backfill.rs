//! On the leader: has state built anew once history has been sent. A sender asks for that, unless it has died.

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Catalog, Table};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_definitions::backfill::{rebuild, unbuilt};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::relay::ForLeader;
use super::{Service, apply, past};

/// After so long without another batch, the history counts as complete.
const QUIET: Duration = Duration::from_secs(10);
const TURN_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunRebuild {}

impl ForLeader for RunRebuild {
    async fn serve(self, service: Arc<Service>) -> Answer<Vec<String>> {
        run(&service).await
    }
}

/// A duty of the leader, which never returns.
pub async fn keep(service: &Service) {
    loop {
        let last = |catalog: &Catalog| unbuilt(catalog).next().map(|_| catalog.changed(&[Table::Backfilled]));
        let seen = last(&service.catalog());
        sleep(QUIET).await;
        if seen.is_some() && seen == last(&service.catalog()) {
            _ = run(service).await;
        }
    }
}

async fn run(service: &Service) -> Answer<Vec<String>> {
    let _turn = timeout(TURN_WAIT, service.applies.turn.lock())
        .await
        .map_err(|_| Cause::Busy.because("an apply is under way"))?;
    service.consensus.read_index().await?;
    let catalog = service.catalog();
    if unbuilt(&catalog).next().is_none() {
        return Ok(Vec::new());
    }
    let past = past::past(service).await?;
    let mut plan = service.member.host().work(move || rebuild(&catalog, &past)).await;
    let warnings = std::mem::take(&mut plan.report.warnings);
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    match service.append(apply::command(plan)).await {
        Err(refusal) if refusal.cause == Cause::Conflict => Err(Cause::Busy.because(refusal)),
        outcome => outcome.map(|_| warnings),
    }
}
