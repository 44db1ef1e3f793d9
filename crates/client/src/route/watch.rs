//! Tells a member that is frozen or cut off from one that is at work on a call.

use std::net::SocketAddr;
use std::time::Duration;

use epzilla_common::rpc::{Caller, Cause, PATIENCE, Ping, Refusal};
use epzilla_protocol::definitions::Apply;
use tokio::time::{sleep, timeout};

const PING_EVERY: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
pub struct Limits {
    /// For the answer of a member that shows signs of life.
    pub answer: Duration,
    /// For a sign of life.
    pub silence: Duration,
}

impl Limits {
    pub const ORDINARY: Self = Self { answer: PATIENCE, silence: Duration::from_millis(700) };

    /// A dispatcher answers in time, if only that it is still at work. Planning a great many triggers slows its pings.
    pub fn for_apply(request: &Apply) -> Self {
        let bytes = request.files.iter().map(|file| file.text.len()).sum();
        Self { answer: PATIENCE + Self::for_batch(bytes).answer, silence: Duration::from_secs(2) }
    }

    /// Allows a second more for each MiB.
    pub fn for_batch(bytes: usize) -> Self {
        Self { answer: PATIENCE + Duration::from_secs(bytes as u64 >> 20), ..Self::ORDINARY }
    }
}

/// Ends when it is no use to wait any longer for a call that is under way.
pub async fn until_overdue(pinger: Caller, member: SocketAddr, limits: Limits) -> Refusal {
    let silence = async {
        loop {
            sleep(PING_EVERY).await;
            match pinger.call_within(member, &Ping {}, limits.silence).await {
                Err(refusal) if refusal.cause == Cause::Unreachable => return refusal,
                _ => {}
            }
        }
    };
    let overdue = |_| Cause::Unreachable.because(format!("{member} did not answer within {:.1?}", limits.answer));
    timeout(limits.answer, silence).await.unwrap_or_else(overdue)
}
