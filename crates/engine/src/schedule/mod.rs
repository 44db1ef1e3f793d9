//! Decides which operators run in a round besides those that got a row: the ones whose wait a watermark has ended.
//!
//! An operator that has nothing to do costs nothing, however many there are.

mod steps;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use epzilla_model::{Micros, Name, Position, StageSlot, Time};
use slab::Slab;
use smallvec::SmallVec;
pub use steps::Steps;

use crate::network::{Arrival, Flow, NodeId, Prefilter};
use crate::operator::{Operator, Round};

pub type StreamId = usize;
pub type OperatorId = u32;

#[derive(Default)]
pub struct Schedule {
    clocks: Vec<Clock>,
    /// The clocks of dropped streams.
    vacant: Vec<StreamId>,
    pub operators: Slab<Scheduled>,
    woken: Vec<OperatorId>,
    pub tally: Tally,
    /// The sum of the operators' `bytes`, and those whose figure may be out of date.
    bytes: u64,
    touched: Vec<OperatorId>,
}

/// The events that have entered, the rows that operators have taken, and those that have come from or left for other shards.
pub struct Tally {
    pub events: u64,
    pub rows: u64,
    pub crossed: u64,
    pub recent_by_slot: Box<[u64; StageSlot::COUNT]>,
    /// The events that it has summed up for other shards.
    pub recent_summed: u64,
}

impl Tally {
    #[inline(always)]
    pub fn count(&mut self, slot: StageSlot) {
        self.recent_by_slot[usize::from(slot.0)] += 1;
        self.rows += 1;
    }
}

impl Default for Tally {
    fn default() -> Self {
        Self { events: 0, rows: 0, crossed: 0, recent_by_slot: Box::new([0; StageSlot::COUNT]), recent_summed: 0 }
    }
}

struct Clock {
    stream: Name,
    watermark: Time,
    recent_events: u64,
    /// Each wakes its operator once the watermark has passed its time.
    alarms: BinaryHeap<Reverse<(Time, OperatorId)>>,
}

pub struct Scheduled {
    pub operator: Box<dyn Operator>,
    pub node: NodeId,
    pub recent_rows: u64,
    pub depth: u32,
    pub streams: SmallVec<[StreamId; 2]>,
    pub lag: Micros,
    is_woken: bool,
    bytes: u64,
    is_touched: bool,
    /// The times of its alarms, the earliest last. A new one is set only if it is earlier than all.
    alarms: SmallVec<[Time; 2]>,
}

impl Schedule {
    pub fn add_stream(&mut self, name: &Name) -> StreamId {
        let clock = Clock { stream: name.clone(), watermark: Time::START, recent_events: 0, alarms: BinaryHeap::new() };
        let Some(id) = self.vacant.pop() else {
            self.clocks.push(clock);
            return self.clocks.len() - 1;
        };
        self.clocks[id] = clock;
        id
    }

    /// No operator waits on it any more.
    pub fn remove_stream(&mut self, stream: StreamId) {
        self.vacant.push(stream);
    }

    pub fn name(&self, stream: StreamId) -> &Name {
        &self.clocks[stream].stream
    }

    /// Its watermark is the least of `streams`, minus `lag`. `depth` is greater than that of whatever feeds it.
    pub fn add(
        &mut self,
        operator: Box<dyn Operator>,
        node: NodeId,
        depth: u32,
        streams: SmallVec<[StreamId; 2]>,
        lag: Micros,
    ) -> OperatorId {
        self.operators.insert(Scheduled {
            operator,
            node,
            recent_rows: 0,
            depth,
            streams,
            lag,
            is_woken: false,
            bytes: 0,
            is_touched: false,
            alarms: SmallVec::new(),
        }) as OperatorId
    }

    /// Sweeps each queue once, however many operators go.
    pub fn remove(&mut self, ids: &[OperatorId]) {
        let mut alarmed = BTreeSet::new();
        for &id in ids {
            let removed = self.operators.remove(id as usize);
            self.bytes -= removed.bytes;
            if !removed.alarms.is_empty() {
                alarmed.extend(removed.streams);
            }
        }
        self.touched.retain(|id| self.operators.contains(*id as usize));
        self.woken.retain(|id| self.operators.contains(*id as usize));
        for stream in alarmed {
            self.clocks[stream].alarms.retain(|alarm| self.operators.contains(alarm.0.1 as usize));
        }
    }

    /// About what all operators hold. It costs only as much as have changed.
    pub fn bytes(&mut self) -> u64 {
        for id in self.touched.drain(..) {
            let scheduled = &mut self.operators[id as usize];
            let bytes = scheduled.operator.bytes();
            self.bytes = self.bytes - scheduled.bytes + bytes;
            (scheduled.bytes, scheduled.is_touched) = (bytes, false);
        }
        self.bytes
    }

