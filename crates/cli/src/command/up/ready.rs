//! Waits until a system can do all that it was started for, asking as any client would.

use std::time::Duration;

use epzilla_common::Role;
use epzilla_common::host::Host;
use epzilla_common::rpc::{Answer, Caller, Cause, Identity, POLL};
use epzilla_config::Settings;
use epzilla_protocol::beacon::probe;
use epzilla_protocol::lookup::Lookup;
use epzilla_protocol::status::{GetStatus, MemberStatus, State, Status};
use tokio::time::{Instant, sleep};

use super::shape::Planned;
use crate::console;

const ASK_EVERY: Duration = Duration::from_millis(40);
/// There is no limit to the wait, since a long log takes long to read again.
const EXPLAIN_EVERY: Duration = Duration::from_secs(10);

/// Returns the console's address.
pub async fn wait(host: &Host, settings: &Settings, planned: &[Planned]) -> String {
    let caller = Caller::new(host.clone(), Identity::new(&settings.name));
    let mut explained = Instant::now();
    loop {
        let lack = match status(host, &caller, settings).await {
            Ok(Status { members, problems, .. }) => {
                let Some(lack) = planned.iter().find_map(|member| lack(member, &members)) else {
                    return epzilla_gateway::view::http_address(&members).unwrap_or_default();
                };
                [vec![lack], problems].concat().join("; ")
            }
            Err(refusal) => refusal.message,
        };
        if explained.elapsed() >= EXPLAIN_EVERY {
            console::note(format_args!("still starting: {lack}"));
            explained = Instant::now();
        }
        sleep(ASK_EVERY).await;
    }
}

async fn status(host: &Host, caller: &Caller, settings: &Settings) -> Answer<Status> {
    let no = |role: Role| Cause::Unavailable.because(format!("no {role} is live"));
    let beacons = probe(host, settings, POLL).await?;
    let names = beacons.iter().find(|beacon| beacon.role == Role::NameServer).ok_or_else(|| no(Role::NameServer))?;
    let found = caller.call(names.address, &Lookup { role: Role::Dispatcher, settles: false }).await?;
    let dispatcher = found.members.first().ok_or_else(|| no(Role::Dispatcher))?;
    caller.call(dispatcher.address, &GetStatus::default()).await
}

/// What keeps this member, or its group, from being ready.
fn lack(Planned { id, role, cluster, .. }: &Planned, members: &[MemberStatus]) -> Option<String> {
    let mut live = members.iter().filter(|member| member.state != State::Down);
    let Some(beacon) = live.clone().find(|member| member.id.0 == *id).and_then(|member| member.beacon.as_ref()) else {
        return Some(format!("{id} is not live"));
    };
    let keeps_a_log = matches!(role, Role::Dispatcher | Role::Accumulator);
    if beacon.system.is_none() || keeps_a_log && !beacon.vitals.is_serving {
        return Some(format!("{id} has not caught up"));
    }
    let has_leader = live.any(|member| member.leads && member.role == *role && member.cluster == *cluster);
    (!has_leader && (keeps_a_log || cluster.is_some())).then(|| format!("the group of {id} has no leader"))
}
