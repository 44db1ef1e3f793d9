//! The operators that the generator of whole programs does not draw. Each query has a **twin**: a few lines that work
//! out its rows from all events at once. The engine must agree with it, and keep every property of the other queries.

mod groups;
mod joins;
mod windows;

use std::fmt;
use std::rc::Rc;

use epzilla_engine::Limits;
use epzilla_model::{Alert, DAY, Micros, SECOND, Time, Value};
use epzilla_node::compute::Scope;
use epzilla_sql::plan::reaches;
use fastrand::Rng;

use crate::generate::{self, Queries};
use crate::harness::{compile, run};
use crate::model::{Case, Cells, Step, list};
use crate::naive::{History, time_of};
use crate::search::{Trial, Verdict, same, search, shorter};
use crate::{invariance, late};

type Draw = fn(&mut Rng) -> Twin;
type Naive = dyn Fn(&[Event], &[Event]) -> Rows;
type Rows = Vec<(Time, Vec<Value>)>;

/// Each query comes so often in a test.
const ROUNDS: u64 = 25;

#[derive(Clone)]
pub struct Twin {
    /// What follows the trigger's name.
    sql: String,
    /// From the events of `s0` and `s1`, by time and then by arrival.
    rows: Rc<Naive>,
}

fn twin(sql: String, rows: impl Fn(&[Event], &[Event]) -> Rows + 'static) -> Twin {
    Twin { sql, rows: Rc::new(rows) }
}

#[derive(Clone)]
pub struct Event {
    ts: Time,
    k: Value,
    n: Value,
    v: Value,
    d: Value,
    s: Value,
    /// The table when it arrived.
    facts: Vec<Event>,
}

impl Event {
    fn new(cells: &Cells, facts: Vec<Self>) -> Self {
        let [_, k, n, v, d, s] = std::array::from_fn(|column| cells[column].clone());
        Self { ts: time_of(cells), k, n, v, d, s, facts }
    }

    /// As `a.k = b.k`.
    fn has_key_of(&self, other: &Self) -> bool {
        !self.k.is_null() && self.k == other.k
    }
}

fn seconds(rng: &mut Rng, least: i64, most: i64) -> (Micros, String) {
    let count = rng.i64(least..=most);
    (count * SECOND, format!("INTERVAL '{count}' SECOND"))
}

fn whole(number: usize) -> Value {
    Value::BigInt(number as i64)
}

fn number(value: &Value) -> Option<f64> {
    value.to_string().parse().ok()
}

fn sum<'a>(events: impl IntoIterator<Item = &'a Event>) -> Value {
    let terms = events.into_iter().filter_map(|event| number(&event.v));
    terms.reduce(|a, b| a + b).map_or(Value::Null, |sum| Value::BigInt(sum as i64))
}

/// The events with equal keys, each lot in its order.
fn parted<K: Ord>(events: &[Event], key: impl Fn(&Event) -> K) -> Vec<(K, Vec<&Event>)> {
    let mut parts = std::collections::BTreeMap::<_, Vec<_>>::new();
    events.iter().for_each(|event| parts.entry(key(event)).or_default().push(event));
    parts.into_iter().collect()
}

#[derive(Clone)]
struct TwinCase {
    twin: Twin,
    log: Case,
}

fn draws() -> Vec<Draw> {
    [windows::ALL, groups::ALL, joins::ALL].concat()
}

fn for_each(property: impl Fn(&TwinCase, &mut Rng) -> Verdict) {
    let draws = draws();
    let draw = |seed| {
        let log = Case { definitions: Vec::new(), ..generate::case(seed, Queries::Any) };
        TwinCase { twin: draws[seed as usize % draws.len()](&mut Rng::with_seed(seed)), log }
    };
    search(ROUNDS * draws.len() as u64, draw, property);
}

impl Trial for TwinCase {
    fn sql(&self) -> String {
        format!("{}CREATE TRIGGER t {};\n", self.log.sql(), self.twin.sql)
    }

    fn log(&self) -> &Case {
        &self.log
    }

    fn smaller(&self) -> impl Iterator<Item = Self> {
        shorter(&self.log).map(|log| Self { log, twin: self.twin.clone() })
    }
}

impl fmt::Display for TwinCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}CREATE TRIGGER t {};", self.log, self.twin.sql)
    }
}

/// With a watermark long after every event, before the input ends.
fn run_out(log: &Case) -> Case {
    log.advanced_to(Time(36_500 * DAY)).advanced_to(Time::END)
}

