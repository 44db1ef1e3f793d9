use std::sync::Arc;

use epzilla_model::{Batch, Origin, SECOND, Sequencer, Value};
use epzilla_sql::{Source, compile};

use super::*;

/// A shard of the stream `e`, to which the test adds the triggers.
struct Fed {
    program: Program,
    shard: Shard,
    sequencer: Sequencer,
    clock: Time,
}

impl Fed {
    fn new(triggers: &str) -> Self {
        let text = format!("{triggers} CREATE STREAM e (ts TIMESTAMP, n INT, WATERMARK FOR ts AS ts)");
        let program = compile(&[Source { name: "rules".into(), text }]).unwrap();
        let shard = Shard::new(&program, &ShardSpec { sets: Vec::new(), slots: SlotRange::ALL }, &Limits::default());
        Self { program, shard, sequencer: Sequencer::default(), clock: Time(0) }
    }

    fn add(&mut self, definitions: std::ops::Range<usize>, birth: u64) {
        for definition in &self.program.definitions[definitions] {
            self.shard.add(&self.program, definition, &|_, _| birth);
        }
    }

    /// Sends events of one time, and lets so many seconds pass. Gives each alert's trigger and values.
    fn send(&mut self, numbers: &[Option<i64>], seconds: i64) -> Vec<String> {
        let stream = &self.program.schemas[0];
        let (mut batch, mut output) = (Batch::new(stream, 1), Output::default());
        for number in numbers {
            batch.push(Origin::default(), [Value::Timestamp(self.clock), number.map_or(Value::Null, Value::BigInt)]);
        }
        self.clock = self.clock.plus(seconds * SECOND);
        self.sequencer.events(stream, &Arc::new(batch), 0..numbers.len(), &mut Vec::new());
        self.sequencer.advance(&stream.name, self.clock);
        self.shard.apply(&self.sequencer.take(), &mut output);
        assert_eq!(output.failures, []);
        let values = |row: &[Value]| String::from_iter(row.iter().map(|value| format!(" {value}")));
        output.alerts.iter().map(|alert| format!("{}{}", alert.trigger.name, values(&alert.row))).collect()
    }
}

#[test]
fn adding_and_removing_a_trigger_disturbs_no_other() {
    let counter = |name| format!("CREATE TRIGGER {name} AS SELECT count(*) OVER (ORDER BY ts) FROM e WHERE n > 0;");
    let mut fed = Fed::new(&["first", "twin", "later"].map(counter).concat());
    fed.add(0..2, 1);
    assert_eq!(fed.send(&[Some(1)], 1), ["first 1", "twin 1"]);
    assert_eq!(fed.shard.state_size().keys, 1, "triggers that were created together share their state");

    fed.add(2..3, 2);
    fed.shard.remove([&"first".into()]);
    assert_eq!(fed.send(&[Some(1)], 1), ["later 1", "twin 2"]);

    fed.shard.remove([&"twin".into(), &"twin".into(), &"first".into()]);
    assert_eq!(fed.send(&[Some(1)], 1), ["later 2"]);
    fed.shard.remove([&"later".into()]);
    assert_eq!((fed.send(&[Some(1)], 1), fed.shard.state_size()), (Vec::new(), StateSize::default()));
}

#[test]
fn a_window_that_no_trigger_wanted_is_offered_to_one_that_comes_later_or_reads_its_end() {
    let summing = |(name, having)| {
        format!(
            "CREATE TRIGGER {name} AS SELECT sum(n), extract(second FROM window_end)::INT
             FROM HOP(e, ts, INTERVAL 1 SECOND, INTERVAL 6 SECOND) GROUP BY window_end HAVING {having};"
        )
    };
    let triggers = [("high", "sum(n) > 9"), ("low", "sum(n) = 1"), ("timed", "extract(second FROM window_end) = 25")];
    let mut fed = Fed::new(&triggers.map(summing).concat());
    fed.add(0..1, 1);
    assert_eq!(fed.send(&[Some(1)], 4), [""; 0]);
    fed.add(1..2, 1);
    assert_eq!(fed.send(&[], 6), ["low 1 5", "low 1 6"]);

    assert_eq!(fed.send(&[Some(5)], 4), [""; 0]);
    assert_eq!(fed.send(&[Some(5)], 6), ["high 10 15", "high 10 16"]);

    fed.add(2..3, 1);
    assert_eq!(fed.send(&[Some(2)], 10), ["timed 2 25"]);
}

#[test]
fn a_short_history_gives_what_a_full_one_gives() {
    let mut random = fastrand::Rng::with_seed(1);
    let of_time = ["40 SECOND PRECEDING AND CURRENT ROW", "25 SECOND PRECEDING AND INTERVAL 3 SECOND PRECEDING"];
    let of_rows = ["0 PRECEDING AND CURRENT ROW", "5 PRECEDING AND 2 PRECEDING", "23 PRECEDING AND CURRENT ROW"];
    let frames = [
        of_time.map(|it| format!("RANGE BETWEEN INTERVAL {it}")).to_vec(),
        of_rows.map(|it| format!("ROWS BETWEEN {it}")).to_vec(),
    ]
    .concat();
    let aggregates = "count(*)|count(n)|count(DISTINCT n)|sum(n)|avg(n::DECIMAL(6,2))|sum(n * 0.1::DOUBLE)|sum(n + 1 / 4.0)|avg(n)|min(n)|first(n)|arg_max(ts, n)|sum(n) FILTER (WHERE n > 0)";
    for _ in 0..200 {
        let function = |_| match (random.choice(Vec::from_iter(aggregates.split('|'))), random.choice(&frames)) {
            (Some(aggregate), Some(frame)) if random.u8(..6) > 0 => format!("{aggregate} OVER (ORDER BY ts {frame})"),
            _ => format!("lag(n, {}, n + 1) OVER (ORDER BY ts)", random.u8(1..4)),
        };
        let functions = [(); 3].map(function).into_iter().zip(["a", "b", "c"]).take(random.usize(1..4));
        let functions = Vec::from_iter(functions.map(|(function, name)| format!("{function} AS {name}"))).join(", ");
        // A function without a start needs a full history.
        let mut fed = Fed::new(&format!(
            "CREATE TRIGGER short AS SELECT {functions} FROM e;
             CREATE TRIGGER whole AS SELECT {functions} FROM e QUALIFY count(*) OVER (ORDER BY ts) > 0;"
        ));
        fed.add(0..2, 1);
        for step in 0..150 {
            let numbers = Vec::from_iter((0..random.usize(1..4)).map(|_| Some(random.i64(-3..9)).filter(|n| *n != 8)));
            let alerts = fed.send(&numbers, random.i64(1..[60, 12, 3][step / 25 % 3]));
            let (short, whole) = alerts.split_at(numbers.len());
            assert_eq!(short.join("\n"), whole.join("\n").replace("whole", "short"), "{functions}");
        }
    }
}

#[test]
fn a_count_keeps_none_of_its_texts() {
    let mut fed = Fed::new(
        "CREATE TRIGGER t AS SELECT count(repeat('x', n)) OVER (ORDER BY ts RANGE INTERVAL 1 HOUR PRECEDING) FROM e;",
    );
    fed.add(0..1, 1);
    assert_eq!(fed.send(&[Some(10_000); 20], 1), ["t 20"; 20]);
    assert!(fed.shard.save().iter().map(|piece| piece.bytes.len()).sum::<usize>() < 10_000);
}
