//! On the leader: puts the alerts of background runs into the log, at a rate that leaves it to the producers.

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::Mark;
use epzilla_common::rpc::{Answer, Cause, POLL};
use epzilla_protocol::runs::Deliver;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use crate::service::Service;
use crate::service::relay::{ForLeader, unexpected};
use crate::state_machine::{Command, Outcome};

/// For all runs together.
const BYTES_A_SECOND: f64 = 16e6;

/// Held by the delivery whose turn it is. It has the time before which the next must not be appended.
#[derive(Default)]
pub struct Deliveries(Mutex<Option<Instant>>);

pub async fn deliver(service: Arc<Service>, request: Deliver) -> Answer<Option<Mark>> {
    service.ask_leader(AppendDelivery(Arc::new(request))).await
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct AppendDelivery(Arc<Deliver>);

impl ForLeader for AppendDelivery {
    /// What another replica has delivered already is not appended again.
    async fn serve(self, service: Arc<Service>) -> Answer<Option<Mark>> {
        let turn = timeout(POLL, service.deliveries.0.lock()).await;
        let mut not_before = turn.map_err(|_| Cause::Busy.because("other runs are delivering their alerts"))?;
        let Deliver { run, members, from, to, records, .. } = &*self.0;
        let known = service.applied.with(|state_machine| state_machine.delivered(*run, *members));
        if let Some(known) = known.filter(|known| known.mark != *from || from == to) {
            return Ok(Some(known.mark));
        } else if !records.is_empty() {
            service
                .lack_of_room()
                .or_else(|| service.held_back())
                .map_or(Ok(()), |why| Err(Cause::Busy.because(why)))?;
            sleep_until(not_before.unwrap_or_else(Instant::now)).await;
        }
        let entry = service.stamp(Command::Deliver(self.0));
        *not_before = Some(Instant::now() + Duration::from_secs_f64(entry.bytes() as f64 / BYTES_A_SECOND).min(POLL));
        match service.consensus.propose(entry).await.await?.accepted()? {
            Outcome::Delivered(mark) => Ok(mark),
            other => Err(unexpected(&other)),
        }
    }

    fn bulk_bytes(&self) -> Option<usize> {
        Some(self.0.records.iter().map(|record| record.item.weight()).sum())
    }
}
