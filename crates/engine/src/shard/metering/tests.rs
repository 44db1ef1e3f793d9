use std::sync::Arc;

use epzilla_model::{Batch, Origin, Pace, SECOND, Sequencer, Value};
use epzilla_sql::{Source, compile};

use super::*;
use crate::{Limits, Output};

const PACE: Pace = Pace { burst: 1_000_000, a_second: 0, a_position: 1_000 };

/// Each multiplies its work in another way.
const HEAVY: [&str; 8] = [
    "SELECT k FROM e JOIN t ON (k + w) % 1000 = 0",
    "SELECT k FROM e JOIN t ON k = w AND CAST(k AS VARCHAR) ~ (w || '$')",
    "SELECT k, count(*) AS c FROM HOP(e, ts, INTERVAL '1' SECOND, INTERVAL '1' MINUTE) GROUP BY k, window_end",
    "SELECT a.k FROM e a JOIN e b ON b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' HOUR AND a.k + b.k = 7",
    "SELECT k FROM e QUALIFY len(array_agg(k) OVER (ORDER BY ts)) = 1",
    "SELECT * FROM e MATCH_RECOGNIZE (ORDER BY ts MEASURES a.k AS k
     PATTERN (a b* c) WITHIN INTERVAL '40' SECOND DEFINE c AS k = a.k + 5000)",
    "SELECT k FROM e WHERE length(repeat('ab', k * 100)) = 200",
    "SELECT * FROM e MATCH_RECOGNIZE (ORDER BY ts MEASURES a.k AS k AFTER MATCH SKIP TO NEXT ROW
     PATTERN (a b* c) DEFINE c AS k = a.k + 5000)",
];

const LIGHT: &str = "
    CREATE TRIGGER beside AS SELECT k, count(*) OVER (PARTITION BY k % 7 ORDER BY ts) AS c FROM e;
    CREATE TRIGGER keyed AS SELECT k FROM e JOIN t ON k = w;
    CREATE TRIGGER closing AS SELECT k, count(*) AS c FROM TUMBLE(e, ts, INTERVAL '10' MINUTE) GROUP BY k, window_end;";

/// The overdrafts and the other triggers' alerts, with the log cut every `stride` positions.
fn run(heavy: &str, pace: Option<Pace>, stride: u64) -> (Vec<Overdraft>, Vec<String>) {
    let rows: Vec<_> = (0..500).map(|w| format!("({w})")).collect();
    let text = format!(
        "CREATE STREAM e (ts TIMESTAMP, k BIGINT, WATERMARK FOR ts AS ts); CREATE TABLE t (w BIGINT);
         INSERT INTO t VALUES {}; {LIGHT} CREATE TRIGGER heavy AS {heavy}; CREATE TRIGGER reader AS SELECT k FROM heavy;",
        rows.join(", ")
    );
    let program = compile(&[Source { name: "rules".into(), text }]).unwrap();
    let stream = program.schemas.iter().find(|schema| !schema.is_table()).unwrap();
    let (mut sequencer, mut batch) = (Sequencer::default(), Batch::new(stream, 0));
    // One in ten is late.
    let time = |k| Value::Timestamp(Time(if k % 10 == 9 { 0 } else { k * SECOND }));
    (0..1_500).for_each(|k| batch.push(Origin::default(), [time(k), Value::BigInt(k)]));
    program.table_changes.iter().for_each(|(table, change)| sequencer.change_table(table, change.clone()));
    sequencer.events(stream, &Arc::new(batch), 0..1_500, &mut Vec::new());

    let mut shard = Shard::new(&program, &crate::partition(&program, 1)[0], &Limits::default());
    let (chunk, mut output) = (sequencer.take(), Output::default());
    shard.set_pace(pace, true);
    while shard.position() < chunk.end() {
        shard.apply_before(shard.position().plus(stride as usize), &chunk, &mut output);
    }
    let others =
        output.alerts.iter().filter(|alert| !alert.trigger.name.is("heavy") && !alert.trigger.name.is("reader"));
    (shard.overdrafts(), others.map(|alert| format!("{:?} {}", alert.position, alert.id())).collect())
}

