//! The leader's duty to log where the retained history begins.

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Horizon, Key};
use epzilla_common::LogIndex;
use epzilla_common::rpc::Answer;
use epzilla_definitions::Anchor;
use tokio::time::sleep;

use crate::service::{Service, past};
use crate::state_machine::Command;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// 0 for the log's beginning.
pub fn index_of(anchor: &Anchor) -> LogIndex {
    anchor.checkpoint.as_ref().map_or(LogIndex(0), |barrier| barrier.index)
}

pub async fn keep(service: &Service) {
    let mut logged = LogIndex(0);
    loop {
        let start = service.consensus.checkpoints().due_start(&service.consensus);
        if start > logged && log(service, start).await.is_ok() {
            logged = start;
        }
        sleep(LOOK_EVERY).await;
    }
}

async fn log(service: &Service, start: LogIndex) -> Answer<()> {
    let (past, catalog) = (past::past(service).await?, service.catalog());
    let anchor = past.later.iter().rfind(|anchor| index_of(anchor) <= start).unwrap_or(&past.oldest);
    // The late events that were waiting there will be gone, and only the next checkpoint has them.
    let next = past.later.iter().find(|it| index_of(it) > index_of(anchor));
    let anchor = next.filter(|_| !anchor.arrears.is_empty()).unwrap_or(anchor);
    let watermarks = anchor.clocks.iter().map(|(name, (created, clock))| (name.clone(), (*created, clock.watermark)));
    let (row, mut transaction) = (Horizon { watermarks: watermarks.collect() }, catalog.begin());
    if catalog.get(Key::Only) != Some(&row) {
        transaction.put(row);
        service.append(Command::Transact(Arc::new(transaction.finish()))).await?;
    }
    Ok(())
}