    /// As `bytes` last said.
    pub fn known_bytes(&self) -> u64 {
        self.bytes
    }

    /// For any change to an operator.
    #[inline]
    pub fn touch(&mut self, id: OperatorId) -> &mut dyn Operator {
        let scheduled = &mut self.operators[id as usize];
        if !std::mem::replace(&mut scheduled.is_touched, true) {
            self.touched.push(id);
        }
        &mut *scheduled.operator
    }

    pub fn watermark(&self, stream: StreamId) -> Time {
        self.clocks[stream].watermark
    }

    /// To the end of a round.
    #[inline]
    pub fn advance_all(&mut self, steps: &mut Steps) {
        for step in &mut steps.moves {
            step.before = self.watermark(step.stream);
            self.advance(step.stream, step.after);
        }
    }

    #[inline]
    pub fn advance(&mut self, stream: StreamId, watermark: Time) {
        self.clocks[stream].watermark = watermark;
        while let Some(&Reverse((time, id))) = self.clocks[stream].alarms.peek()
            && time < watermark
        {
            self.clocks[stream].alarms.pop();
            let alarms = &mut self.operators[id as usize].alarms;
            if let Some(at) = alarms.iter().rposition(|alarm| *alarm == time) {
                alarms.remove(at);
            }
            self.wake(id);
        }
    }

    /// No operator has anything to do until the stream's watermark has passed this time, or a row comes.
    #[inline]
    pub fn quiet_until(&self, stream: StreamId) -> Time {
        if self.woken.is_empty() {
            self.clocks[stream].alarms.peek().map_or(Time::END, |alarm| alarm.0.0)
        } else {
            Time::START
        }
    }

    pub fn count_events(&mut self, stream: StreamId, events: u64) {
        self.clocks[stream].recent_events += events;
        self.tally.events += events;
    }

    pub fn recent_events(&self, stream: StreamId) -> u64 {
        self.clocks[stream].recent_events
    }

    pub fn reset_recent(&mut self) {
        self.tally.recent_by_slot.fill(0);
        self.tally.recent_summed = 0;
        self.clocks.iter_mut().for_each(|clock| clock.recent_events = 0);
        self.operators.iter_mut().for_each(|(_, scheduled)| scheduled.recent_rows = 0);
    }

    /// Makes the operator run in the next round.
    #[inline]
    pub fn wake(&mut self, id: OperatorId) -> &mut dyn Operator {
        if !std::mem::replace(&mut self.operators[id as usize].is_woken, true) {
            self.woken.push(id);
        }
        self.touch(id)
    }

    /// Their nodes, each with its depth.
    #[inline]
    pub fn take_woken(&mut self) -> impl Iterator<Item = (NodeId, u32)> {
        self.woken.drain(..).map(|id| {
            let scheduled = &mut self.operators[id as usize];
            scheduled.is_woken = false;
            (scheduled.node, scheduled.depth)
        })
    }

    /// Runs an operator through a round, and sets an alarm for what it has next. The rest is as in `Flow::end_round`.
    pub fn run(
        &mut self,
        id: OperatorId,
        flow: &mut Flow,
        arrivals: &mut Vec<Arrival>,
        first: Position,
        steps: &Steps,
    ) {
        self.touch(id);
        let (scheduled, rows) = (&mut self.operators[id as usize], self.tally.rows);
        let streams = scheduled.streams.iter().copied();
        let Some(slowest) = streams.clone().min_by_key(|&stream| self.clocks[stream].watermark) else { return };
        let mut own;
        let watermarks = match steps.all_of(slowest) {
            Some(watermarks) if scheduled.lag == 0 && scheduled.streams.len() == 1 => watermarks,
            _ => {
                own = [Time::END; Prefilter::ROWS];
                let own = &mut own[..steps.len()];
                streams.for_each(|stream| steps.lower(own, stream, self.clocks[stream].watermark));
                own.iter_mut().for_each(|own| *own = own.plus(-scheduled.lag));
                own
            }
        };
        let round = Round { node: scheduled.node, first, watermarks };
        if let Some(next) = scheduled.operator.run(round, arrivals, flow, &mut self.tally) {
            let time = next.plus(scheduled.lag);
            if scheduled.alarms.last().is_none_or(|earliest| time < *earliest) {
                scheduled.alarms.push(time);
                self.clocks[slowest].alarms.push(Reverse((time, id)));
            }
        }
        scheduled.recent_rows += self.tally.rows - rows;
    }
}
