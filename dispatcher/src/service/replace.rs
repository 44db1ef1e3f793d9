//! Gives a member that has lost its folder its place again. The caller asks again for as long as it is told `Busy`.

use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::{Checkpoint, InSync, Key};
use epzilla_common::rpc::{Answer, Cause};
use epzilla_common::security::Grant;
use epzilla_common::{MemberId, Role};
use epzilla_member::Sighting;
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::members::Replace;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::Service;
use super::relay::ForLeader;
use crate::consensus::types::Voter;
use crate::state_machine::Command;

const BEACON_WAIT: Duration = Duration::from_secs(1);
/// A beacon that is heard this soon after the request may have been waiting to be read.
const STALE_WITHIN: Duration = Duration::from_millis(25);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunReplace {
    pub replace: Replace,
    pub grant: Arc<Grant>,
}

impl ForLeader for RunReplace {
    async fn serve(self, service: Arc<Service>) -> Answer<()> {
        let seen = next_sighting(&service, &self.replace.member).await?;
        match seen.beacon.role {
            Role::Dispatcher => dispatcher(&service, &self.grant, &seen.beacon).await,
            Role::Accumulator => accumulator(&service, &seen.beacon),
            Role::NameServer | Role::Node => Ok(()),
        }
    }
}

/// A member that has just died still counts as live, so only a beacon that comes after the request tells how it is.
async fn next_sighting(service: &Service, id: &MemberId) -> Answer<Sighting> {
    let sighting = service.member.directory().heard_after(id, Instant::now() + STALE_WITHIN);
    let silent = |_| Cause::Busy.because(format!("{id} has not been heard lately"));
    timeout(BEACON_WAIT, sighting).await.map_err(silent)?.ok_or_else(|| {
        Cause::Invalid.because(format!("no member `{id}` is running; first start it under that id, on an empty folder"))
    })
}

/// Once the old voter is out, the new one is taken in like any founder that does not vote yet.
async fn dispatcher(service: &Service, grant: &Grant, beacon: &Beacon) -> Answer<()> {
    let (new, voters) = (Voter::from(beacon), service.consensus.voters());
    if voters.contains(&new) && beacon.vitals.is_serving {
        return Ok(());
    }
    if let Some(old) = voters.into_iter().find(|voter| voter.id == new.id && *voter != new) {
        // A change of the voters is Raft's own entry, which cannot carry the act.
        service.consensus.retire(old).await?;
        let act = service.act(grant, "replace", new.id.to_string());
        service.append_on_record(Command::Transact(Arc::default()), Some(act)).await?;
    }
    Err(Cause::Busy.because(format!("{new} is copying the log, and has reached position {}", beacon.vitals.position.0)))
}

/// It copies the alerts and joins by itself.
fn accumulator(service: &Service, Beacon { id, folder, vitals, .. }: &Beacon) -> Answer<()> {
    let catalog = service.catalog();
    if vitals.is_serving && InSync::holds(&catalog, id, *folder) {
        return Ok(());
    }
    let is_behind = catalog.get(Key::Only).is_some_and(|Checkpoint(barrier)| vitals.position < barrier.position);
    if is_behind && service.member.directory().live(Role::Accumulator).len() == 1 {
        return Err(Cause::Invalid.because(format!(
            "no other accumulator runs from which {id} could copy the alerts; start one that has them, or found a new \
             system with `epzilla replay --restore`"
        )));
    }
    Err(Cause::Busy.because(format!("{id} is copying the alerts, and has reached position {}", vitals.position.0)))
}
