//! From a program to its shards.
//!
//! Unless the program is shared, plans are freed as they are installed, which lowers the peak of memory.

use std::mem;
use std::sync::Arc;

use epzilla_engine::{Limits, Shard, ShardSpec, partition};
use epzilla_pool::{Pool, Task};
use epzilla_sql::Program;
use epzilla_sql::plan::Step;

const ROUND_DEFINITIONS: usize = 1024;

pub fn load(program: &mut Arc<Program>, limits: &Limits, pool: &Pool) -> Vec<Shard> {
    let specs = partition(program, pool.workers());
    let start = |spec: &ShardSpec| {
        let mut shard = Shard::declared(program, spec, limits);
        shard.link(specs.iter().filter(|other| other.sets == spec.sets).map(|other| other.slots));
        (shard, spec.members(program).into_iter().peekable())
    };
    let mut loading: Vec<_> = specs.iter().map(start).collect();
    let (count, mut is_read) = (program.definitions.len(), vec![false; program.definitions.len()]);
    program.definitions.iter().flat_map(|definition| &definition.reads).for_each(|&read| is_read[read] = true);
    for first in (0..count).step_by(ROUND_DEFINITIONS) {
        let round = first..count.min(first + ROUND_DEFINITIONS);
        let tasks = mem::take(&mut loading).into_iter().enumerate().map(|(home, (mut shard, mut members))| {
            let program = Arc::clone(program);
            pool.spawn_at(home, move || {
                while let Some(member) = members.next_if(|member| *member < round.end) {
                    shard.add(&program, &program.definitions[member], &|_, _| 0);
                }
                (shard, members)
            })
        });
        loading = tasks.collect::<Vec<_>>().into_iter().map(Task::join).collect();
        // A task lets go of the program before it gives its result.
        let Some(program) = Arc::get_mut(program) else { continue };
        for at in round.filter(|&at| !is_read[at]) {
            let plan = &mut program.definitions[at].plan;
            (plan.step, plan.inputs) = (Step::Union, Box::default());
        }
    }
    loading.into_iter().map(|(shard, _)| shard).collect()
}
