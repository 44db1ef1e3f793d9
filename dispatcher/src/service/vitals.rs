//! The load that this dispatcher announces, by which name servers spread clients.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use epzilla_catalog::Draining;
use epzilla_common::ProducerId;
use epzilla_member::{Fatal, Member};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Service;
use crate::state_machine::StateMachine;

/// A producer counts as a client for this long after its last batch.
const CLIENT_FOR: Duration = Duration::from_secs(5);
const MAX_CLIENTS: usize = 16_384;
const RATE_OVER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Meter {
    heard: Mutex<BTreeMap<ProducerId, Instant>>,
    /// Since the rate was last worked out.
    events: AtomicU64,
}

impl Meter {
    pub fn hear(&self, member: &Member, producer: ProducerId) {
        let mut heard = self.heard.lock();
        let has_room = heard.len() < MAX_CLIENTS || heard.contains_key(&producer);
        if has_room && heard.insert(producer, Instant::now()).is_none() {
            member.set_vitals(|vitals| vitals.clients = heard.len() as u32);
        }
    }

    pub fn count(&self, events: u64) {
        self.events.fetch_add(events, Ordering::Relaxed);
    }

    fn clients(&self) -> u32 {
        let (mut heard, now) = (self.heard.lock(), Instant::now());
        heard.retain(|_, last| now - *last < CLIENT_FOR);
        heard.len() as u32
    }
}

pub async fn keep(service: Arc<Service>) -> Result<(), Fatal> {
    let (mut since, mut rate) = (Instant::now(), 0);
    loop {
        if since.elapsed() >= RATE_OVER {
            rate = (service.meter.events.swap(0, Ordering::Relaxed) as f64 / since.elapsed().as_secs_f64()) as u64;
            since = Instant::now();
        }
        let now = (service.meter.clients(), rate, service.applied.with(StateMachine::position));
        service.member.set_vitals(|vitals| (vitals.clients, vitals.events_a_second, vitals.position) = now);
        let draining = service
            .catalog()
            .get(service.member.id())
            .map(|row: &Draining| row.concerns(service.member.beacon().vitals.run));
        service.consensus.set_draining(draining == Some(true));
        sleep(service.member.settings().timing.beacon_every).await;
    }
}
