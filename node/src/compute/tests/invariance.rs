//! Random logs, whose records and parts must depend on neither placement nor restarts.

use epzilla_definitions::Reshaping;
use epzilla_engine::{Limits, Output, Shard, partition};
use epzilla_formats::write::{AlertWriter, JsonLines};
use epzilla_model::{Chunk, Entry, SlotRange, Stage, StageSlot};
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::log::Action;
use epzilla_sql::Source;
use fastrand::Rng;

use super::{INPUTS, cold, total};
use crate::compute::{Compute, Scope};
use crate::testing::{Log, Run, drain, json};

const SEEDS: u64 = 24;

/// Each with the places of the earlier ones that it reads.
fn pool() -> Vec<(String, &'static [usize])> {
    let mut pool: Vec<(String, &[usize])> = vec![
        (total("TRIGGER", "ta", "a"), &[]),
        (total("TRIGGER", "twin", "a"), &[]),
        (total("VIEW", "vb", "b"), &[]),
        ("CREATE VIEW odd AS SELECT ts, k, 12 / n AS n FROM a WHERE k <> 2;".into(), &[]),
        (total("TRIGGER", "todd", "odd"), &[3]),
        ("CREATE TRIGGER big AS SELECT ts, k, n FROM odd WHERE n > 3;".into(), &[3]),
        ("CREATE TRIGGER known AS SELECT vb.n / t.n AS n FROM vb JOIN t ON t.k = vb.k;".into(), &[2]),
    ];
    let near = |name, left, right| {
        format!(
            "CREATE TRIGGER {name} AS SELECT x.n FROM {left} x WHERE NOT EXISTS (SELECT 1 FROM {right} y
             WHERE y.k = x.k AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '4' SECOND);"
        )
    };
    pool.extend([
        (near("j1", "ta", "vb"), &[0, 2][..]),
        (near("j2", "todd", "twin"), &[4, 1]),
        (near("j3", "big", "vb"), &[5, 2]),
        (near("j4", "b", "odd"), &[3]),
    ]);
    let by = |key: &str| format!("OVER (PARTITION BY {key} ORDER BY ts)");
    let in_windows =
        |of: &str| format!("FROM HOP({of}, ts, INTERVAL '2' SECOND, INTERVAL '6' SECOND) GROUP BY window_end");
    pool.extend([
        (
            format!("CREATE TRIGGER two AS SELECT k, sum(n) {} AS c, 9 / count(*) {} AS d FROM a;", by("k"), by("n")),
            &[][..],
        ),
        (
            format!(
                "CREATE TRIGGER three AS SELECT n, lag(k) {} AS p FROM vb SUPPRESS BY p FOR INTERVAL '2' SECOND;",
                by("n % 4")
            ),
            &[2],
        ),
        (format!("CREATE TRIGGER overall AS SELECT count(*), sum(12 / n) {};", in_windows("b")), &[]),
        (format!("CREATE TRIGGER above AS SELECT max(n) {};", in_windows("ta")), &[0]),
    ]);
    pool.extend((0..6).map(|n| (format!("CREATE TRIGGER over{n} AS SELECT k FROM a WHERE n > {n};"), &[][..])));
    pool
}

fn random_rules(random: &mut Rng, inputs: &mut String) -> String {
    match random.u8(..8) {
        0 => *inputs = inputs.replace("a (", &format!("a (x{} INT, ", inputs.len())),
        1 => *inputs = inputs.replacen("'5'", "'4'", 1),
        _ => {}
    }
    let (mut text, mut chosen) = (inputs.clone(), Vec::<bool>::new());
    for (definition, reads) in pool() {
        chosen.push(random.u8(..5) > 0 && reads.iter().all(|&read| chosen[read]));
        match random.u8(..12) {
            _ if chosen.last() == Some(&false) => {}
            0 if definition.contains("TRIGGER") => text += &definition.replacen(" AS ", " WITH (level = 'x') AS ", 1),
            1 => text += &definition.replace("k <> 2", "k <> 1").replace("sum(", "max("),
            _ => text += &definition,
        }
    }
    cold(&text)
}

