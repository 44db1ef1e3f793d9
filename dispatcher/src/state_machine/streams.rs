//! The commands that move streams' clocks: batches, advances and idle ticks.

use std::sync::Arc;

use epzilla_catalog::{Arrears, Input, Table};
use epzilla_common::LogIndex;
use epzilla_definitions::Clocks;
use epzilla_model::silence::{CURRENT, Rhythm};
use epzilla_model::{Admitted, Clock, Micros, Name, SchemaKind, Terms, Time};
use epzilla_protocol::ingest::{ALONE, Advanced};
use serde::{Deserialize, Serialize};

use super::decision::Effect;
use super::late::Lateness;
use super::rejects::{Subject, Timing};
use super::{Content, IdleTick, Outcome, Receipt, StateMachine, Submission, Transition, Turn};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    /// As in its `Input`.
    pub created: u64,
    pub clock: Clock,
    /// Malformed, late and future.
    pub rejects: u64,
    #[serde(default)]
    pub lateness: Lateness,
    /// `None` before its first event.
    #[serde(default)]
    pub rhythm: Option<Rhythm>,
    /// Where its events would have brought the clock, had that not been held after an outage.
    #[serde(default)]
    pub unheld: Option<Time>,
    /// How many of its events were late or from the future. They end no silence.
    #[serde(default)]
    pub untimely: u64,
    /// When a late event last came that was at most a minute behind. Its producer's clock may be slow.
    #[serde(default)]
    pub straggled: Option<Time>,
}

impl Stream {
    pub fn punctual(&self) -> u64 {
        self.clock.events - self.untimely
    }

    /// Takes a batch with these times, after which it has that clock.
    fn follow(&mut self, timing: &Timing, clock: Clock, times: &[Time], admitted: &Admitted) {
        let before = std::mem::replace(&mut self.clock, clock);
        // An entry of release 0.1.0 leads to the state that its checkpoints have.
        if timing.kind.watermark().is_none() || timing.terms == Terms::default() {
            return;
        } else if !timing.is_backfill {
            self.untimely += (admitted.late.len() + admitted.future.len()) as u64;
            let is_near = |(row, watermark): &(usize, Time)| times[*row].plus(CURRENT) >= *watermark;
            self.straggled = admitted.late.iter().any(is_near).then_some(timing.arrival).or(self.straggled);
        }
        if timing.terms.is_held {
            self.unheld = Some(clock.latest_event.min(timing.arrival));
        } else if !timing.is_backfill {
            self.rhythm = Rhythm::after(self.rhythm, &before, &timing.kind, times, timing.arrival);
            self.lateness.measure(&before, times, timing.arrival);
        }
    }
}

impl StateMachine {
    pub fn clocks(&self) -> Clocks {
        self.streams.iter().map(|(name, stream)| (name.clone(), (stream.created, stream.clock))).collect()
    }

    /// Gives each stream of the catalog a clock, and keeps no other.
    pub(super) fn follow_catalog(&mut self) {
        let streams = self.catalog.all::<Input>().filter(|input| matches!(input.kind, SchemaKind::Stream { .. }));
        let state = |input: &Input| {
            let kept = self.streams.get(&input.name).filter(|stream| stream.created == input.created);
            (input.name.clone(), kept.cloned().unwrap_or(Stream { created: input.created, ..Stream::default() }))
        };
        self.streams = streams.map(state).collect();
    }

    pub(super) fn submit(
        &mut self,
        index: LogIndex,
        submission: &Submission,
        resumed: Option<Time>,
    ) -> (Outcome, Option<Transition>) {
        let is_outdated = |content: &Content| {
            let input = self.catalog.get::<Input>(&content.target);
            input.is_none_or(|input| (input.created, input.version) != (content.created, content.version))
        };
        let (receipt, transition) = match (self.turn(submission), &submission.content) {
            (Turn::Past(receipt), _) => return (Outcome::Acknowledged(receipt), None),
            // Before a gap, so that the batches behind an outdated one are decoded again too, and not refused.
            (_, Ok(content)) if is_outdated(content) => return (Outcome::Outdated, None),
            (Turn::Refused(refusal), _) => return (Outcome::Refused(refusal), None),
            (Turn::Next, Ok(content)) => {
                let follows = self.check_offsets(content).and_then(|()| self.check_places(content));
                match follows.and_then(|()| self.take(index, content, resumed)) {
                    Ok((receipt, transition)) => {
                        self.keep_offsets(content);
                        self.keep_places(content);
                        (receipt, Some(transition))
                    }
                    Err(refusal) => (Receipt::Refused(refusal), None),
                }
            }
            (Turn::Next, Err(refusal)) => (Receipt::Refused(refusal.clone()), None),
        };
        match submission.sequence {
            ALONE => self.keys.record(submission.producer, receipt.clone()),
            _ => self.producers.record(submission.producer, receipt.clone()),
        }
        (Outcome::Acknowledged(receipt), transition)
    }

