//! Runs definitions that are about to be dropped to the end of the events that they own. Release 0.1.0 did that at each
//! apply, so a replay of its entries must too.
//!
//! It happens in a scratch shard with their state or a copy of it, so whatever shares their operators notices nothing.

use std::collections::BTreeMap;

use epzilla_model::{Alert, Digest, Failure, Name, Time};
use epzilla_sql::plan::Step;
use epzilla_sql::{Definition, Program};

use super::Shard;
use crate::Output;
use crate::crossing::Share;
use crate::network::Flow;
use crate::operator::{Layering, SlotState};
use crate::schedule::Steps;

impl Shard {
    /// Appends, at the shard's position, what the `ending` definitions of `program` give once the watermarks of each
    /// one's streams are just past the greatest `latest_event` among those streams. Afterwards they are only
    /// fit to be removed. Returns false if that is more work than the pace allows, and their output is then incomplete.
    pub fn run_out(
        &mut self,
        program: &Program,
        ending: impl Fn(&Name) -> bool,
        births: &impl Fn(&Name, Digest) -> u64,
        latest_event: impl Fn(&Name) -> Time,
        output: &mut Output,
    ) -> bool {
        let mut by_end = BTreeMap::<Time, Vec<&Definition>>::new();
        for (definition, latest) in program.definitions.iter().zip(latest_events(program, latest_event)) {
            if definition.keeps_state && ending(&definition.signature.name) {
                by_end.entry(latest.plus(1)).or_default().push(definition);
            }
        }
        let (alerts, failures) = (output.alerts.len(), output.failures.len());
        // State that only they use is moved, and not copied.
        let is_last_use = |name: &Name| by_end.len() == 1 && ending(name);
        let is_whole = by_end
            .iter()
            .all(|(end, definitions)| self.run_copies(program, definitions, births, *end, is_last_use, output));
        output.alerts[alerts..].sort_unstable_by(Alert::order);
        output.failures[failures..].sort_unstable_by(Failure::order);
        is_whole
    }

    fn run_copies(
        &mut self,
        program: &Program,
        definitions: &[&Definition],
        births: &impl Fn(&Name, Digest) -> u64,
        end: Time,
        is_last_use: impl Fn(&Name) -> bool,
        output: &mut Output,
    ) -> bool {
        let mut copy = Self::empty(self.share.slots, false, &self.limits);
        copy.set_pace(self.meter().pace, self.meter().enforces);
        copy.set_watch(self.watch());
        for stream in program.schemas.iter().filter(|schema| !schema.is_table()) {
            copy.declare(stream);
            let watermark = self.schedule.watermark(self.network.sources[&stream.name].clock);
            copy.schedule.advance(copy.network.sources[&stream.name].clock, watermark.max(end));
        }
        // Tables can be large, and are only read: the copy borrows them.
        std::mem::swap(&mut self.network.tables, &mut copy.network.tables);
        definitions.iter().for_each(|definition| copy.add(program, definition, births));
        copy.take_state_of(self, is_last_use);
        copy.network.settle();
        let Self { network, schedule, scratch, .. } = &mut copy;
        Flow::new(network, scratch, output, Share::of(self.share.slots)).end_round(
            schedule,
            self.position,
            &mut Steps::standing(),
        );
        let is_whole = copy.meter().overdrawn.is_empty();
        self.meter().is_cancelled |= copy.is_cancelled();
        copy.remove(definitions.iter().map(|definition| &definition.signature.name));
        std::mem::swap(&mut self.network.tables, &mut copy.network.tables);
        is_whole
    }

    fn take_state_of(&mut self, original: &mut Self, is_last_use: impl Fn(&Name) -> bool) {
        let nodes: Vec<_> = self.schedule.operators.iter().map(|(id, scheduled)| (id as u32, scheduled.node)).collect();
        for (id, node) in nodes {
            let twin =
                original.network.operator(self.network.identity(node)).expect("equal plans have equal operators");
            let twin = &mut original.schedule.operators[twin as usize];
            if original.network.owners(twin.node).all(&is_last_use) {
                std::mem::swap(&mut self.schedule.operators[id as usize].operator, &mut twin.operator);
                self.schedule.wake(id);
                continue;
            }
            let twin = &twin.operator;
            for SlotState { state, .. } in twin.save().finish() {
                self.schedule.wake(id).load(twin.format(), &state, Layering::ALONE).expect("what was just saved loads");
            }
        }
    }
}

/// For each definition, the greatest event time of the streams that it reads, also through others.
fn latest_events(program: &Program, latest_event: impl Fn(&Name) -> Time) -> Vec<Time> {
    let mut times = Vec::with_capacity(program.definitions.len());
    for definition in &program.definitions {
        let mut latest = definition.reads.iter().map(|&read| times[read]).max().unwrap_or(Time::START);
        definition.plan.visit(&mut |plan| {
            if let Step::Scan { stream, .. } = &plan.step {
                latest = latest.max(latest_event(stream));
            }
        });
        times.push(latest);
    }
    times
}
