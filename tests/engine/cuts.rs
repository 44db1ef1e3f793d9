//! Shards whose rows cross to each other. That those give the same alerts is among the properties of `invariance`.

use std::cell::Cell;

use epzilla_engine::{Limits, Output, Shard, ShardSpec, Supposed, Supposition};
use epzilla_model::{Alert, Position, SECOND, SlotRange, Stage, StageSlot, Time, Value};
use epzilla_sql::Program;
use fastrand::Rng;

use crate::generate::{self, Queries};
use crate::harness::{Engine, Setup, batch, compile, random_shards, run, sequence};
use crate::invariance::identical;
use crate::model::{Case, STREAMS, Step};
use crate::search::{Trial, for_all, same};

fn cut_at(program: &Program, starts: impl IntoIterator<Item = u16>) -> Setup {
    let sets = Vec::from_iter(0..program.sets.len());
    let ranges = SlotRange::cut_at(starts.into_iter().map(StageSlot)).into_iter();
    Setup { shards: ranges.map(|slots| ShardSpec { sets: sets.clone(), slots }).collect(), ..Setup::plain(program) }
}

#[test]
fn rows_cross_in_many_random_arrangements() {
    let crosses = |seed: &u64| {
        let case = generate::case(*seed, Queries::Any);
        let program = compile(&case.sql());
        let setup = Setup::random(&program, &mut Rng::with_seed(*seed));
        let mut engine = Engine::new(&program, &setup);
        engine.run(&case.steps_to(Time::END));
        engine.crossed_bytes > 0
    };
    let count = (0..60).filter(crosses).count();
    assert!(count >= 20, "only {count} of 60");
}

#[test]
fn a_shard_that_computes_its_feeders_itself_gives_what_it_would_with_them() {
    for_all(100, Queries::Any, |case, rng| {
        let (program, steps) = (compile(&case.sql()), case.steps_to(Time::END));
        let chunks = sequence(&program, &steps, &Setup::plain(&program));
        let alone = |spec: ShardSpec| {
            let wide = ShardSpec { slots: spec.slots.with_feeders(), ..spec.clone() };
            let (mut shard, mut output) = (Shard::new(&program, &wide, &Limits::default()), Output::default());
            shard.report_only(spec.slots);
            chunks.iter().for_each(|chunk| shard.apply(chunk, &mut output));
            output
        };
        let mut parts = Vec::from_iter(random_shards(&program, rng).into_iter().map(alone));
        identical(&run(&program, &steps), &Output::merge(&mut parts, Position(u64::MAX)))
    });
}

const SLIDE: &str = "INTERVAL '2' SECOND";

/// Many events in few windows. `d * 0` is `-0.0` for some.
fn crowded(rng: &mut Rng) -> Case {
    let event = |nth: i64| {
        let (ts, d) = (Time(nth * SECOND / 100 + rng.i64(..=0).rem_euclid(SECOND)), f64::from(rng.i8(-2..3)));
        let k = Value::text(if rng.u8(..10) == 0 { "cold" } else { "hot" });
        let v = [Value::Null, Value::BigInt(i64::MAX), Value::BigInt(-i64::MAX)].get(rng.usize(..60)).cloned();
        let (n, v) = (Value::BigInt(rng.i64(0..50)), v.unwrap_or(Value::BigInt(rng.i64(-9..9))));
        let cells = [Value::Timestamp(ts), k, n, v, Value::Double(d / 10.0), Value::text(&rng.u16(..).to_string())];
        Step::Event { stream: 0, cells: cells.into() }
    };
    Case { delays: [SECOND; 3], definitions: Vec::new(), steps: (0..2_500).map(event).collect() }
}

#[test]
fn sums_from_several_shards_give_the_very_same_rows_and_are_few() {
    let counted = "(SELECT ts, k, n, d, s, count(*) OVER (PARTITION BY n ORDER BY ts) AS v FROM s0)";
    let windows = [
        format!("TUMBLE(s0, ts, {SLIDE})"),
        format!("HOP(s0, ts, {SLIDE}, INTERVAL '6' SECOND)"),
        format!("HOP(s0, ts, {SLIDE}, INTERVAL '5' SECOND)"),
        format!("CUMULATE(s0, ts, {SLIDE}, INTERVAL '6' SECOND)"),
        format!("TUMBLE(counted, ts, {SLIDE})"),
    ];
    let exact = "count(*), sum(v), avg(v), min(s), max(d + 1), count(v) FILTER (WHERE n > 9) AS many";
    for (seed, from) in (0..).zip(windows) {
        let mut rng = Rng::with_seed(seed);
        let case = crowded(&mut rng);
        let crossed = |aggregates: &str, key: &str, rng: &mut Rng| {
            let query =
                format!("WITH counted AS {counted} SELECT {key} {aggregates} FROM {from} GROUP BY {key} window_end");
            let (program, steps) =
                (compile(&format!("{} CREATE TRIGGER t AS {query}", case.sql())), case.steps_to(Time::END));
            let setup = cut_at(&program, [rng.u16(1..128), rng.u16(128..256), 256, rng.u16(257..512), 512]);
            let (expected, mut engine) = (run(&program, &steps), Engine::new(&program, &setup));
            assert!(expected.len() >= 4);
            identical(&expected, &engine.run(&steps)).unwrap_or_else(|fault| panic!("{query}: {fault}"));
            engine.crossed_bytes
        };
        for key in ["", "k,"] {
            let (summed, one_by_one) = (crossed(exact, key, &mut rng), crossed("min(d * 0), max(v)", key, &mut rng));
            assert!(summed * 4 < one_by_one, "{from}: {summed} bytes, against {one_by_one}");
            crossed("sum(d), first(s)", key, &mut rng);
        }
        crossed("count(*)", "d * 0,", &mut rng);
    }
}