    fn take(
        &mut self,
        index: LogIndex,
        content: &Content,
        resumed: Option<Time>,
    ) -> Result<(Receipt, Transition), String> {
        let catalog = self.catalog.only(&[Table::Input]);
        let input = catalog.get::<Input>(&content.target).ok_or("there is no such stream or table")?;
        let subject = |timing, count| (count > 0).then(|| Arc::new(Subject::new(input, timing, count)));
        let horizon = self.horizon(input).filter(|_| content.takes_untimely && !content.backfill);
        let Some(stream) = self.streams.get_mut(&input.name) else {
            let effect = Effect::Rows { table: input.name.clone(), rejects: subject(None, content.malformed_count) };
            self.note_table_change(&content.target, content.rows > 0);
            let accepted = content.rows + content.removed.as_ref().map_or(0, |(_, count)| *count);
            let receipt = Receipt::Taken { accepted, late: 0, timing: None, lapses: Vec::new() };
            return Ok((receipt, Transition::new(effect, 2)));
        };
        let is_held = stream.rhythm.is_some_and(|it| it.is_current && Some(it.first) < resumed);
        let timing = Timing {
            kind: input.kind.clone(),
            clock: stream.clock,
            arrival: self.arrival,
            is_backfill: content.backfill,
            terms: Terms { places_future: content.takes_untimely, is_held },
            horizon,
        };
        let (clock, admitted, times) = timing.admit(&content.batch).map_err(|error| error.to_string())?;
        let (times, positions) =
            (times.columns.first().map_or(&[][..], |it| it.times()), 1 + admitted.watermarks.len());
        let behind = admitted.late.iter().map(|(row, _)| times[*row]).filter(|_| !content.backfill);
        let (too_late, late): (Vec<_>, Vec<_>) = behind.partition(|time| timing.rejects(*time));
        let untimely = (too_late.len() + admitted.future.len()) as u64;
        let rejects = untimely.saturating_add(content.malformed_count);
        stream.follow(&timing, clock, times, &admitted);
        stream.rejects = stream.rejects.saturating_add(rejects);
        let (first, arrival, count) = (self.position, self.arrival, late.len() as u64);
        if let Some(earliest) = late.into_iter().min() {
            stream.lateness.add(Arrears { first, end: first.plus(positions), arrival, earliest, count });
        }

        let telling = (untimely > 0).then(|| timing.clone());
        let accepted = clock.events - timing.clock.events - untimely;
        let lapses = self.take_survey(input, content);
        let kept = (untimely + count > 0).then(|| Box::new(timing.clone()));
        let receipt = Receipt::Taken { accepted, late: count, timing: kept, lapses };
        let raised = (clock.watermark > timing.clock.watermark).then_some(clock.watermark);
        let backfill = content.backfill.then(|| self.note_backfill(index, input, &timing, times, &admitted));
        let effect = Effect::Events { stream: input.name.clone(), timing, raised, rejects: subject(telling, rejects) };
        let late_from = horizon.filter(|_| count > 0);
        Ok((receipt, Transition { backfill, late_from, ..Transition::new(effect, positions) }))
    }

    pub(super) fn advance(&mut self, only: Option<&Name>, watermark: Time) -> (Outcome, Option<Transition>) {
        let names: Vec<_> = self.streams.keys().filter(|name| only.is_none_or(|only| only == *name)).cloned().collect();
        let arrival = self.arrival;
        let raise = |clock: &mut Clock, delay| {
            // The clock comes along, so that idle time goes on from here.
            clock.reach(watermark.plus(delay).min(arrival), delay);
            clock.watermark = clock.watermark.max(watermark);
        };
        let advanced: Vec<_> = names.iter().filter_map(|name| self.move_clock(name, raise)).collect();
        let transition = ticks(&advanced);
        (Outcome::Advanced(advanced), transition)
    }

    pub(super) fn idle(&mut self, idle: &[IdleTick]) -> Option<Transition> {
        let arrival = self.arrival;
        let advanced = idle.iter().filter_map(|tick| {
            let stream = self.streams.get(&tick.stream)?;
            ((stream.created, stream.punctual()) == (tick.created, tick.events)).then_some(())?;
            self.move_clock(&tick.stream, |clock, delay| {
                clock.reach(tick.time.min(arrival), delay);
                clock.watermark = clock.watermark.max(tick.watermark.unwrap_or(Time::START).min(arrival));
            })
        });
        ticks(&advanced.collect::<Vec<_>>())
    }

    /// `None` unless it is a stream with a watermark, whose delay `change` is given.
    fn move_clock(&mut self, name: &Name, change: impl FnOnce(&mut Clock, Micros)) -> Option<Advanced> {
        let input = self.catalog.get::<Input>(name)?;
        let SchemaKind::Stream { watermark: Some(declared), .. } = input.kind else { return None };
        let clock = &mut self.streams.get_mut(name)?.clock;
        let before = clock.watermark;
        change(clock, declared.delay);
        Some(Advanced { stream: input.name.clone(), before, after: clock.watermark })
    }
}

fn ticks(advanced: &[Advanced]) -> Option<Transition> {
    let moved = advanced.iter().filter(|advanced| advanced.after > advanced.before);
    let ticks: Vec<_> = moved.map(|advanced| (advanced.stream.clone(), advanced.after)).collect();
    let positions = ticks.len();
    (positions > 0).then(|| Transition::new(Effect::Ticks(ticks), positions))
}
