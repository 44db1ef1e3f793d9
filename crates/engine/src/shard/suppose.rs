//! Works out what one more event would cause, and leaves the shard as it was.
//!
//! The event goes through the real network. Each operator that a row reaches puts its state aside, and goes on with a
//! copy of only that row's key, with the rows of the key that wait for the watermark. It then runs as if the watermark had
//! just passed the event. Waiting rows further up would reach it by then, so the operators that feed it are brought in too:
//! for the same key if all have one key, and otherwise for every key that has work to do.
//!
//! Across a cut, a shard cannot know whether the event reaches the other side. So it always brings in the operators that
//! feed the cut, and their rows go along with the event's. The shard there may have come further meanwhile, and drops
//! those that it has really had.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use epzilla_model::{Alert, Batch, Failure, KeyHash, Micros, Name, Pace, Position, SlotRange, Stage, Time};
use epzilla_sql::Staging;

use super::Shard;
use crate::crossing::{Crossing, Share, Unpacking};
use crate::network::{Arrival, Events, Flow, NodeId, Scratch};
use crate::operator::Round;
use crate::schedule::{OperatorId, Schedule, Scheduled, StreamId, Tally};
use crate::{Output, Parcel};

/// Each step may take about 20 ms, since the shard waits meanwhile.
const PACE: Pace = Pace { a_position: 0, a_second: 0, burst: 20_000_000 };
/// What it costs to copy a key or a row.
const COPYING: u64 = 200;
/// Stands for the event's position between shards, which differ on it.
const SUPPOSED: Position = Position(u64::MAX);

#[derive(Clone, Copy)]
pub struct Supposition<'a> {
    pub stream: &'a Name,
    /// One event, which is not late.
    pub event: &'a Batch,
    /// How many events the stream has had.
    pub ordinal: u64,
    /// One whose rows are to come out as alerts too.
    pub view: Option<&'a Name>,
    /// All `Supposed::leaving` of the shards that feed this one. None of them may have been further than it is.
    pub arriving: &'a [u8],
}

#[derive(Default)]
pub struct Supposed {
    pub output: Output,
    /// The definitions that would take too long.
    pub undecided: Vec<Name>,
    pub leaving: Parcel,
    /// By how much a watermark had passed a row of the event when that came. Its definitions are undecided.
    pub overtaken_by: Option<Micros>,
}

/// The operators that work on a copy, and those of them that have work, by depth.
#[derive(Default)]
struct Involved {
    all: BTreeSet<OperatorId>,
    ready: BTreeMap<(u32, OperatorId), Vec<Arrival>>,
}

impl Shard {
    /// `None` if the engine has panicked. The shard is as it was even then.
    pub fn suppose(&mut self, supposition: &Supposition) -> Option<Supposed> {
        self.network.settle();
        let shown = supposition.view.filter(|view| self.network.show_rows(view, true));
        let mut involved = Involved::default();
        let supposed = catch_unwind(AssertUnwindSafe(|| self.follow(supposition, &mut involved)));
        involved.all.into_iter().for_each(|id| self.schedule.operators[id as usize].operator.take_state_back());
        shown.into_iter().for_each(|view| _ = self.network.show_rows(view, false));
        supposed.ok()
    }

    fn follow(&mut self, supposition: &Supposition, involved: &mut Involved) -> Supposed {
        let (Supposition { stream, event: batch, ordinal, .. }, position) = (*supposition, self.position);
        let Self { network, schedule, share, .. } = self;
        let Some(source) = network.sources.get(stream) else { return Supposed::default() };
        let (mut scratch, mut output) = (Scratch::default(), Output::default());
        (scratch.meter.pace, scratch.meter.enforces) = (Some(PACE), true);
        let time = source.time_column.map_or(Time::START, |column| batch.columns[column].times()[0]);
        let mut flow =
            Flow::new(network, &mut scratch, &mut output, Share { sums_up: false, has_sums_stage: false, ..*share });
        let overtaken = involved.let_in(&mut flow, schedule, supposition.arriving, (position, time));
        involved.feed_cuts(&mut flow, schedule, source.clock, time);
        flow.send_in(
            &Events { source, batch, rows: 0..1, ordinal, is_ahead: false },
            position,
            &[Time::START],
            usize::MAX,
        );
        loop {
            flow.run_steps(|flow, id, arrivals| {
                for arrival in &*arrivals {
                    let key = schedule.operators[id as usize].operator.key_hash(arrival.port as usize, &arrival.row);
                    involved.bring_in(flow, schedule, id, Some(key), time);
                }
                involved.ready.entry((schedule.operators[id as usize].depth, id)).or_default().append(arrivals);
            });
            let Some(((_, id), mut arrivals)) = involved.ready.pop_first() else { break };
            let (watermarks, scheduled) =
                (&[watermark_after(schedule, id, time)], &mut schedule.operators[id as usize]);
            let round = Round { node: scheduled.node, first: position, watermarks };
            scheduled.operator.run(round, &mut arrivals, &mut flow, &mut Tally::default());
        }
        let failed = scratch.meter.overdrawn.iter().map(|(_, node)| node).chain(overtaken.keys());
        let undecided = BTreeSet::from_iter(failed.flat_map(|node| network.dependants(*node)));
        let overtaken_by = overtaken.into_values().max();
        output.alerts.retain(|it| it.rank.arrival == position && !undecided.contains(&it.trigger.name));
        output.failures.retain(|it| it.rank.arrival == position && !undecided.contains(&it.definition.name));
        output.alerts.sort_unstable_by(Alert::order);
        output.failures.sort_unstable_by(Failure::order);
        let arrivals = scratch.outflow.rows.iter_mut().map(|(_, it)| &mut it.row.stamp.rank.arrival);
        arrivals.filter(|arrival| **arrival == position).for_each(|arrival| *arrival = SUPPOSED);
        let (leaving, _) = scratch.outflow.take(position.plus(1), &mut scratch.spares);
        Supposed { output, undecided: undecided.into_iter().collect(), leaving, overtaken_by }
    }
}