fn reshape(shape: &mut Reshaping, random: &mut Rng) {
    let shards: Vec<_> = shape.shards().values().cloned().collect();
    let (one, other) = (&shards[random.usize(..shards.len())], &shards[random.usize(..shards.len())]);
    let (sets, is_whole) = (shape.sets(one.shard_group), one.slots == SlotRange::ALL);
    let next = shards
        .iter()
        .find(|it| it.shard_group == one.shard_group && it.slots.first.0.checked_sub(1) == Some(one.slots.last.0));
    match (random.u8(..4), next) {
        (0 | 1, Some(next)) => shape.merge(one.id, next.id),
        (0, _) if is_whole && other.slots == SlotRange::ALL && one.id > other.id => shape.fold(one.id, other.id),
        (1, _) if is_whole && sets.len() > 1 => _ = shape.carve(&sets[random.usize(..sets.len())].members),
        _ if let Some(used) = one.slots.shared_with(SlotRange { last: Stage(3).slots().last, ..SlotRange::ALL })
            && used.count() > 1 =>
        {
            shape.split(one.id, StageSlot(random.u16(used.first.0 + 1..=used.last.0)));
        }
        _ => {}
    }
}

fn random_log(seed: u64, shards: usize, has_changes: bool) -> (Log, String) {
    let (mut random, mut inputs, mut log) = (Rng::with_seed(seed), INPUTS.to_owned(), Log::new(shards));
    let first = random_rules(&mut random, &mut inputs);
    log.barrier().apply(&first);
    for now in 0..60 {
        let stream = ["a", "b"][random.usize(..2)];
        let rows: Vec<_> =
            (0..random.u8(..5)).map(|_| (now - random.i64(0..8), random.i64(0..3), random.i64(0..6))).collect();
        // Its own chance, so that the log is otherwise the same for any number of shards.
        let mut whim = Rng::with_seed(random.u64(..));
        if has_changes && whim.u8(..5) == 0 {
            let end = log.end();
            if shards > 1 {
                log.reshape(|shape| reshape(shape, &mut whim));
            }
            if log.end() == end {
                log.barrier();
            }
        }
        match random.u8(..12) {
            0 | 1 if has_changes => log.apply(&random_rules(&mut random, &mut inputs)),
            2 if has_changes => log.fill("t", random.bool(), &rows),
            3 => log.tick(stream, now - 3),
            4 => log.barrier(),
            _ => log.send(stream, &rows),
        };
    }
    (log, first)
}

#[test]
fn shards_give_the_alerts_of_a_plain_engine() {
    for seed in 0..SEEDS {
        let (log, text) = random_log(seed, 3, false);
        let program = epzilla_sql::compile(&[Source { name: "rules.sql".into(), text }]).unwrap();
        let mut engine = Shard::new(&program, &partition(&program, 1)[0], &Limits::default());
        let mut output = Output::default();
        for step in &log.steps {
            let chunk = match &step.action {
                Action::Events(events) => events.chunk(step.first).unwrap(),
                Action::Ticks(ticks) => {
                    let (entries, watermarks) =
                        ticks.iter().cloned().map(|(stream, to)| (Entry::Tick { stream }, to)).unzip();
                    Chunk { first: step.first, entries, watermarks }
                }
                _ => continue,
            };
            engine.skip_to(chunk.first);
            engine.apply(&chunk, &mut output);
        }
        let (mut writer, mut expected) = (JsonLines::default(), Vec::new());
        output.alerts.iter().for_each(|alert| writer.write(alert, &mut expected));

        let (rejects, alerts): (Vec<_>, Vec<_>) =
            log.run().records.into_iter().partition(|record| record.item.is_reject());
        let lines: String = alerts.iter().map(|record| format!("{}\n", json(record))).collect();
        assert!(!lines.is_empty());
        assert_eq!((lines.as_bytes(), rejects.len()), (&expected[..], output.failures.len()), "seed {seed}");
    }
}

