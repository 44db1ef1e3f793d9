use fastrand::Rng;

use super::input::BUFFER_BYTES;
use super::*;
use crate::tests::history::History;

fn random_history(chance: &mut Rng) -> History {
    let mut history = History::default();
    for _ in 0..30 {
        match chance.u8(..8) {
            0 | 1 => _ = history.add_shard(),
            2 => history.remove_shard(),
            3 => _ = history.add_barrier(),
            4 => history.add_burst(chance.u64(..12), 0),
            _ => history.add_events(2, chance),
        }
    }
    history
}

fn items(history: &History) -> Vec<(Position, Item)> {
    history.records().into_iter().map(|record| (record.position, record.item)).collect()
}

/// Answers every input that has room, once.
fn feed(merge: &mut Merge, history: &History, most: usize) {
    if let Some(from) = merge.wanted_entry() {
        merge.take_log(history.read_log(from, most));
    }
    for (shard, from) in merge.wanted_output().collect::<Vec<_>>() {
        merge.take_output(shard, from, history.read_output(shard, from, most));
    }
}

/// What the progress promises, after `count` items.
fn check(progress: &Progress, count: usize, history: &History, expected: &[(Position, Item)]) {
    let Place { position, seen } = progress.place;
    assert_eq!(count, expected.partition_point(|(own, _)| *own < position) + seen as usize);
    let mut barriers = history.steps.iter().filter_map(|step| step.barrier.as_ref());
    assert!(barriers.all(|barrier| (barrier.position <= position) == (barrier.index < progress.index)));
}

#[test]
fn late_and_repeated_answers_and_restarts_change_nothing() {
    for seed in 0..300 {
        let chance = &mut Rng::with_seed(seed);
        let history = random_history(chance);
        let expected = items(&history);
        let (mut merge, mut merged, mut polls) = (Merge::new(Progress::default()), Vec::new(), Vec::new());
        let mut saved = vec![(Progress::default(), 0)];
        while merge.progress().place.position < history.end {
            match chance.u8(..100) {
                0 => {
                    saved.truncate(saved.len().saturating_sub(chance.usize(..4)).max(1));
                    let (progress, count) = saved[saved.len() - 1].clone();
                    (merge, polls) = (Merge::new(progress), Vec::new());
                    merged.truncate(count);
                }
                1..10 => merge.take_log(history.read_log(merge.wanted_entry().unwrap(), chance.usize(..4))),
                10..25 => polls.extend(merge.wanted_output()),
                25..80 if !polls.is_empty() => {
                    let (shard, from) = polls.swap_remove(chance.usize(..polls.len()));
                    merge.take_output(shard, from, history.read_output(shard, from, chance.usize(..9)));
                }
                _ => {
                    merged.extend(merge.drain(chance.usize(1..1_500)).items);
                    check(merge.progress(), merged.len(), &history, &expected);
                    saved.push((merge.progress().clone(), merged.len()));
                }
            }
        }
        assert!(merged == expected, "seed {seed}");
        assert!(merge.progress().shards.iter().eq(&history.shards), "seed {seed}");
    }
}

#[test]
fn a_position_may_have_more_than_the_buffers_hold() {
    let mut history = History::default();
    history.add_shard();
    history.add_shard();
    history.add_burst(300, BUFFER_BYTES / 100);
    let (mut merge, mut merged, mut was_full) = (Merge::new(Progress::default()), Vec::new(), false);
    for _ in 0..1_000 {
        feed(&mut merge, &history, 10);
        was_full |= merge.wanted_output().count() == 0;
        merged.extend(merge.drain(1).items);
    }
    assert!(was_full && merged == items(&history));
}

#[test]
fn a_silent_shard_holds_back_the_others_and_the_log() {
    let mut history = History::default();
    let shard = history.add_shard();
    (0..2 * MAX_RESUME_POINTS).for_each(|_| _ = history.add_barrier());
    let mut merge = Merge::new(Progress::default());
    while let Some(from) = merge.wanted_entry() {
        merge.take_log(history.read_log(from, 100));
        assert!(!merge.drain(usize::MAX).has_passed_barrier);
    }
    merge.take_output(shard, Place::default(), history.read_output(shard, Place::default(), 1));
    assert!(merge.drain(usize::MAX).has_passed_barrier && merge.wanted_entry().is_some());
}
