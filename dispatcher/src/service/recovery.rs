//! Notices that an outage has ended. Clocks then wait a little, or the first producer that is back would make the events
//! of all others late.

use std::sync::Arc;
use std::time::Duration;

use epzilla_member::Fatal;
use epzilla_model::Time;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::Service;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Longer than an election takes.
const SHORTEST_OUTAGE: Duration = Duration::from_millis(2_500);
/// Clocks wait for as long as the outage has lasted, up to this.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Recovery(Mutex<Known>);

#[derive(Default)]
struct Known {
    last_served: Option<Instant>,
    /// When the last outage has ended, and until when clocks wait.
    wait: Option<(Time, Instant)>,
}

/// It never returns.
pub async fn watch(service: Arc<Service>) -> Result<(), Fatal> {
    loop {
        service.resumed();
        sleep(LOOK_EVERY).await;
    }
}

impl Service {
    fn takes_events(&self) -> bool {
        self.consensus.leadership().borrow().leader.is_some()
            && self.held_back().or_else(|| self.lack_of_room()).is_none()
    }

    /// As in an entry.
    pub fn resumed(&self) -> Option<Time> {
        let (mut known, now) = (self.recovery.0.lock(), Instant::now());
        if known.last_served.is_none_or(|last| now - last >= LOOK_EVERY / 2) && self.takes_events() {
            let outage = known.last_served.replace(now).map_or(LONGEST_WAIT, |last| now - last);
            if outage >= SHORTEST_OUTAGE {
                known.wait = Some((self.member.host().now(), now + outage.min(LONGEST_WAIT)));
            }
        }
        known.wait.filter(|(_, until)| now < *until).map(|(resumed, _)| resumed)
    }
}
