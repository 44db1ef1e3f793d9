//! The commands that move streams' clocks: batches, advances and idle ticks.

use std::sync::Arc;

use epzilla_catalog::Input;
use epzilla_model::{Clock, Micros, Name, SchemaKind, Time};
use epzilla_protocol::ingest::{ALONE, Advanced};
use serde::{Deserialize, Serialize};

use super::decision::Effect;
use super::rejects::{Subject, Timing};
use super::{Content, IdleTick, Outcome, Receipt, StateMachine, Submission, Transition, Turn};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    /// As in its `Input`.
    pub created: u64,
    pub clock: Clock,
    /// Malformed, late and future.
    pub rejects: u64,
}

impl StateMachine {
    /// Gives each stream of the catalog a clock, and keeps no other.
    pub(super) fn follow_catalog(&mut self) {
        let streams = self.catalog.all::<Input>().filter(|input| matches!(input.kind, SchemaKind::Stream { .. }));
        let state = |input: &Input| {
            let kept = self.streams.get(&input.name).filter(|stream| stream.created == input.created);
            (input.name.clone(), kept.copied().unwrap_or(Stream { created: input.created, ..Stream::default() }))
        };
        self.streams = streams.map(state).collect();
    }

    pub(super) fn submit(&mut self, submission: &Submission) -> (Outcome, Option<Transition>) {
        let is_outdated = |content: &Content| {
            let input = self.catalog.get::<Input>(&content.target);
            input.is_none_or(|input| (input.created, input.version) != (content.created, content.version))
        };
        let (receipt, transition) = match (self.turn(submission), &submission.content) {
            (Turn::Past(receipt), _) => return (Outcome::Acknowledged(receipt), None),
            // Before a gap, so that the batches behind an outdated one are decoded again too, and not refused.
            (_, Ok(content)) if is_outdated(content) => return (Outcome::Outdated, None),
            (Turn::Refused(refusal), _) => return (Outcome::Refused(refusal), None),
            (Turn::Next, Ok(content)) => match self.check_bookmark(content).and_then(|()| self.take(content)) {
                Ok((receipt, transition)) => {
                    self.keep_bookmark(content);
                    (receipt, Some(transition))
                }
                Err(refusal) => (Receipt::Refused(refusal), None),
            },
            (Turn::Next, Err(refusal)) => (Receipt::Refused(refusal.clone()), None),
        };
        match submission.sequence {
            ALONE => self.keys.record(submission.producer, receipt.clone()),
            _ => self.producers.record(submission.producer, receipt.clone()),
        }
        (Outcome::Acknowledged(receipt), transition)
    }

    fn take(&mut self, content: &Content) -> Result<(Receipt, Transition), String> {
        let input = self.catalog.get::<Input>(&content.target).ok_or("there is no such stream or table")?;
        let subject = |timing, count| (count > 0).then(|| Arc::new(Subject::new(input, timing, count)));
        let Some(stream) = self.streams.get_mut(&input.name) else {
            let effect = Effect::Rows { table: input.name.clone(), rejects: subject(None, content.malformed_count) };
            return Ok((Receipt::Taken { accepted: content.rows, timing: None }, Transition::new(effect, 2)));
        };
        let timing = Timing { kind: input.kind.clone(), clock: stream.clock, arrival: self.arrival };
        let (clock, admitted) = timing.admit(&content.batch).map_err(|error| error.to_string())?;
        let untimely = (admitted.late.len() + admitted.future.len()) as u64;
        let rejects = untimely.saturating_add(content.malformed_count);
        (stream.clock, stream.rejects) = (clock, stream.rejects.saturating_add(rejects));

        let telling = (untimely > 0).then(|| timing.clone());
        let accepted = (admitted.watermarks.len() - admitted.late.len()) as u64;
        let receipt = Receipt::Taken { accepted, timing: telling.clone().map(Box::new) };
        let raised = (clock.watermark > timing.clock.watermark).then_some(clock.watermark);
        let effect = Effect::Events { stream: input.name.clone(), timing, raised, rejects: subject(telling, rejects) };
        Ok((receipt, Transition::new(effect, 1 + admitted.watermarks.len())))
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
            let Stream { created, clock, .. } = self.streams.get(&tick.stream)?;
            ((*created, clock.events) == (tick.created, tick.events)).then_some(())?;
            self.move_clock(&tick.stream, |clock, delay| clock.reach(tick.time.min(arrival), delay))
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