#[test]
fn placement_splits_and_merges_change_no_record() {
    let (mut moves, mut with_crossings) = (0, 0);
    for seed in 0..SEEDS {
        let (log, _) = random_log(seed, 3, true);
        let Run { records, crossed_bytes, .. } = log.run();
        with_crossings += u64::from(crossed_bytes > 0);
        assert!(records == log.replay(Scope::All), "seed {seed}");
        assert!(records == random_log(seed, 1, true).0.run().records, "seed {seed}");
        moves += log.checkpoints.iter().map(|(barrier, _)| barrier.moves.len()).sum::<usize>();
    }
    assert!(moves >= SEEDS as usize / 2, "only {moves} moves were tried");
    assert!(with_crossings >= SEEDS / 2, "rows have crossed in only {with_crossings} logs");
}

#[test]
fn a_restart_from_any_barrier_gives_the_same_records_and_parts() {
    for seed in 0..SEEDS / 6 {
        let (mut log, _) = random_log(seed, 3, true);
        let whole = log.barrier().run();
        for checkpoint in &log.checkpoints {
            let (barrier, rest) = (&checkpoint.0, log.run_from(Some(checkpoint), &whole));
            let later = || whole.records.iter().filter(|record| record.position >= barrier.position);
            assert!(later().eq(&rest.records), "seed {seed}, barrier {}", barrier.index);
            let parts = whole.parts.iter().filter(|((index, _), _)| *index > barrier.index);
            assert!(parts.eq(&rest.parts), "seed {seed}, barrier {}", barrier.index);

            let mut all = Compute::start(Scope::All, Some(whole.origin(&Scope::All, checkpoint))).unwrap();
            all.feed(log.steps[barrier.index.0 as usize + 1..].to_vec(), log.end());
            assert!(later().eq(&drain(&mut all)), "seed {seed}, barrier {}", barrier.index);
        }
    }
}

#[test]
fn layers_hold_the_state_that_a_whole_save_has() {
    let mut deepest = 0;
    for seed in 0..SEEDS / 6 {
        let (mut log, _) = random_log(seed, 3, true);
        let (whole, layered) = (log.barrier().run(), log.run_in_layers());
        for checkpoint in &log.checkpoints {
            let (expected, found) = (log.run_from(Some(checkpoint), &whole), log.run_from(Some(checkpoint), &layered));
            assert!(found.records == expected.records && found.parts == expected.parts, "seed {seed}");
        }
        let of_shards = layered.parts.iter().filter(|((_, part), _)| matches!(part, Part::Shard(_)));
        deepest = of_shards.map(|(_, layers)| layers.len()).fold(deepest, usize::max);
    }
    assert!(deepest >= 3, "no part had more than {deepest} layers");
}

#[test]
fn the_part_of_all_shards_serves_each_of_them() {
    for seed in 0..SEEDS {
        let (mut log, _) = random_log(seed, 3, true);
        let mut all = Compute::start(Scope::All, None).unwrap();
        all.feed(log.barrier().steps.clone(), log.end());
        drain(&mut all);
        let checkpoint = log.checkpoints.last().unwrap().clone();
        let mut whole = log.tick("a", 62).barrier().run();
        let expected = log.run_from(Some(&checkpoint), &whole);
        let of_shards = whole.parts.iter_mut().filter(|((_, part), _)| matches!(part, Part::Shard(_)));
        of_shards.for_each(|(_, part)| *part = vec![all.save()]);
        let found = log.run_from(Some(&checkpoint), &whole);
        assert!(found.records == expected.records, "seed {seed}");
        // A split shard group's counts all go to its first shard.
        let is_split = log.catalog.all().any(|shard: &epzilla_catalog::Shard| shard.id != shard.shard_group);
        assert!(is_split || found.parts == expected.parts, "seed {seed}");
    }
}
