//! Runs definitions that are about to be dropped to the end of the events that they own.
//!
//! It happens in a scratch shard with a copy of their state, so whatever shares their operators notices nothing.

use std::collections::BTreeMap;

use epzilla_model::{Alert, Failure, Name, Time};
use epzilla_sql::plan::Step;
use epzilla_sql::{Definition, Program};

use super::Shard;
use crate::Output;
use crate::network::Flow;

impl Shard {
    /// Appends, at the shard's position, what the `ending` definitions of `program` give once the watermarks of each
    /// one's streams are just past the greatest `latest_event` among those streams. The shard stays as it is.
    pub fn run_out(
        &mut self,
        program: &Program,
        ending: impl Fn(&Name) -> bool,
        latest_event: impl Fn(&Name) -> Time,
        output: &mut Output,
    ) {
        let mut by_end = BTreeMap::<Time, Vec<&Definition>>::new();
        for (definition, latest) in program.definitions.iter().zip(latest_events(program, latest_event)) {
            if definition.keeps_state && ending(&definition.signature.name) {
                by_end.entry(latest.plus(1)).or_default().push(definition);
            }
        }
        let (alerts, failures) = (output.alerts.len(), output.failures.len());
        by_end.iter().for_each(|(end, definitions)| self.run_copies(program, definitions, *end, output));
        output.alerts[alerts..].sort_unstable_by(Alert::order);
        output.failures[failures..].sort_unstable_by(Failure::order);
    }

    fn run_copies(&mut self, program: &Program, definitions: &[&Definition], end: Time, output: &mut Output) {
        let mut copy = Self::empty(self.slots, false, &self.limits);
        for stream in program.schemas.iter().filter(|schema| !schema.is_table()) {
            copy.declare(stream);
            let watermark = self.schedule.watermark(self.network.sources[&stream.name].clock);
            copy.schedule.advance(copy.network.sources[&stream.name].clock, watermark.max(end));
        }
        // Tables can be large, and are only read: the copy borrows them.
        std::mem::swap(&mut self.network.tables, &mut copy.network.tables);
        let created = |name: &Name| self.network.created(name).expect("a definition that ends runs here");
        definitions.iter().for_each(|definition| copy.add(program, definition, &created));
        copy.take_state_of(self);
        copy.network.settle(&copy.schedule);
        let Self { network, schedule, scratch, .. } = &mut copy;
        Flow {
            network,
            schedule,
            scratch,
            output,
            position: self.position,
            is_late: false,
            reports: true,
            is_batched: false,
        }
        .run_operators();
        copy.remove(definitions.iter().map(|definition| &definition.signature.name));
        std::mem::swap(&mut self.network.tables, &mut copy.network.tables);
    }

    fn take_state_of(&mut self, original: &Self) {
        let nodes: Vec<_> = self.schedule.operators.iter().map(|(id, scheduled)| (id as u32, scheduled.node)).collect();
        for (id, node) in nodes {
            let twin =
                original.network.operator(self.network.identity(node)).expect("equal plans have equal operators");
            let twin = &original.schedule.operators[twin as usize].operator;
            for (_, state) in twin.save() {
                self.schedule.wake(id).load(twin.format(), &state).expect("what was just saved loads");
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
