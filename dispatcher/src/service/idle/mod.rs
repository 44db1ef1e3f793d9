//! The leader's duty to move the clocks of silent streams, by the rules of `epzilla_model::silence`.
//!
//! A silence counts only while an event could have been taken: the leader has its majority, is not frozen, and does not
//! hold producers back. A new leader counts from zero. A stream that reads a broker is silent only up to when its source
//! last found the broker empty. So neither an outage nor a broken link fires a false absence.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use epzilla_catalog::{Catalog, Input, Table};
use epzilla_common::Revision;
use epzilla_definitions::corrections::circles;
use epzilla_definitions::source_options;
use epzilla_model::silence::{self, Reached, Rhythm, Silent};
use epzilla_model::{Clock, MINUTE, Micros, Name, SchemaKind, Time};
use epzilla_protocol::connectors::Health;
use tokio::time::{Instant, sleep};

use super::{Service, connectors};
use crate::state_machine::{Command, IdleTick, Stream};

const STEPS_A_TIMEOUT: u32 = 4;
const SHORTEST_STEP: Duration = Duration::from_millis(50);
const LONGEST_STEP: Duration = Duration::from_millis(500);
/// A round that takes this much longer than its step was held up.
const STALL: Duration = Duration::from_secs(2);

/// The streams that have been silent for over a minute take turns, or thousands of them would fill the log.
const QUIET_TICKS_A_SECOND: f64 = 64.0;

type Streams = BTreeMap<Name, Stream>;

pub async fn keep(service: &Service) {
    let (mut silences, mut last) = (Silences::new(service.member.settings().timing.shortest_silence), Instant::now());
    loop {
        silences.follow(&service.catalog());
        sleep(silences.step).await;
        let sources = match silences.sourced.is_empty() {
            true => BTreeMap::new(),
            false => connectors::leaders_health(&service.member).await,
        };
        let (passed, now) = (std::mem::replace(&mut last, Instant::now()).elapsed(), service.member.host().now());
        let is_hindered = service.held_back().or_else(|| service.lack_of_room()).is_some();
        if is_hindered
            || service.require_leader().is_err()
            || service.resumed().is_some()
            || passed > silences.step + STALL
        {
            silences.heard.clear();
            continue;
        }
        let ticks = service.applied.with(|it| silences.pass(&it.catalog, it.streams(), &sources, passed, now));
        if !ticks.is_empty() {
            // If it is lost, the clocks are a step late, which is the safe side.
            _ = service.append(Command::Idle(ticks.into())).await;
        }
    }
}

/// When a silence would bring a stream's watermark past `due`. `None` if only an event can.
pub fn expected(input: &Input, streams: &Streams, due: Time, shortest: Duration, now: Time) -> Option<Time> {
    let (timeout, stream) = (silence::timeout(&input.kind, micros(shortest))?, streams.get(&input.name)?);
    let own = stream.rhythm.map(|rhythm| if due <= stream.clock.latest_event { 0 } else { rhythm.lag(timeout) });
    // A partner that is silent too goes no faster than its own lag lets it.
    let lag_of = |other: &Stream| match other.rhythm.filter(|rhythm| rhythm.last.plus(timeout) < now) {
        Some(rhythm) => rhythm.lag(timeout),
        None => now.0 - other.clock.time.0,
    };
    let followed = partners(input, streams, now).map(lag_of).min();
    let delay = input.kind.watermark().filter(|_| due > stream.clock.latest_event).map_or(0, |it| it.delay);
    let begins = stream.rhythm.map_or(now, |rhythm| rhythm.last.plus(timeout));
    Some(due.plus(delay).plus(own.into_iter().chain(followed).min()?).max(begins).max(now))
}

/// Those that it is not to hold back.
fn partners<'a>(input: &'a Input, streams: &'a Streams, now: Time) -> impl Iterator<Item = &'a Stream> {
    // One that has had no event has no time of its own, and the time of day would make all its history late.
    let follows_any = matches!(input.kind, SchemaKind::Stream { idle_timeout: Some(_), .. })
        && streams.get(&input.name).is_some_and(|stream| stream.clock.latest_event == Time::START);
    let counts =
        move |other: &&Stream| follows_any || other.rhythm.is_some_and(|it| it.keeps_pace(other.clock.time, now));
    input.partners.iter().filter_map(|name| streams.get(name)).filter(counts).filter(|it| it.clock.time != Time::START)
}

fn micros(length: Duration) -> Micros {
    length.as_micros().try_into().unwrap_or(Micros::MAX)
}

/// How long each stream has been silent. Owns no clock.
struct Silences {
    shortest: Micros,
    heard: BTreeMap<Name, Heard>,
    /// As of this revision: how often to look, the streams that have readers with state, and those that have a source.
    followed: Option<Revision>,
    step: Duration,
    awaited: BTreeSet<Name>,
    sourced: BTreeSet<Name>,
}