#[test]
fn a_reader_can_go_on_at_another_replica_whose_calls_have_ended_elsewhere() {
    let mut rng = Rng::with_seed(1);
    let case = crowded(&mut rng);
    let total = format!("SELECT count(*), min(d) FROM TUMBLE(s0, ts, {SLIDE}) GROUP BY window_end");
    let (program, steps) = (compile(&format!("{} CREATE TRIGGER t AS {total}", case.sql())), case.steps_to(Time::END));
    let (setup, expected) = (cut_at(&program, [256]), run(&program, &steps));
    let [chunk] = &sequence(&program, &steps, &setup)[..] else { panic!("it is one chunk") };
    let mut replica = || {
        let (mut shard, mut parcels) = (Engine::new(&program, &setup).shards.remove(0), Vec::new());
        while shard.position() < chunk.end() {
            shard.apply_before(shard.position().plus(rng.usize(1..300)), chunk, &mut Output::default());
            if shard.position() == chunk.end() {
                shard.end_sums();
            }
            parcels.push(shard.send());
        }
        parcels
    };
    let (first, second) = (replica(), replica());
    for (nth, (_, reached)) in first.iter().enumerate() {
        let (mut reader, mut rows) = (Engine::new(&program, &setup).shards.remove(1), Vec::new());
        first[..=nth].iter().for_each(|(parcel, _)| parcel.copy_to(SlotRange::ALL, Position(0), &mut rows));
        second.iter().for_each(|(parcel, _)| parcel.copy_to(SlotRange::ALL, *reached, &mut rows));
        let mut found = Output::default();
        reader.receive(rows);
        reader.apply(chunk, &mut found);
        identical(&expected, &found).unwrap();
    }
}

#[test]
fn operators_beyond_the_last_stage_run_together() {
    let (case, mut views) = (crowded(&mut Rng::with_seed(1)), "CREATE VIEW v0 AS SELECT ts, n FROM s0;".to_owned());
    for nth in 1..12 {
        let count = "count(*) OVER (PARTITION BY n % 17 ORDER BY ts)";
        views += &format!("CREATE VIEW v{nth} AS SELECT ts, n + {count} AS n FROM v{};", nth - 1);
    }
    let program = compile(&format!("{} {views} CREATE TRIGGER t AS SELECT n FROM v11", case.sql()));
    assert!(program.sets.iter().any(|set| set.last_stage == Stage::LAST));
    let (setup, steps) = (cut_at(&program, (128..=2_048).step_by(128)), case.steps_to(Time::END));
    identical(&run(&program, &steps), &Engine::new(&program, &setup).run(&steps)).unwrap();
}

/// Between two shards' answers, time may pass up to the event's.
#[test]
fn an_event_is_supposed_alike_across_cuts_also_if_later_stages_have_gone_on() {
    let decided = Cell::new(0);
    for_all(150, Queries::Any, |case, rng| {
        let (program, mut steps) = (compile(&case.sql()), case.steps.clone());
        let Some(Step::Event { stream, cells }) = steps.iter().rfind(|it| matches!(it, Step::Event { .. })).cloned()
        else {
            return Ok(());
        };
        let (plain, name) = (Setup::plain(&program), STREAMS[stream].into());
        let mut whole = Engine::new(&program, &plain);
        whole.run(&steps);
        let watermark = |name: &&str| whole.shards[0].watermark(&(*name).into());
        let time = STREAMS.iter().filter_map(watermark).fold(Time(0), Time::max).plus(3 * SECOND);
        let cells = Vec::from_iter([Value::Timestamp(time)].into_iter().chain(cells[1..].iter().cloned()));
        let event = batch(program.schema(&name).unwrap(), [(0, &cells[..])].into_iter());
        let suppose = |shard: &mut Shard, arriving: &[u8]| -> Supposed {
            shard.suppose(&Supposition { stream: &name, event: &event, ordinal: 999, view: None, arriving }).unwrap()
        };
        let words = |alert: &Alert| format!("{} {:?}", alert.trigger.name, (alert.time, &alert.row));
        let mut expected = Vec::from_iter(suppose(&mut whole.shards[0], &[]).output.alerts.iter().map(words));

        let setup = cut_at(&program, [rng.u16(257..512), 512, rng.u16(513..768), 768]);
        let (mut parted, mut rows, mut found) = (Engine::new(&program, &setup), Vec::new(), Vec::new());
        parted.run(&steps);
        for nth in 0..setup.shards.len() {
            // A pattern without `WITHIN` takes rows as they come, so nothing tells which it has had.
            if nth == 2 && rng.bool() && !case.sql().contains("MATCH_RECOGNIZE") {
                steps.push(Step::Tick { stream, watermark: time.plus(-SECOND) });
                parted.run(&steps);
            }
            let supposed = suppose(&mut parted.shards[nth], &rows);
            supposed.leaving.copy_to(SlotRange::ALL, Position(0), &mut rows);
            found.extend(supposed.output.alerts.iter().map(words));
            decided.set(decided.get() + usize::from(nth >= 2 && !supposed.output.alerts.is_empty()));
        }
        [&mut expected, &mut found].into_iter().for_each(|all| all.sort());
        same("the alerts", &expected, &found)
    });
    assert!(decided.get() >= 5, "only {} were decided beyond a cut", decided.get());
}
