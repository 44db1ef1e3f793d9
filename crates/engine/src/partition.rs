//! Packs a program's sets into shards for a number of threads.

use epzilla_model::{Slot, SlotRange, Stage};
use epzilla_sql::plan::Step;
use epzilla_sql::{Program, Set};

/// What one shard runs. The shards that have the same sets must be linked.
#[derive(Clone, Debug, PartialEq)]
pub struct ShardSpec {
    /// Indexes into the program's sets.
    pub sets: Vec<usize>,
    pub slots: SlotRange,
}

impl ShardSpec {
    /// Indexes into the program's definitions, ascending.
    pub fn members(&self, program: &Program) -> Vec<usize> {
        let mut members: Vec<_> = self.sets.iter().flat_map(|&set| &program.sets[set].members).copied().collect();
        members.sort_unstable();
        members
    }
}

/// Each range of slots holds its own copy of the network, so a large program gets fewer ranges than threads.
const MOST_COPIED_DEFINITIONS: usize = 100_000;

/// With more sets that keep no state, copies would cost more than it saves to show each event to only one shard.
const MOST_COPIED_STATELESS_SETS: usize = 10_000;

/// Sets with one key stay together, so that they share one index, and are split by slots. The others are cut into their
/// stages, unless there are enough of them to deal out whole. A shard comes after all that feed it.
pub fn partition(program: &Program, threads: usize) -> Vec<ShardSpec> {
    let all = 0..program.sets.len();
    if threads <= 1 || all.is_empty() {
        return vec![ShardSpec { sets: all.collect(), slots: SlotRange::ALL }];
    }
    let keeps_state = |set: &Set| set.members.iter().any(|&member| program.definitions[member].keeps_state);
    let are_few = program.sets.iter().filter(|set| !keeps_state(set)).count() <= MOST_COPIED_STATELESS_SETS;
    let (mut plain, mut staged, mut whole) = (Vec::new(), Vec::new(), Vec::new());
    for (index, set) in program.sets.iter().enumerate() {
        match keeps_state(set) {
            true if first_stage(program, set) < set.last_stage => staged.push(index),
            false if !are_few => whole.push(index),
            _ => plain.push(index),
        }
    }
    if staged.len() >= threads {
        whole.append(&mut staged);
    }
    let mut shards = Vec::from_iter([plain, staged].into_iter().flat_map(|sets| split(program, sets, threads)));
    let hands = threads.min(whole.len());
    let hand = |first| whole.iter().copied().skip(first).step_by(hands).collect();
    shards.extend((0..hands).map(|first| ShardSpec { sets: hand(first), slots: SlotRange::ALL }));
    shards
}

/// A total over all keys needs `Stage::SUMS`. Which other key will be hot is not known.
fn first_stage(program: &Program, set: &Set) -> Stage {
    let mut has_total = false;
    for &member in &set.members {
        program.definitions[member].plan.visit(&mut |plan| {
            has_total |= matches!(&plan.step, Step::Stateful(operator) if operator.ports[0].key.is_empty())
                && program.stages.of(plan).is_some_and(|staging| staging.reads_events)
                && program.takes_two_steps(plan);
        });
    }
    if has_total { Stage::SUMS } else { Stage::FIRST }
}

/// Gives each of their stages the same number of ranges.
fn split(program: &Program, sets: Vec<usize>, threads: usize) -> Vec<ShardSpec> {
    let all = || sets.iter().map(|&set| &program.sets[set]);
    let Some(first) = all().map(|set| first_stage(program, set)).min() else { return Vec::new() };
    let stages = first.0..=all().map(|set| set.last_stage).fold(first, Stage::max).0;
    let definitions = stages.len() * all().map(|set| set.members.len()).sum::<usize>();
    let ranges = threads.min((MOST_COPIED_DEFINITIONS / definitions).max(2)).min(Slot::COUNT);
    let starts = |stage| (0..ranges).map(move |nth| Stage(stage).slot(Slot((nth * Slot::COUNT / ranges) as u8)));
    let mut starts = Vec::from_iter(stages.flat_map(starts).skip(1));
    starts.dedup();
    SlotRange::cut_at(starts).into_iter().map(|slots| ShardSpec { sets: sets.clone(), slots }).collect()
}

#[cfg(test)]
mod tests {
    use epzilla_sql::{Source, compile};

    use super::*;

    fn shards(triggers: &str, threads: usize) -> Vec<String> {
        let text =
            format!("CREATE STREAM e (ts TIMESTAMP, n INT, m INT, x DOUBLE, WATERMARK FOR ts AS ts); {triggers}");
        let program = compile(&[Source { name: "rules.sql".into(), text }]).unwrap();
        partition(&program, threads).iter().map(|shard| format!("{} in {}", shard.sets.len(), shard.slots)).collect()
    }

    #[test]
    fn very_many_sets_without_state_are_dealt_out_and_not_copied() {
        let with_filters = |count: usize| {
            let filters = (0..count).map(|n| format!("CREATE TRIGGER t{n} AS SELECT n FROM e WHERE n = {n};"));
            shards(
                &(String::from_iter(filters)
                    + "CREATE TRIGGER quiet AS SELECT n FROM e SUPPRESS BY n FOR INTERVAL '1' HOUR;"),
                2,
            )
        };
        assert_eq!(with_filters(10_000), ["10001 in 0-127", "10001 in 128-255"]);
        assert_eq!(with_filters(10_001), ["1 in 0-127", "1 in 128-255", "5001 in 0-255", "5000 in 0-255"]);
    }

    #[test]
    fn a_set_with_two_keys_is_cut_unless_each_thread_can_have_one() {
        let two_keys = |name, by| {
            format!(
                "CREATE TRIGGER {name} AS SELECT n, m, lag(x) OVER (PARTITION BY {by} ORDER BY ts) FROM e SUPPRESS BY n, m FOR INTERVAL '1' HOUR;"
            )
        };
        let cut = ["1 in 0-127", "1 in 128-255 of stage 1", "1 in 0-127 of stage 2", "1 in 128-255 of stage 2"];
        assert_eq!(shards(&two_keys("a", "n"), 2), cut);
        assert_eq!(shards(&(two_keys("a", "n") + &two_keys("b", "m")), 2), ["1 in 0-255"; 2]);
    }

    #[test]
    fn a_total_takes_two_steps_unless_its_sum_would_round() {
        let total = |of| {
            format!("CREATE TRIGGER t AS SELECT sum({of}) FROM TUMBLE(e, ts, INTERVAL '1' HOUR) GROUP BY window_end;")
        };
        assert_eq!(shards(&total("n"), 2)[..2], ["1 in 0-127 of stage 0", "1 in 128-255 of stage 0"]);
        assert_eq!(shards(&total("x"), 2), ["1 in 0-127", "1 in 128-255"]);
    }
}
