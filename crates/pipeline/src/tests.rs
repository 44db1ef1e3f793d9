use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use epzilla_model::{Alert, Batch, Origin, Reason, SECOND, Time, Value};
use epzilla_sql::{Program, Source};

use super::*;

const RULES: &str = "
    CREATE STREAM e (ts TIMESTAMP FORMAT 'epoch_s', k VARCHAR, n BIGINT, twice AS 2 * n,
        WATERMARK FOR ts AS ts - INTERVAL '3' SECOND);
    CREATE TABLE names (k VARCHAR PRIMARY KEY, n BIGINT);
    INSERT INTO names VALUES ('k0', 0);
    CREATE TRIGGER ratio AS SELECT k, 100 / twice AS r FROM e WHERE n < 2;
    CREATE TRIGGER named AS SELECT e.k, names.n FROM e JOIN names ON e.k = names.k;
    CREATE TRIGGER busy AS SELECT k, sum(n) AS total FROM TUMBLE(e, ts, INTERVAL '10' SECOND) GROUP BY k, window_end;";

fn source(text: &str) -> Source {
    Source { name: "rules".into(), text: text.into() }
}

fn compile(text: &str) -> Arc<Program> {
    Arc::new(epzilla_sql::compile(&[source(text)]).unwrap())
}

fn options(threads: usize) -> Options {
    Options { threads, ..Options::default() }
}

fn start(threads: usize) -> (Pipeline, Results) {
    (Pipeline::new(compile(RULES), &options(threads)).unwrap(), Results::default())
}

/// Out of order, and some so far that they are late.
fn events(count: i64) -> Vec<(i64, String, i64)> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count)
        .map(|nth| (100 + nth / 4 - random.i64(0..6), format!("k{}", random.u8(..9)), random.i64(0..20)))
        .collect()
}

fn row((second, key, n): &(i64, String, i64)) -> Vec<Value> {
    vec![Value::Timestamp(Time(second * SECOND)), Value::text(key), Value::BigInt(*n)]
}

fn add_csv(inputs: &mut Inputs, pipeline: &Pipeline, events: &[(i64, String, i64)]) {
    let text = events.iter().fold("ts,k,n\n".to_owned(), |text, (ts, k, n)| text + &format!("{ts},{k},{n}\n"));
    let size = Some(text.len() as u64);
    inputs.add_reader(pipeline.schema("e").unwrap(), "e.csv", None, Box::new(Cursor::new(text)), size).unwrap();
}

/// With all columns.
fn batch(pipeline: &Pipeline, events: &[(i64, String, i64)]) -> Batch {
    let mut batch = Batch::new(pipeline.schema("e").unwrap(), 0);
    for (event, line) in events.iter().zip(1..) {
        batch.push(Origin { input: 0, line }, [row(event), vec![Value::BigInt(2 * event.2)]].concat());
    }
    batch
}

fn from_file(events: &[(i64, String, i64)]) -> Results {
    let ((mut pipeline, mut results), mut inputs) = (start(1), Inputs::default());
    add_csv(&mut inputs, &pipeline, events);
    inputs.at_end = AtEnd::Close;
    assert_eq!(pipeline.read(inputs, &mut results).unwrap()[0].rows, events.len() as u64);
    for reason in [Reason::Late, Reason::Error] {
        assert!(results.rejects.iter().any(|reject| reject.reason == reason));
    }
    assert!(["ratio", "named", "busy"].iter().all(|name| results.alerts.iter().any(|it| it.trigger.name.is(name))));
    results
}

#[track_caller]
fn assert_same(found: &Results, expected: &Results) {
    assert!(found.alerts.iter().map(Alert::id).eq(expected.alerts.iter().map(Alert::id)));
    assert_eq!(found.alerts, expected.alerts);
    let essence = |reject: &Reject| (reject.reason, reject.subject().1.clone(), reject.message.clone());
    assert!(found.rejects.iter().map(essence).eq(expected.rejects.iter().map(essence)));
}