impl Involved {
    /// Gives the operators whose watermarks have passed a row of the event, and by how much.
    fn let_in(
        &mut self,
        flow: &mut Flow,
        schedule: &mut Schedule,
        arriving: &[u8],
        (position, time): (Position, Time),
    ) -> BTreeMap<NodeId, Micros> {
        let (mut by_operator, mut overtaken) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        let mut arriving = Unpacking(arriving.to_vec().into());
        while let Some(crossing) = arriving.next_before(SUPPOSED, &mut flow.scratch.spares) {
            let Some(id) = flow.network.operator(crossing.operator) else { continue };
            let Scheduled { operator, node, .. } = &schedule.operators[id as usize];
            let key = operator.key_hash(crossing.port as usize, &crossing.row);
            if flow.share.slots.contains(flow.network.staging(*node).stage.slot(key.slot())) {
                self.bring_in(flow, schedule, id, Some(key), time);
                by_operator.entry(id).or_default().push(crossing);
            }
        }
        for (id, crossings) in by_operator {
            let Scheduled { operator, node, lag, .. } = &schedule.operators[id as usize];
            let (watermark, waiting) = (least_watermark(schedule, id).plus(-lag), operator.waiting());
            for mut crossing in crossings {
                let (port, rank) = (crossing.port as usize, crossing.row.stamp.rank);
                let passed = operator.time_of(port, &crossing.row).filter(|time| *time < watermark);
                if rank.arrival == SUPPOSED {
                    crossing.row.stamp.rank.arrival = position;
                    overtaken.extend(passed.map(|time| (*node, watermark.0.saturating_sub(time.0))));
                }
                if passed.is_none() && !waiting.contains(&(port, rank)) {
                    flow.bring(*node, Crossing { position, ..crossing });
                }
            }
        }
        overtaken
    }

    /// Brings in the operators whose rows may meet those of the stream's event in another shard.
    fn feed_cuts(&mut self, flow: &mut Flow, schedule: &mut Schedule, stream: StreamId, time: Time) {
        let Share { slots, is_linked, .. } = flow.share;
        if !is_linked || slots.last == SlotRange::ALL.last || !flow.network.census.has_cuts() {
            return;
        }
        let is_beyond = |staging: &Staging| staging.is_fed && !slots.contains(staging.stage.slots().last);
        let all = schedule.operators.iter().map(|(_, scheduled)| scheduled);
        let beyond = all.filter(|it| it.streams.contains(&stream) && is_beyond(flow.network.staging(it.node)));
        for id in Vec::from_iter(beyond.flat_map(|it| flow.network.operators_before(it.node))) {
            self.bring_in(flow, schedule, id, None, time);
        }
    }

    /// Without a key, for all keys that have work before the watermark has passed `time`.
    fn bring_in(&mut self, flow: &mut Flow, schedule: &mut Schedule, id: OperatorId, key: Option<KeyHash>, time: Time) {
        let mut open = vec![(id, key)];
        while let Some((id, key)) = open.pop() {
            self.all.insert(id);
            let watermark = watermark_after(schedule, id, time);
            let scheduled = &mut schedule.operators[id as usize];
            let (node, most) = (scheduled.node, (PACE.burst / COPYING) as usize);
            let Some(copied) = scheduled.operator.copy_state(key, watermark, most) else { continue };
            self.ready.entry((scheduled.depth, id)).or_default();
            if flow.scratch.meter.spend(node, flow.position, copied as u64 * COPYING, || 0) {
                let staging = flow.network.staging(node);
                let key = key.filter(|_| !staging.is_fed && staging.stage < Stage::LAST);
                open.extend(flow.network.operators_before(node).into_iter().map(|before| (before, key)));
            }
        }
    }
}

/// An operator's, once those of all its streams have passed `time`.
fn watermark_after(schedule: &Schedule, id: OperatorId, time: Time) -> Time {
    least_watermark(schedule, id).max(time.plus(1)).plus(-schedule.operators[id as usize].lag)
}

/// Among an operator's streams.
fn least_watermark(schedule: &Schedule, id: OperatorId) -> Time {
    let streams = schedule.operators[id as usize].streams.iter();
    streams.map(|&stream| schedule.watermark(stream)).min().unwrap_or(Time::START)
}
