//! Works out what one more event would cause, and leaves the shard as it was.
//!
//! The event goes through the real network. Each operator that a row reaches puts its state aside, and goes on with a
//! copy of only that row's key, with the rows of the key that wait for the watermark. It then runs as if the watermark had
//! just passed the event. Waiting rows further up would reach it by then, so the operators that feed it are brought in too:
//! for the same key if all have one key, and otherwise for every key that has work to do.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use epzilla_model::{Alert, Batch, Failure, KeyHash, Name, Pace, Time};

use super::Shard;
use crate::Output;
use crate::network::{Arrival, Events, Flow, Scratch};
use crate::operator::Round;
use crate::schedule::{OperatorId, Schedule, Tally};

/// Each step may take about 20 ms, since the shard waits meanwhile.
const PACE: Pace = Pace { a_position: 0, a_second: 0, burst: 20_000_000 };
/// What it costs to copy a key or a row.
const COPYING: u64 = 200;

#[derive(Clone, Copy)]
pub struct Supposition<'a> {
    pub stream: &'a Name,
    /// One event, which is not late.
    pub event: &'a Batch,
    /// How many events the stream has had.
    pub ordinal: u64,
    /// One whose rows are to come out as alerts too.
    pub view: Option<&'a Name>,
    /// Whether a definition's operators have the key of those that feed them.
    pub keeps_its_key: &'a dyn Fn(&Name) -> bool,
}

#[derive(Default)]
pub struct Supposed {
    pub output: Output,
    /// The definitions that would take too long.
    pub undecided: Vec<Name>,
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
        let Self { network, schedule, slots, .. } = self;
        let Some(source) = network.sources.get(stream) else { return Supposed::default() };
        let (mut scratch, mut output) = (Scratch::default(), Output::default());
        (scratch.meter.pace, scratch.meter.enforces) = (Some(PACE), true);
        let time = source.time_column.map_or(Time::START, |column| batch.columns[column].times()[0]);
        let mut flow = Flow::new(network, &mut scratch, &mut output, *slots);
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
                    involved.bring_in(flow, schedule, supposition, id, Some(key), time);
                }
                involved.ready.entry((schedule.operators[id as usize].depth, id)).or_default().append(arrivals);
            });
            let Some(((_, id), mut arrivals)) = involved.ready.pop_first() else { break };
            let (watermarks, scheduled) =
                (&[watermark_after(schedule, id, time)], &mut schedule.operators[id as usize]);
            let round = Round { node: scheduled.node, first: position, watermarks };
            scheduled.operator.run(round, &mut arrivals, &mut flow, &mut Tally::default());
        }
        let overdrawn = scratch.meter.overdrawn.iter().flat_map(|(_, node)| network.dependants(*node));
        let undecided = BTreeSet::from_iter(overdrawn);
        output.alerts.retain(|it| it.rank.arrival == position && !undecided.contains(&it.trigger.name));
        output.failures.retain(|it| it.rank.arrival == position && !undecided.contains(&it.definition.name));
        output.alerts.sort_unstable_by(Alert::order);
        output.failures.sort_unstable_by(Failure::order);
        Supposed { output, undecided: undecided.into_iter().collect() }
    }
}

impl Involved {
    /// Without a key, for all keys that have work before the watermark has passed `time`.
    fn bring_in(
        &mut self,
        flow: &mut Flow,
        schedule: &mut Schedule,
        supposition: &Supposition,
        id: OperatorId,
        key: Option<KeyHash>,
        time: Time,
    ) {
        let mut open = vec![(id, key)];
        while let Some((id, key)) = open.pop() {
            self.all.insert(id);
            let watermark = watermark_after(schedule, id, time);
            let scheduled = &mut schedule.operators[id as usize];
            let (node, most) = (scheduled.node, (PACE.burst / COPYING) as usize);
            let Some(copied) = scheduled.operator.copy_state(key, watermark, most) else { continue };
            self.ready.entry((scheduled.depth, id)).or_default();
            if flow.scratch.meter.spend(node, flow.position, copied as u64 * COPYING, || 0) {
                let key = key.filter(|_| flow.network.owners(node).any(supposition.keeps_its_key));
                open.extend(flow.network.operators_before(node).into_iter().map(|before| (before, key)));
            }
        }
    }
}

/// An operator's, once those of all its streams have passed `time`.
fn watermark_after(schedule: &Schedule, id: OperatorId, time: Time) -> Time {
    let scheduled = &schedule.operators[id as usize];
    let least = scheduled.streams.iter().map(|&stream| schedule.watermark(stream)).min().unwrap_or(Time::START);
    least.max(time.plus(1)).plus(-scheduled.lag)
}
