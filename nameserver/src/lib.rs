//! The name server: tells clients which member to use.
//!
//! It keeps only what beacons say and whom it has just sent where, so any number of them may run, and a new one is
//! useful at once.
//!
//! Internal to epzilla: this crate has no stable API.

mod balancer;

use std::sync::Arc;

use balancer::Balancer;
use epzilla_common::Role;
use epzilla_common::rpc::{Answer, Context, Router, Serve};
use epzilla_member::{Fatal, Launch, Member};
use epzilla_protocol::lookup::{Contact, Found, Lookup};
use epzilla_protocol::services::NameService;
use parking_lot::Mutex;
use tokio::time::Instant;

pub async fn run(launch: Launch) -> Result<(), Fatal> {
    let member = Member::open(launch, Role::NameServer).await?;
    member.set_vitals(|vitals| vitals.is_serving = true);
    let mut router = Router::default();
    router.add(NameServer { member: member.clone(), balancer: Arc::default() }.serve(), Serve::serve);
    member.run(router).await
}

#[derive(Clone)]
struct NameServer {
    member: Member,
    balancer: Arc<Mutex<Balancer>>,
}

impl NameService for NameServer {
    async fn lookup(self, _: Context, request: Lookup) -> Answer<Found> {
        Ok(look_up(&self.member, &mut self.balancer.lock(), &request))
    }
}

fn look_up(member: &Member, balancer: &mut Balancer, lookup: &Lookup) -> Found {
    let directory = member.directory();
    let seat = directory.live(Role::NameServer).partition_point(|other| other.id < *member.id());
    let mut members = directory.live(lookup.role);
    balancer.order(Instant::now(), seat, lookup, &mut members);
    let members = members.into_iter().map(|beacon| Contact { id: beacon.id, address: beacon.address }).collect();
    Found { system: member.system(), members }
}