#[test]
fn a_step_that_multiplies_its_work_stops_at_one_position_and_harms_no_other() {
    let (none, expected) = run("SELECT k FROM e", Some(PACE), 1_000);
    assert!(none.is_empty() && expected.len() > 2_800);
    for heavy in HEAVY {
        let (overdrafts, others) = run(heavy, Some(PACE), 1_000);
        assert_eq!(overdrafts.len(), 1, "{heavy}");
        assert_eq!(overdrafts[0].definitions, ["heavy".into(), "reader".into()], "{heavy}");
        assert!(others == expected, "{heavy}");
        for stride in [1, 7, 100] {
            assert_eq!(run(heavy, Some(PACE), stride).0, overdrafts, "{heavy}, cut every {stride}");
        }
    }
}

#[test]
fn without_a_pace_nothing_stops() {
    assert_eq!(run(HEAVY[0], None, 1_000).0, []);
}

#[test]
fn long_texts_are_counted_after_a_history_of_short_ones() {
    let text = "CREATE STREAM e (ts TIMESTAMP, msg VARCHAR, WATERMARK FOR ts AS ts);
        CREATE TRIGGER t AS SELECT a.msg FROM e a WHERE NOT EXISTS (SELECT 1 FROM e b
        WHERE b.msg = 'never' AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1000' SECOND);";
    let program = compile(&[Source { name: "rules".into(), text: text.into() }]).unwrap();
    let (stream, long) = (&program.schemas[0], Value::text(&"x".repeat(10_000)));
    let (mut sequencer, mut batch) = (Sequencer::default(), Batch::new(stream, 0));
    for n in 0..41_000 {
        let msg = if n < 40_000 { Value::text("short") } else { long.clone() };
        batch.push(Origin::default(), [Value::Timestamp(Time(n * SECOND)), msg]);
    }
    sequencer.events(stream, &Arc::new(batch), 0..41_000, &mut Vec::new());
    let (mut shard, chunk) =
        (Shard::new(&program, &crate::partition(&program, 1)[0], &Limits::default()), sequencer.take());
    while shard.position() < chunk.end() {
        shard.apply_before(chunk.end(), &chunk, &mut Output::default());
    }
    assert!((10_000_000..30_000_000).contains(&shard.state_bytes()), "{}", shard.state_bytes());
}

#[test]
fn the_watch_sees_what_a_hop_holds_and_gives_within_one_position() {
    for aggregate in ["count(*)", "count(DISTINCT ts)"] {
        let text = format!(
            "CREATE STREAM e (ts TIMESTAMP, k BIGINT, WATERMARK FOR ts AS ts); CREATE TRIGGER t AS SELECT k, {aggregate} AS c
             FROM HOP(e, ts, INTERVAL '1' SECOND, INTERVAL '1000' SECOND) GROUP BY k, window_end;"
        );
        let program = compile(&[Source { name: "rules".into(), text }]).unwrap();
        let (mut sequencer, mut batch) = (Sequencer::default(), Batch::new(&program.schemas[0], 0));
        let time = |k| Value::Timestamp(Time(if k < 1_000 { 0 } else { 9_000 * SECOND }));
        (0..=1_000).for_each(|k| batch.push(Origin::default(), [time(k), Value::BigInt(k)]));
        sequencer.events(&program.schemas[0], &Arc::new(batch), 0..1_001, &mut Vec::new());
        let mut shard = Shard::new(&program, &crate::partition(&program, 1)[0], &Limits::default());
        let (chunk, mut output) = (sequencer.take(), Output::default());
        shard.scratch.meter.watch = Some(Arc::new(|bytes| bytes < 5 << 20));
        shard.apply(&chunk, &mut output);
        let is_small = output.len() < 20_000 && shard.state_bytes() < 20 << 20;
        assert!(shard.scratch.meter.is_cancelled && is_small, "{aggregate}: {} rows", output.len());
    }
}
