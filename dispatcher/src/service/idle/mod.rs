//! The leader's duty to move the clocks of silent streams.
//!
//! Time counts only while an event could have been taken: the leader is confirmed by a majority, is not frozen, and
//! does not hold producers back. A new leader counts from zero. So an outage fires no false absence.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_catalog::{Catalog, Input};
use epzilla_model::{Micros, Name, SchemaKind, Time};
use tokio::time::{Instant, sleep_until, timeout};

use super::Service;
use crate::state_machine::{Command, IdleTick, Stream};

const STEPS_A_TIMEOUT: u32 = 8;
const SHORTEST_STEP: Duration = Duration::from_millis(50);
const LONGEST_STEP: Duration = Duration::from_secs(1);
/// A round that takes this much longer than its step was held up, and does not count.
const STALL: Duration = Duration::from_millis(500);

pub async fn keep(service: &Service) {
    let (mut silences, mut changes, mut last) = (Silences::default(), service.applied.catalog(), Instant::now());
    loop {
        let shortest = timeouts(&changes.borrow_and_update()).map(|(_, timeout)| step(timeout)).min();
        let Some(step) = shortest else {
            _ = changes.changed().await;
            last = Instant::now();
            continue;
        };
        sleep_until(last + step).await;
        let is_accepting = service.held_back().or_else(|| service.lack_of_room()).is_none()
            && matches!(timeout(STALL, service.consensus.read_index()).await, Ok(Ok(())));
        let passed = last.elapsed();
        last += passed;
        let counted = if is_accepting && passed <= step + STALL { passed } else { Duration::ZERO };
        let ticks = service
            .applied
            .with(|state_machine| silences.pass(&state_machine.catalog, state_machine.streams(), counted));
        if !ticks.is_empty() {
            // If it is lost, the clocks are a step late, which is the safe side.
            _ = service.append(Command::Idle(ticks.into())).await;
        }
    }
}

fn timeouts(catalog: &Catalog) -> impl Iterator<Item = (&Input, Duration)> {
    catalog.all::<Input>().filter_map(|input| match input.kind {
        SchemaKind::Stream { watermark: Some(_), idle_timeout: Some(timeout), .. } => {
            Some((input, Duration::from_micros(timeout.max(0) as u64)))
        }
        _ => None,
    })
}

fn step(timeout: Duration) -> Duration {
    (timeout / STEPS_A_TIMEOUT).clamp(SHORTEST_STEP, LONGEST_STEP)
}

/// How long each stream with an `idle_timeout` has been silent. Owns no clock.
#[derive(Default)]
struct Silences(BTreeMap<Name, Silence>);

#[derive(Clone, Copy, Default)]
struct Silence {
    /// The stream's `created` and its count of events, both unchanged all the while.
    of: (u64, u64),
    length: Duration,
    /// The part of it by which the clock has not been moved yet.
    owed: Duration,
}

impl Silences {
    /// Takes the time that counts since the last call, and gives the ticks that are due.
    fn pass(&mut self, catalog: &Catalog, streams: &BTreeMap<Name, Stream>, passed: Duration) -> Vec<IdleTick> {
        let (earlier, mut ticks) = (std::mem::take(&mut self.0), Vec::new());
        for (input, timeout) in timeouts(catalog) {
            let Some(&Stream { created, clock, .. }) = streams.get(&input.name) else { continue };
            // One that has had no event has no time of its own, and the time of day would make all its history late.
            let partners = input.partners.iter().filter_map(|partner| Some(streams.get(partner)?.clock.time));
            let followed = partners.max().filter(|&time| time != Time::START && clock.latest_event == Time::START);
            if followed.is_none() && clock.time == Time::START {
                continue;
            }
            let of = (created, clock.events);
            let mut silence = match earlier.get(&input.name) {
                Some(was) if was.of == of => Silence { of, length: was.length + passed, owed: was.owed + passed },
                _ => Silence { of, ..Silence::default() },
            };
            if silence.length >= timeout && silence.owed >= step(timeout) {
                let owed = std::mem::take(&mut silence.owed).as_micros() as Micros;
                let time = followed.unwrap_or(clock.time.plus(owed));
                let tick = IdleTick { stream: input.name.clone(), created, events: clock.events, time };
                ticks.extend((time > clock.time).then_some(tick));
            }
            self.0.insert(input.name.clone(), silence);
        }
        ticks
    }
}
