//! Starts systems, and waits for what they do.

pub mod payments;
mod process;
mod system;
pub mod trades;
pub mod web;

use std::time::{Duration, Instant};

pub use process::{Process, signal};
pub use rustix::process::Signal;
pub use system::System;

/// Far above what anything takes, even on a loaded machine.
const GIVE_UP_AFTER: Duration = Duration::from_secs(90);

/// Asks `condition` until it has a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(start.elapsed() < GIVE_UP_AFTER, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

/// Names the first difference, where `assert_eq` would print thousands of lines.
#[track_caller]
pub fn assert_same_lines(found: &[String], expected: &[String]) {
    let differing = found.iter().zip(expected).position(|(found, expected)| found != expected);
    let at = differing.unwrap_or(found.len().min(expected.len()));
    assert_eq!(found.get(at), expected.get(at), "line {at}, of {} found and {} expected", found.len(), expected.len());
}
