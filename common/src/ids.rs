//! The names and numbers by which members, systems, shards, log entries and alerts are told apart.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident($inner:ty) shown $format:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!($format, self.0))
            }
        }
    )*};
}

numbers! {
    /// Minted when a system is founded or restored. Every call, folder and cursor carries it.
    SystemId(u64) shown "{:016x}";
    /// An entry's place in the replicated log. One entry spans any number of positions.
    LogIndex(u64) shown "{}";
    /// Counts the catalog's transactions.
    Revision(u64) shown "{}";
    /// Counts a group's leaders.
    Epoch(u64) shown "{}";
    /// Counted from 1.
    ShardId(u32) shown "s{}";
    /// Of a background run. Every replica of the shard that begins it works out the same.
    RunId(u64) shown "r{:016x}";
    /// Chosen at random by a client, for one sequence of batches.
    ProducerId(u128) shown "{:032x}";
}

/// The name that a member was started with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(pub String);

impl From<&str> for MemberId {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    NameServer,
    Dispatcher,
    Node,
    Accumulator,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::NameServer => "nameserver",
            Self::Dispatcher => "dispatcher",
            Self::Node => "node",
            Self::Accumulator => "accumulator",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A place in the alert log, which is the same at every accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cursor {
    pub system: SystemId,
    /// The alerts and rejects before it, since the system began.
    pub count: u64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.system.0, self.count)
    }
}

impl FromStr for Cursor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('-').filter(|(system, _)| system.len() == 16);
        let cursor = parts.and_then(|(system, count)| {
            Some(Self { system: SystemId(u64::from_str_radix(system, 16).ok()?), count: count.parse().ok()? })
        });
        cursor.ok_or_else(|| format!("`{text}` is not a cursor; one looks like 5c0f1e7a9b3d42c6-17"))
    }
}
