//! Between the system's instants and the standard library's. No clock is read here.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use epzilla_model::Time;

/// Rounds down to a microsecond. `None` outside the years that an event may carry.
pub fn from_std(time: SystemTime) -> Option<Time> {
    let nanos = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    let time = Time(nanos.div_euclid(1_000).try_into().ok()?);
    (Time::EARLIEST..=Time::LATEST).contains(&time).then_some(time)
}

/// The nearest that an event may carry.
pub fn clamped(time: SystemTime) -> Time {
    from_std(time).unwrap_or(if time < UNIX_EPOCH { Time::EARLIEST } else { Time::LATEST })
}

/// An alert's. `None` outside the years that an event may carry.
pub fn of_alert(time: Option<Time>) -> Option<SystemTime> {
    time.filter(|time| (Time::EARLIEST..=Time::LATEST).contains(time)).and_then(to_std)
}

/// `None` if this platform cannot hold it.
pub fn to_std(time: Time) -> Option<SystemTime> {
    let distance = Duration::from_micros(time.0.unsigned_abs());
    if time.0 < 0 { UNIX_EPOCH.checked_sub(distance) } else { UNIX_EPOCH.checked_add(distance) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instants_on_both_sides_of_1970_come_back_the_same() {
        for time in [Time(-1), Time(0), Time(1_500_001), Time::LATEST] {
            assert_eq!(to_std(time).and_then(from_std), Some(time));
        }
        assert_eq!(from_std(UNIX_EPOCH - Duration::from_nanos(100)), Some(Time(-1)));
        assert_eq!(to_std(Time::LATEST.plus(1)).and_then(from_std), None);
    }
}