#[test]
fn pushed_events_give_the_alerts_and_ids_of_the_same_events_in_a_file() {
    let events = events(3000);
    let expected = from_file(&events);
    for (threads, step) in [(1, 1), (3, 7), (2, 3000)] {
        let (mut pipeline, mut results) = start(threads);
        for (nth, part) in events.chunks(step).enumerate() {
            match nth % 2 {
                0 => pipeline.push_rows("e", part.iter().map(row), &mut results).unwrap(),
                _ => pipeline.push("E", batch(&pipeline, part), &mut results).unwrap(),
            }
        }
        // A pipeline may change threads between calls.
        thread::scope(|scope| scope.spawn(|| pipeline.finish(&mut results)).join().unwrap()).unwrap();
        assert_same(&results, &expected);
    }
}

#[test]
fn reading_and_pushing_take_turns_across_saves_and_numbers_of_threads() {
    let events = events(1200);
    let (mut pipeline, mut results) = start(2);
    for (nth, part) in events.chunks(100).enumerate() {
        let mut inputs = Inputs::default();
        match nth % 3 {
            0 => add_csv(&mut inputs, &pipeline, part),
            1 => inputs.add_parts(
                pipeline.schema("e").unwrap(),
                "frame",
                [Ok(batch(&pipeline, part).into())].into_iter(),
            ),
            _ => pipeline.push_rows("e", part.iter().map(row), &mut results).unwrap(),
        }
        pipeline.read(inputs, &mut results).unwrap();
        pipeline = Pipeline::restore(compile(RULES), &options(1 + nth % 4), &pipeline.save().unwrap()).unwrap();
    }
    let saved = pipeline.save().unwrap();
    pipeline.finish(&mut results).unwrap();
    assert_same(&results, &from_file(&events));
    let lines_of = |label| results.rejects.iter().filter(move |it| it.input.label == label).map(|it| it.line).max();
    assert!(lines_of("e.csv") <= Some(101) && lines_of("frame").is_some() && lines_of("e") > Some(300));

    let refusal = |rules: &str, saved| Pipeline::restore(compile(rules), &options(1), saved).err().unwrap().to_string();
    for (old, new) in
        [("'10'", "'20'"), ("'3' SECOND", "'4' SECOND"), (" PRIMARY KEY, n BIGINT", ", n BIGINT PRIMARY KEY")]
    {
        assert!(refusal(&RULES.replace(old, new), &saved).contains("other rules"), "{new}");
    }
    assert!(refusal(RULES, &saved[..saved.len() - 1]).contains("checksum"));
}

#[test]
fn batches_are_merged_by_time_with_files() {
    let mut events = events(2000);
    events.sort();
    let (even, odd): (Vec<_>, Vec<_>) = events.iter().cloned().partition(|event| event.0 % 2 == 0);
    let ((mut pipeline, mut results), mut inputs) = (start(2), Inputs::default());
    add_csv(&mut inputs, &pipeline, &even);
    inputs.at_end = AtEnd::Close;
    let batches: Vec<_> = odd.chunks(33).map(|part| Ok(batch(&pipeline, part).into())).collect();
    inputs.add_parts(pipeline.schema("e").unwrap(), "frame", batches.into_iter());
    pipeline.read(inputs, &mut results).unwrap();

    let (mut pipeline, mut expected) = start(1);
    pipeline.push_rows("e", events.iter().map(row), &mut expected).unwrap();
    pipeline.finish(&mut expected).unwrap();
    assert_same(&results, &expected);
}

#[test]
fn a_row_that_does_not_fit_is_a_reject_and_the_others_go_on() {
    let (mut pipeline, mut results) = start(1);
    let good = row(&(100, "k1".into(), 1));
    let with = |column: usize, value| [&good[..column], &[value], &good[column + 1..]].concat();
    let rows =
        [with(0, Value::Null), with(2, Value::text("1")), good.clone(), vec![], with(2, Value::BigInt(i64::MAX))];
    pipeline.push_rows("e", rows, &mut results).unwrap();
    assert_eq!(results.alerts.iter().map(|alert| alert.row[1].to_string()).collect::<Vec<_>>(), ["50"]);
    let expected =
        [(1, "`ts`: it is NULL"), (2, "'1' is no valid BIGINT"), (4, "3 values are expected"), (5, "`twice`")];
    assert_eq!(results.rejects.len(), expected.len());
    for (reject, (line, words)) in results.rejects.iter().zip(expected) {
        assert!(
            (reject.reason, reject.line) == (Reason::Malformed, line) && reject.message.contains(words),
            "{reject:?}"
        );
    }

    let mut ragged = batch(&pipeline, &events(2));
    ragged.origins.pop();
    assert!(matches!(pipeline.push("e", ragged, &mut results), Err(Error::Ragged(_))));
    assert!(matches!(pipeline.push_rows("f", [], &mut results), Err(Error::Unknown { .. })));
    assert!(matches!(pipeline.advance("names", Time(0), &mut results), Err(Error::Unknown { .. })));
    let mut foreign = Inputs::default();
    add_csv(&mut foreign, &start(1).0, &[]);
    assert!(matches!(pipeline.read(foreign, &mut results), Err(Error::Unknown { .. })));
    pipeline.finish(&mut results).unwrap();
}

