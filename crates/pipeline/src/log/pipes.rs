//! Lets time go on while a pipe is silent, as a running system does. History through a pipe is like a file.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use epzilla_model::silence::{self, CURRENT, Reached, Rhythm, Silent};
use epzilla_model::{Clock, Micros, Time};

use crate::input::Cursor;

/// By cursor.
pub struct Pipes(BTreeMap<usize, Heard>);

struct Heard {
    last: Instant,
    clock: Clock,
    /// Only while its events are current.
    rhythm: Option<Rhythm>,
}

fn now() -> Time {
    Time(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as Micros))
}

impl Pipes {
    /// Of these cursors. The others are files, which have no silence and are nobody's partner.
    pub fn new(cursors: impl Iterator<Item = usize>) -> Option<Self> {
        let new = |index| (index, Heard { last: Instant::now(), clock: Clock::default(), rhythm: None });
        Some(Self(cursors.map(new).collect())).filter(|pipes| !pipes.0.is_empty())
    }

    /// It has just got a block.
    pub fn hear(&mut self, index: usize, cursor: &Cursor) {
        let (Some(heard), times, now) = (self.0.get_mut(&index), cursor.times(), now()) else { return };
        let Some((declared, &latest)) = cursor.schema.watermark().zip(times.iter().max()) else { return };
        let is_current = (now.plus(-CURRENT)..now.plus(CURRENT)).contains(&latest.max(heard.clock.latest_event));
        heard.rhythm =
            is_current.then(|| Rhythm::after(heard.rhythm, &heard.clock, &cursor.schema.kind, times, now)).flatten();
        heard.clock.observe(latest, now, declared.delay);
        heard.last = Instant::now();
    }

    /// Where one that has no block stands, if it is silent and any is current.
    pub fn reached(&mut self, index: usize, cursor: &Cursor) -> Option<Reached> {
        let (timeout, now) = (silence::timeout(&cursor.schema.kind, silence::SHORTEST)?, now());
        let others = self.0.iter().filter(|(other, heard)| **other != index && heard.rhythm.is_some());
        let (partner, heard) = (others.map(|(_, heard)| heard.clock.time).max(), self.0.get_mut(&index)?);
        if (heard.last.elapsed().as_micros() as Micros) < timeout || heard.rhythm.is_none() && partner.is_none() {
            return None;
        }
        let (rhythm, delay) = (heard.rhythm.as_ref(), cursor.schema.watermark()?.delay);
        let reached = Silent { clock: &heard.clock, rhythm, delay, timeout }.reached(now, partner);
        heard.clock.time = reached.clock;
        Some(reached)
    }
}
