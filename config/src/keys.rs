//! Every key of the file: where it stands, and how it is read and written.

use std::path::PathBuf;
use std::time::Duration;

use epzilla_model::Pace;
use toml_edit::Value;

use crate::values::{Result, check_name, duration, in_units, in_words, list, number, size, text};
use crate::{Settings, address};

const MILLISECOND: Duration = Duration::from_millis(1);
const MINUTE: Duration = Duration::from_mins(1);
const DAY: Duration = Duration::from_hours(24);
const CENTURY: Duration = DAY.saturating_mul(36_500);
const KIB: u64 = 1 << 10;
/// Of the units of `Pace`, in a second.
const PERCENT_OF_A_CORE: u64 = 10_000_000;

pub struct Key {
    /// `section.key`, or a bare key at the top.
    pub path: &'static str,
    pub read: fn(&mut Settings, &Value) -> Result<()>,
    pub write: fn(&Settings) -> Value,
}

impl Key {
    pub fn section(&self) -> Option<&'static str> {
        self.path.split_once('.').map(|(section, _)| section)
    }

    pub fn name(&self) -> &'static str {
        self.path.split_once('.').map_or(self.path, |(_, name)| name)
    }
}

/// `"path" in field: reader, writer;`
macro_rules! keys {
    ($($path:literal in $($field:ident).+: $read:expr, $write:expr;)*) => {
        pub const KEYS: &[Key] = &[$(Key {
            path: $path,
            read: |settings, value| {
                let read: fn(&Value) -> Result<_> = $read;
                read(value).map(|read| settings.$($field).+ = read)
            },
            write: |settings| $write(settings.$($field).+.to_owned()).into(),
        }),*];
    };
}

keys! {
    "name" in name: |value| check_name(text(value, "shop")?), shown;
    "replicas" in replicas: |value| Ok(number(value, 1..=16)? as usize), |count| count as i64;
    "founders" in founders: |value| list(value, "dispatcher-1", check_name), Value::from_iter;
    "retain" in retain: |value| duration(value, Duration::ZERO..=CENTURY).map(Some), |age: Option<_>| in_words(age.unwrap_or(DAY));
    "retain_size" in retain_bytes: |value| size(value, 0), in_units;
    "max_followers" in followers: |value| Ok(number(value, 1..=1_000_000)? as usize), |count| count as i64;
    "network.address" in network.address: |value| address::own(text(value, "10.0.0.0/24")?), shown;
    "network.multicast" in network.multicast: |value| address::multicast(text(value, "239.255.74.1:7401")?), shown;
    "network.ttl" in network.ttl: |value| number(value, 0..=255), i64::from;
    "network.peers" in network.peers: |value| list(value, "10.0.0.1:7400", address::peer), Value::from_iter;
    "network.capacity" in network.bytes_a_second: |value| size(value, KIB), in_units;
    "security.credentials" in security.credentials: |value| Ok(Some(text(value, "member.toml")?.into())), path;
    "security.revoked" in security.revoked: |value| list(value, "old-till", check_name), Value::from_iter;
    "security.hosts" in security.hosts: |value| list(value, "events.example.org", check_name), Value::from_iter;
    "log.checkpoint_every" in log.checkpoint_every: |value| duration(value, MILLISECOND * 10..=CENTURY), in_words;
    "log.checkpoint_size" in log.checkpoint_bytes: |value| size(value, KIB), in_units;
    "log.backlog_size" in log.backlog_bytes: |value| size(value, KIB), in_units;
    "log.segment_size" in log.segment_bytes: |value| size(value, KIB), in_units;
    "timing.beacon_every" in timing.beacon_every: |value| duration(value, MILLISECOND * 10..=MINUTE), in_words;
    "timing.down_after" in timing.down_after: |value| duration(value, MILLISECOND * 30..=DAY), in_words;
    "timing.replace_after" in timing.replace_after: |value| duration(value, Duration::ZERO..=CENTURY), in_words;
    "timing.restructure_gap" in timing.restructure_gap: |value| duration(value, Duration::ZERO..=DAY), in_words;
    "timing.shortest_silence" in timing.shortest_silence: |value| duration(value, MILLISECOND * 100..=CENTURY), in_words;
    "balance.enabled" in balance.enabled: |value| value.as_bool().ok_or("expected true or false".into()), bool::from;
    "balance.above" in balance.above: |value| Ok(number(value, 1..=100)? as u8), i64::from;
    "balance.payback" in balance.payback: |value| duration(value, Duration::ZERO..=DAY), in_words;
    "balance.merge_after" in balance.merge_after: |value| duration(value, Duration::ZERO..=CENTURY), in_words;
    "balance.wake_at" in balance.wake_at: |value| Ok(number(value, 1..=9)? as u8), i64::from;
    "balance.wake_after" in balance.wake_after: |value| duration(value, Duration::ZERO..=CENTURY), in_words;
    "balance.release_at" in balance.release_at: |value| Ok(number(value, 0..=8)? as u8), i64::from;
    "balance.release_after" in balance.release_after: |value| duration(value, Duration::ZERO..=CENTURY), in_words;
    "limits.node_memory" in limits.node_memory: |value| size(value, 0), in_units;
    "limits.crossing_buffer" in limits.crossing_buffer: |value| size(value, 1 << 20), in_units;
    "limits.trigger_cpu" in limits.pace: pace, |pace: Pace| (pace.a_second / PERCENT_OF_A_CORE) as i64;
}

/// A trigger may save up a second of it.
fn pace(percent: &Value) -> Result<Pace> {
    let a_second = u64::from(number(percent, 1..=1_000)?) * PERCENT_OF_A_CORE;
    Ok(Pace { burst: a_second, a_second, ..Settings::default().limits.pace })
}

fn shown(value: impl ToString) -> String {
    value.to_string()
}

fn path(path: Option<PathBuf>) -> String {
    path.unwrap_or_default().display().to_string()
}

/// What to write in place of an unknown key.
pub fn hint(section: Option<&str>, name: &str) -> String {
    let is_near = |&(distance, _): &(usize, _)| distance <= name.len().div_ceil(3);
    let distance = |known: &str| strsim::osa_distance(&name.to_lowercase(), known);
    let keys = KEYS.iter().map(|key| (distance(key.name()), (key.section() != section, key.section(), key.name())));
    let sections =
        KEYS.iter().filter_map(Key::section).map(|known| (distance(known), (section.is_some(), None, known)));
    match keys.chain(sections).filter(is_near).min().map(|(_, nearest)| nearest) {
        Some((false, _, known)) => format!("did you mean `{known}`?"),
        Some((true, Some(home), known)) => format!("did you mean `{known}` under `[{home}]`?"),
        Some((true, None, known)) => format!("did you mean `{known}`, above the first section?"),
        None => {
            let known: Vec<_> = KEYS.iter().filter(|key| key.section() == section).map(Key::name).collect();
            format!("the keys here are {}", known.join(", "))
        }
    }
}