struct Heard {
    /// The stream's `created` and its count of punctual events, both unchanged for `length`.
    of: (u64, u64),
    length: Micros,
    ticked: Time,
    /// For a stream whose events have all come under release 0.1.0, or while its clock was held.
    assumed: Option<Rhythm>,
}

impl Silences {
    fn new(shortest: Duration) -> Self {
        let (heard, followed, awaited, sourced) = Default::default();
        Self { shortest: micros(shortest), heard, followed, step: LONGEST_STEP, awaited, sourced }
    }

    fn follow(&mut self, catalog: &Catalog) {
        let revision = Some(catalog.changed(&[Table::Input, Table::Derived]));
        if std::mem::replace(&mut self.followed, revision) == revision {
            return;
        }
        let timeouts = catalog.all::<Input>().filter_map(|input| silence::timeout(&input.kind, self.shortest));
        let shortest = timeouts.min().map_or(Duration::MAX, |it| Duration::from_micros(it.unsigned_abs()));
        self.step = (shortest / STEPS_A_TIMEOUT).clamp(SHORTEST_STEP, LONGEST_STEP);
        self.awaited = circles(catalog).into_iter().flatten().collect();
        self.sourced = catalog.all().filter(|it| source_options(it).is_some()).map(|it| it.name.clone()).collect();
        self.heard.retain(|name, _| catalog.get::<Input>(name).is_some());
    }

    /// Takes the time since the last call, and gives the ticks that are due.
    fn pass(
        &mut self,
        catalog: &Catalog,
        streams: &Streams,
        sources: &BTreeMap<Name, Health>,
        passed: Duration,
        now: Time,
    ) -> Vec<IdleTick> {
        for (name, stream) in streams {
            let of = (stream.created, stream.punctual());
            match self.heard.get_mut(name).filter(|heard| heard.of == of) {
                Some(heard) => heard.length += micros(passed),
                None => _ = self.heard.insert(name.clone(), Heard { of, length: 0, ticked: now, assumed: None }),
            }
        }
        let ticks = catalog.all().filter_map(|input| Some((input, self.tick(input, streams, sources, now)?)));
        let ticks = Vec::from_iter(ticks);
        let is_fresh = |name: &Name| self.heard.get(name).is_some_and(|heard| heard.length < MINUTE);
        let (mut due, mut others): (Vec<_>, Vec<_>) =
            ticks.into_iter().partition(|(input, _)| is_fresh(&input.name) || input.partners.iter().any(is_fresh));
        others.sort_by_key(|(input, _)| self.heard[&input.name].ticked);
        due.extend(others.into_iter().take((passed.as_secs_f64() * QUIET_TICKS_A_SECOND).ceil() as usize));
        due.iter().for_each(|(input, _)| _ = self.heard.entry(input.name.clone()).and_modify(|it| it.ticked = now));
        due.into_iter().map(|(_, tick)| tick).collect()
    }

    fn tick(
        &mut self,
        input: &Input,
        streams: &Streams,
        sources: &BTreeMap<Name, Health>,
        now: Time,
    ) -> Option<IdleTick> {
        let (name, stream, delay) = (&input.name, streams.get(&input.name)?, input.kind.watermark()?.delay);
        let (heard, clock) = (self.heard.get_mut(name)?, &stream.clock);
        let timeout = silence::timeout(&input.kind, self.shortest).filter(|timeout| heard.length >= *timeout);
        let until = match self.sourced.contains(name) {
            true => sources.get(name).and_then(|it| it.at_end).filter(|at| Some(*at) > stream.rhythm.map(|it| it.last)),
            false => Some(now),
        };
        let mut reached = Reached { clock: clock.time, watermark: clock.watermark };
        if let Some((timeout, until)) = timeout.zip(until) {
            if stream.rhythm.or(heard.assumed).is_none() && clock.latest_event != Time::START {
                heard.assumed = Rhythm::after(None, &Clock::default(), &input.kind, &[clock.time], now);
            }
            // A producer whose clock is slow gets the time to reach the watermark.
            let goes_on = stream.straggled.is_none_or(|arrival| arrival.plus(timeout) <= now);
            // Without deadlines, one tick is enough.
            let rhythm = stream.rhythm.or(heard.assumed).filter(|_| goes_on && self.awaited.contains(name));
            let partner = partners(input, streams, now).map(|it| it.clock.time).max().filter(|_| goes_on);
            reached = Silent { clock, rhythm: rhythm.as_ref(), delay, timeout }.reached(until, partner);
        }
        let (time, (created, events)) = (reached.clock.max(stream.unheld.unwrap_or(Time::START)), heard.of);
        let tick = IdleTick { stream: name.clone(), created, events, time, watermark: Some(reached.watermark) };
        (reached.watermark.max(time.plus(-delay)) > clock.watermark).then_some(tick)
    }
}
