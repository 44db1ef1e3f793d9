//! The settings of a system: one TOML file that every role and client reads.
//!
//! Internal to epzilla: this crate has no stable API.

mod address;
mod credentials;
mod file;
mod keys;
mod rules;
#[cfg(test)]
mod tests;
mod values;

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use credentials::{Credentials, MemberSecrets, Secret};
use epzilla_model::Pace;
pub use file::SettingsFile;
pub use values::{MAX_NAME_BYTES, check_name};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Members and clients ignore systems of other names.
    pub name: String,
    /// How many nodes compute each shard.
    pub replicas: usize,
    /// The dispatchers that vote. They found the system once all of them have met.
    pub founders: Vec<String>,
    /// The log and the alerts are kept this long, or up to `retain_bytes` each, whichever is less. See `retention`.
    pub retain: Option<Duration>,
    pub retain_bytes: u64,
    /// How many may follow the alerts at one dispatcher over HTTP, or at one accumulator.
    pub followers: usize,
    pub network: Network,
    pub security: Security,
    pub log: Log,
    pub timing: Timing,
    pub balance: Balance,
    pub limits: Limits,
    /// How many shards a node computes at once. It is no key of the file, since it differs from host to host.
    pub threads: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    /// The address of this host on which members listen, and from which beacons leave.
    pub address: IpAddr,
    pub multicast: SocketAddrV4,
    /// 0 on loopback.
    pub ttl: u32,
    /// `host:port` of some members. If there are any, multicast is not used.
    pub peers: Vec<String>,
    /// What a node's link can carry, for the load index.
    pub bytes_a_second: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Security {
    /// A file that `epzilla keys` has written. In the settings it is relative to their own file.
    pub credentials: Option<PathBuf>,
    /// The holders whose tokens members refuse.
    pub revoked: Vec<String>,
    /// The names under which the HTTP API answers without credentials, besides addresses and `localhost`.
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    /// A barrier follows a change to the log after this long, or after `checkpoint_bytes`.
    pub checkpoint_every: Duration,
    pub checkpoint_bytes: u64,
    /// Producers wait while this much of the log has not reached the accumulators.
    pub backlog_bytes: u64,
    pub segment_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    pub beacon_every: Duration,
    /// A member that has been silent this long is down.
    pub down_after: Duration,
    /// A node that has been down this long loses its shards, and an accumulator its place among those in sync.
    pub replace_after: Duration,
    /// The least gap between two changes that move state between shards.
    pub restructure_gap: Duration,
    /// A stream without `idle_timeout` is silent after its delay, and at least after this.
    pub shortest_silence: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Balance {
    /// Without it, shards move only off nodes that are lost or draining.
    pub enabled: bool,
    /// A node gives work away only if it is this busy, in percent.
    pub above: u8,
    /// A move must save more time within this than it costs.
    pub payback: Duration,
    pub merge_after: Duration,
    /// A cluster gets a spare when its load index has reached this, and has stayed about there for `wake_after`.
    pub wake_at: u8,
    pub wake_after: Duration,
    /// It gives one back when its index has been at most this for `release_after`.
    pub release_at: u8,
    pub release_after: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// The most that a node is to take, where that is less than the operating system allows. 0 for no such limit.
    pub node_memory: u64,
    /// What a shard keeps of the rows that it has for later stages.
    pub crossing_buffer: u64,
    /// A trigger that needs more runs in the background.
    pub pace: Pace,
}

impl Timing {
    /// A member that has been silent this long has missed two beacons. It is not down yet, but others are preferred.
    pub fn quiet_after(&self) -> Duration {
        (self.beacon_every * 5 / 2).min(self.down_after)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "epzilla".into(),
            replicas: 1,
            founders: vec!["dispatcher-1".into()],
            retain: None,
            retain_bytes: 10 << 30,
            followers: 10_000,
            network: Network {
                address: Ipv4Addr::LOCALHOST.into(),
                multicast: SocketAddrV4::new(Ipv4Addr::new(239, 255, 74, 1), 7401),
                ttl: 0,
                peers: Vec::new(),
                bytes_a_second: 125_000_000,
            },
            security: Security::default(),
            log: Log {
                checkpoint_every: Duration::from_secs(30),
                checkpoint_bytes: 128 << 20,
                backlog_bytes: 64 << 20,
                segment_bytes: 32 << 20,
            },
            timing: Timing {
                beacon_every: Duration::from_millis(250),
                down_after: Duration::from_secs(2),
                replace_after: Duration::from_secs(3),
                restructure_gap: Duration::from_secs(1),
                shortest_silence: Duration::from_secs(2),
            },
            balance: Balance {
                enabled: true,
                above: 50,
                payback: Duration::from_secs(60),
                merge_after: Duration::from_secs(5 * 60),
                wake_at: 7,
                wake_after: Duration::from_secs(10),
                release_at: 2,
                release_after: Duration::from_secs(5 * 60),
            },
            limits: Limits {
                node_memory: 0,
                crossing_buffer: 32 << 20,
                pace: Pace { burst: 100_000_000, a_second: 100_000_000, a_position: 10_000 },
            },
            threads: 1,
        }
    }
}

/// Its text names the file, the line and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Settings {
    /// How long something is kept whose readers reach so far back. Unless `retain` is set, that is a day longer.
    pub fn retention(&self, reach: Duration) -> Duration {
        self.retain.unwrap_or(reach.saturating_add(Duration::from_hours(24)))
    }

    /// A subnet in `network.address` becomes this host's address in it.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let mut settings = SettingsFile::read(path)?.complete()?;
        settings.security.credentials = settings.security.credentials.map(|file| path.with_file_name("").join(file));
        Ok(settings)
    }

    /// A file with these settings. It leaves out most defaults.
    pub fn to_toml(&self) -> String {
        SettingsFile::default().rewritten(self)
    }
}
