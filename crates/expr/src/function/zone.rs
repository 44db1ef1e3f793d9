//! Time zones: the clock on the wall, and the windows that follow it.
//!
//! A window starts whenever the wall clock runs onto a multiple of the size, or is set into another multiple's span.
//! Setting it back within one span starts no window, so that a day has 25 hours; but a window that the repeated time
//! holds whole is repeated too, so that an hour stays an hour. Both edges follow this rule, so windows tile time.

use std::hash::{Hash, Hasher};

use epzilla_model::{Micros, SECOND, Text, Time, read};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::calendar::floor;
use crate::Fault;
use crate::fault::Try;

#[derive(Clone, Debug)]
pub(crate) struct Zone {
    name: Text,
    rules: TimeZone,
}

impl Zone {
    pub fn named(name: &str) -> Try<Self> {
        Ok(Self { name: name.into(), rules: read::zone(name).map_err(Fault::new)? })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the wall clock reads at an instant, as if it were UTC; or `back`, the instant of such a reading.
    pub fn convert(&self, time: Time, back: bool) -> Time {
        if !back {
            return time.plus(self.offset(time));
        }
        // As in PostgreSQL, a reading that occurs twice or never is taken as the later instant.
        let reading = second_of(time);
        let instant = self.rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(reading)).later();
        time.plus(instant.map_or(0, |instant| instant.as_microsecond() - reading.as_microsecond()))
    }

    /// When the wall clock first has a reading, or is set past it.
    pub fn first_instant(&self, reading: Time) -> Time {
        let second = second_of(reading);
        let instant = self.rules.to_ambiguous_timestamp(Offset::UTC.to_datetime(second)).compatible();
        reading.plus(instant.map_or(0, |instant| instant.as_microsecond() - second.as_microsecond()))
    }

    /// `origin` is a reading at which a window starts.
    pub fn window_start(&self, mut time: Time, size: Micros, origin: Micros) -> Time {
        loop {
            let start = self.steady_start(time, size, origin);
            let change = self.rules.preceding(second_of(time.plus(SECOND))).next();
            match change.map(|change| Time(change.timestamp().as_microsecond())) {
                Some(change) if (start..=time).contains(&change) && self.starts_window(change, size, origin) => {
                    return change;
                }
                Some(change) if (start..=time).contains(&change) => time = change.plus(-1),
                _ => return start,
            }
        }
    }

    pub fn window_end(&self, mut time: Time, size: Micros, origin: Micros) -> Time {
        loop {
            let end = self.steady_start(time, size, origin).plus(size);
            let change = self.rules.following(second_of(time)).next();
            match change.map(|change| Time(change.timestamp().as_microsecond())) {
                Some(change) if time < change && change <= end && self.starts_window(change, size, origin) => {
                    return change;
                }
                Some(change) if time < change && change <= end => time = change,
                _ => return end,
            }
        }
    }

    /// Where the window would start if the offset had never changed.
    fn steady_start(&self, time: Time, size: Micros, origin: Micros) -> Time {
        let offset = self.offset(time) - origin;
        floor(time.plus(offset), size).plus(-offset)
    }

    fn starts_window(&self, change: Time, size: Micros, origin: Micros) -> bool {
        let [before, after] = [change.plus(-1), change].map(|time| self.convert(time, false).plus(-origin));
        floor(before, size) != floor(after, size) || after.plus(size - 1) <= before
    }

    fn offset(&self, time: Time) -> Micros {
        Micros::from(self.rules.to_offset(second_of(time)).seconds()) * SECOND
    }
}

/// The second that holds a time, or the nearest that jiff can express.
fn second_of(time: Time) -> Timestamp {
    let second = time.0.div_euclid(SECOND).clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    Timestamp::from_second(second).unwrap_or_default()
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Zone {}

impl Hash for Zone {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::named(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