fn events(log: &Case, of: usize, sees_late: bool) -> Vec<Event> {
    let (on_time, mut facts, mut events) = (History::new(log).on_time(of), Vec::<Event>::new(), Vec::new());
    let is_seen = |cells: &Cells| sees_late || on_time.iter().any(|other| Rc::ptr_eq(cells, other));
    for step in &log.steps {
        match step {
            Step::Event { stream, cells } if *stream == of && is_seen(cells) => {
                events.push(Event::new(cells, facts.clone()))
            }
            Step::Upsert(rows) => rows.iter().map(|row| Event::new(row, Vec::new())).for_each(|row| {
                facts.retain(|other| other.k != row.k);
                facts.push(row);
            }),
            _ => {}
        }
    }
    events.sort_by_key(|event| event.ts);
    events
}

/// Sorted, with numbers rounded off any point that a result can hit.
fn lines<'a>(rows: impl Iterator<Item = (Time, &'a [Value])>) -> Vec<String> {
    let show = |value: &Value| match value {
        Value::Double(number) => format!("{:.5}", number + 1.234_567e-7),
        other => other.to_string(),
    };
    let mut lines = Vec::from_iter(rows.map(|(time, row)| format!("{time} ({})", list(row.iter().map(show)))));
    lines.sort();
    lines
}

fn lines_of(alerts: &[Alert]) -> Vec<String> {
    lines(alerts.iter().map(|alert| (alert.time.expect("the streams have time"), &*alert.row)))
}

#[test]
fn the_engine_agrees_with_each_twin() {
    let counts = std::cell::RefCell::new(std::collections::BTreeMap::<_, usize>::new());
    for_each(|case, _| {
        let (program, log) = (compile(&case.sql()), run_out(&case.log));
        let [first, second] = [0, 1].map(|stream| events(&log, stream, !program.definitions[0].keeps_state));
        let (rows, output) = ((case.twin.rows)(&first, &second), run(&program, &log.steps));
        *counts.borrow_mut().entry(case.twin.sql.replace(|c: char| c.is_ascii_digit() || c == '-', "")).or_default() +=
            rows.len();
        same("the failures", &[], &output.failures)?;
        same("the rows", &lines(rows.iter().map(|(time, row)| (*time, &row[..]))), &lines_of(&output.alerts))
    });
    assert_eq!(counts.take().into_iter().find(|(_, rows)| *rows == 0), None, "agreement on no rows means little");
}

#[test]
fn splits_and_batches_change_nothing() {
    for_each(|case, rng| {
        invariance::rearranged(case, if rng.bool() { rng.usize(1..6) } else { Limits::default().state_rows }, rng)
    });
}

#[test]
fn checkpoints_change_nothing() {
    for_each(|case, rng| {
        invariance::interrupted(case, Limits::default().state_rows, rng)
            .and_then(|()| invariance::saved_alike(case, rng))
    });
}

#[test]
fn alerts_are_final_and_have_unique_ids() {
    for_each(|case, rng| invariance::ordered_and_unique(case).and_then(|()| invariance::held(case, rng)));
}

/// Warming replays only so much of the log.
#[test]
fn events_beyond_the_reach_change_no_later_alert() {
    for_each(|case, rng| {
        let (program, log) = (compile(&case.sql()), run_out(&case.log));
        let Some(reach) = reaches(&program.definitions, |_, _| false)[0].certain else { return Ok(()) };
        let times = Vec::from_iter(events(&log, 0, false).iter().map(|event| event.ts));
        let Some(&watermark) = rng.choice(&times) else { return Ok(()) };
        let (before, after) = log.steps.split_at(History::new(&log).passes(&[0, 1].into(), watermark) + 1);
        let is_needed =
            |step: &&Step| !matches!(step, Step::Event { cells, .. } if time_of(cells) < watermark.plus(-reach));
        let later = |before: Vec<Step>| {
            let mut alerts = run(&program, &[&before[..], after].concat()).alerts;
            alerts.retain(|alert| alert.position.0 >= before.len() as u64);
            lines_of(&alerts)
        };
        same("the later alerts", &later(before.to_vec()), &later(before.iter().filter(is_needed).cloned().collect()))
    });
}

#[test]
fn late_events_leave_the_rows_over_all_events() {
    for_each(|case, rng| {
        let log = late::delayed(&case.log, rng);
        let played = log.advanced_to(Time(36_500 * DAY));
        let standing = late::standing(&late::play(&played, &case.sql(), rng).replay(Scope::All))?;
        let mut ideal = late::punctual(&log);
        ideal.steps.retain(|step| !matches!(step, Step::Tick { .. }));
        let ideal = TwinCase { log: run_out(&ideal), twin: case.twin.clone() };
        let mut due = Vec::from_iter(run(&compile(&ideal.sql()), &ideal.log.steps).alerts.iter().map(late::lineage));
        due.sort();
        same("the alerts that stand", &due, &Vec::from_iter(standing.into_values().flatten()))
    });
}
