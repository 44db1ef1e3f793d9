//! How long dispatchers wait for each other, and openraft's settings.

use std::time::Duration;

use epzilla_common::host::Host;
use openraft::{Config, SnapshotPolicy};

pub const HEARTBEAT: Duration = Duration::from_millis(75);
/// A follower that has not heard its leader for this long lacks one, and grants votes again.
pub const LEASE: Duration = Duration::from_millis(400);
/// A leader that has not heard a majority for this long stops saying that it leads.
pub const CUT_OFF: Duration = Duration::from_secs(1);
/// A follower that needs longer than this to apply what was committed does not serve.
pub const FAR_BEHIND: Duration = Duration::from_secs(2);

/// Does work on many `bytes` on another thread, so that it holds up no heartbeat, and spares the rest that detour.
pub async fn work_on<T: Send + 'static>(host: &Host, bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    const INLINE_BYTES: usize = 128 << 10;
    if bytes <= INLINE_BYTES { work() } else { host.work(work).await }
}

pub fn raft_config() -> Config {
    let lease_ms = LEASE.as_millis() as u64;
    Config {
        heartbeat_interval: HEARTBEAT.as_millis() as u64,
        // With its own elections off, openraft takes the first as the time limit of a vote, and the second as the
        // lease.
        election_timeout_min: lease_ms - 1,
        election_timeout_max: lease_ms,
        enable_elect: false,
        enable_leader_restore: Some(false),
        // Checkpoints decide when there is a snapshot and where the log is cut.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        broadcast_submitted_on_append: Some(true),
        max_payload_entries: 4_096,
        api_channel_size: Some(4_096),
        backoff: Some("25ms 50ms ...250ms".into()),
        ..Config::default()
    }
}