#[test]
fn a_table_changes_between_events() {
    let program = compile(RULES);
    let (mut pipeline, mut results) = (Pipeline::new(program.clone(), &options(2)).unwrap(), Results::default());
    let changes =
        ["INSERT INTO names VALUES ('k1', 7)", "DELETE FROM names WHERE 7 / n = 1", "DELETE FROM names WHERE n = 7"];
    for sql in changes {
        for (table, change) in epzilla_sql::compile_changes(&program, &source(sql)).unwrap() {
            pipeline.change_table(table.as_str(), change, &mut results).unwrap();
        }
        pipeline.push_rows("e", [row(&(100, "k1".into(), 5))], &mut results).unwrap();
    }
    assert_eq!(results.alerts.iter().map(|alert| alert.row[1].to_string()).collect::<Vec<_>>(), ["7", "7"]);
    let [reject] = &results.rejects[..] else { panic!("{:?}", results.rejects) };
    assert_eq!((reject.reason, reject.subject()), (Reason::Error, ("table", &"names".into())));
}

/// A pipe that stays open until its sender is dropped, and says when it is dropped itself.
struct Pipe(Receiver<&'static str>, Sender<()>);

impl Read for Pipe {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.recv().unwrap_or_default().as_bytes().read(out)
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        _ = self.1.send(());
    }
}

struct OnAlert<F>(F);

impl<F: FnMut() -> std::result::Result<(), Cause>> Sink for OnAlert<F> {
    fn alerts(&mut self, alerts: &[Alert]) -> std::result::Result<(), Cause> {
        alerts.iter().try_for_each(|_| self.0())
    }

    fn reject(&mut self, reject: Reject) -> std::result::Result<(), Cause> {
        panic!("{reject:?}")
    }
}

#[test]
fn a_cancel_or_a_failing_sink_ends_the_wait_for_a_quiet_pipe_and_nothing_is_left_behind() {
    for cancels in [true, false] {
        let program = compile(RULES);
        let mut pipeline = Pipeline::new(program.clone(), &options(3)).unwrap();
        let ((writer, bytes), (on_drop, dropped), mut inputs) = (channel(), channel(), Inputs::default());
        ["t", "s", ",", "k", ",", "n\n100,k1,1\n"].into_iter().for_each(|part| writer.send(part).unwrap());
        inputs.add_reader(pipeline.schema("e").unwrap(), "pipe", None, Box::new(Pipe(bytes, on_drop)), None).unwrap();
        let monitor = inputs.monitor();
        let mut sink = OnAlert(|| {
            if !cancels {
                return Err("full".into());
            }
            monitor.cancel();
            Ok(())
        });
        let error = pipeline.read(inputs, &mut sink).unwrap_err().to_string();
        assert_eq!((&*error, monitor.bytes()), (if cancels { "the reading was cancelled" } else { "full" }, 16));
        assert!(matches!(pipeline.save(), Err(Error::BrokenOff)));
        assert!(matches!(pipeline.finish(&mut Results::default()), Err(Error::BrokenOff)));

        drop(writer);
        dropped.recv().unwrap();
        // Every shard holds the triggers' signatures, for as long as any thread holds the shard.
        let signature = Arc::downgrade(program.triggers().next().unwrap());
        drop(program);
        while signature.strong_count() > 0 {
            thread::yield_now();
        }
    }
}
