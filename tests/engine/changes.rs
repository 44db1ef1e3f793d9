//! Rules change at random places of a disorderly log. Each row is alerted once, by the version under which it became final.

use std::rc::Rc;

use epzilla_model::{Position, SECOND, Time, Value};
use epzilla_node::compute::Scope;
use epzilla_node::testing::Log;
use epzilla_protocol::output::Record;
use fastrand::Rng;

use crate::differential::line;
use crate::generate::{self, Queries};
use crate::harness::{batch, compile, run};
use crate::model::{Case, Column, Definition, STREAMS, Step, Suppress, TABLE, separated};
use crate::naive::{History, evaluate};
use crate::search::{Verdict, for_all};

const SEEDS: u64 = 250;

#[test]
fn each_row_is_alerted_once_by_the_version_that_was_live() {
    for_all(SEEDS, Queries::Any, |case, rng| {
        let case = case.advanced_to(Time::END);
        let mut starts =
            Vec::from_iter((0..rng.usize(1..6)).map(|_| rng.usize(..case.steps.len())).chain([0, case.steps.len()]));
        starts.sort_unstable();
        let (mut log, mut firsts, mut versions) = (Log::new(1), Vec::new(), Vec::<Case>::new());
        for life in starts.windows(2) {
            versions.push(next_version(&case, versions.last(), rng));
            write(&mut log, &versions[versions.len() - 1], &case.steps[life[0]..life[1]], &mut firsts);
        }
        let records = log.replay(Scope::All);
        let step_of = |record: &Record| firsts.partition_point(|first| *first <= record.position) - 1;
        let lives = || versions.iter().zip(starts.windows(2));
        lives().try_for_each(|(version, life)| {
            let given =
                records.iter().filter(|record| !record.item.is_reject()).map(|record| (step_of(record), record));
            check(version, life[0]..life[1], given.filter(|(step, _)| (life[0]..life[1]).contains(step))).map_err(
                |fault| {
                    format!(
                        "{}\n{fault}",
                        separated("\n", lives().map(|(it, life)| format!("-- from {}\n{}", life[0], it.sql())))
                    )
                },
            )
        })
    });
}

/// Some definitions go or come back, some are tuned, and some names get another's query. Or all of them do.
fn next_version(case: &Case, last: Option<&Case>, rng: &mut Rng) -> Case {
    let other = generate::case(rng.u64(..), Queries::Any);
    let pool = rng.choice([case, case, last.unwrap_or(case), &other]).expect("there are some");
    let is_read = |it: &Definition| pool.definitions.iter().any(|reader| reader.query.reads(it));
    let tune = |it: &Rc<Definition>| {
        let mut query = it.query.clone();
        let mut suppress = it.suppress.clone();
        match rng.u8(..6) {
            _ if is_read(it) => return Some(it.clone()),
            0 => return None,
            1 => suppress = suppress.xor(Some(Suppress { by: vec![Column::K], quiet: 2 * SECOND })),
            2 => suppress.iter_mut().for_each(|suppress| suppress.quiet *= 2),
            3 => {
                let earlier = pool.definitions.iter().take_while(|other| other.name != it.name);
                (query, suppress) =
                    (rng.choice(Vec::from_iter(earlier)).map_or(query, |other| other.query.clone()), None);
            }
            _ => {}
        }
        Some(Rc::new(Definition {
            name: it.name.clone(),
            is_trigger: it.is_trigger,
            state_ttl: it.state_ttl,
            query,
            suppress,
        }))
    };
    Case { definitions: pool.definitions.iter().filter_map(tune).collect(), ..case.clone() }
}

/// A name ends with its number, which is all that the system is told. So unrelated cases replace each other's definitions.
fn short(name: &str) -> String {
    format!("d{}", &name[1..])
}

fn write(log: &mut Log, version: &Case, steps: &[Step], firsts: &mut Vec<Position>) {
    let program = compile(&version.sql());
    let schema = |name: &str| program.schema(&name.into()).expect("every program declares the same inputs");
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let rename = |word: &str| {
        let name = word.trim_end_matches(|letter| !is_in_name(letter));
        if version.definitions.iter().any(|it| it.name == name) { short(word) } else { word.into() }
    };
    log.apply(&version.sql().split_inclusive(|letter| !is_in_name(letter)).map(rename).collect::<String>());
    for step in steps {
        firsts.push(log.end());
        match step {
            Step::Event { stream, cells } => {
                log.send_batch(STREAMS[*stream], &batch(schema(STREAMS[*stream]), [(0, &**cells)].into_iter()))
            }
            Step::Tick { stream, watermark } => log.tick_to(STREAMS[*stream], *watermark),
            Step::Upsert(rows) => {
                log.fill_batch(TABLE, false, &batch(schema(TABLE), rows.iter().map(|cells| &**cells).enumerate()))
            }
        };
    }
}

/// Where the naive evaluator cannot say when a row is final, an engine that has run only this version does.
fn check<'a>(
    version: &Case,
    life: std::ops::Range<usize>,
    given: impl Iterator<Item = (usize, &'a Record)>,
) -> Verdict {
    let (history, plain) = (History::new(version), run(&compile(&version.sql()), &version.steps));
    let mut due = Vec::new();
    for trigger in version.triggers() {
        let naive = evaluate(trigger, &history).ok().and_then(|relation| {
            relation
                .rows
                .iter()
                .map(|row| Some((row.release?, line(Some(row.time), &row.tables[0], row.release))))
                .collect()
        });
        let rows: Vec<_> = naive.unwrap_or_else(|| {
            let alerts = plain.alerts.iter().filter(|alert| alert.trigger.name.is(&trigger.name));
            alerts.map(|it| (it.position.0 as usize, line(it.time, &it.row, Some(it.position.0 as usize)))).collect()
        });
        due.extend(
            rows.into_iter()
                .filter(|(step, _)| life.contains(step))
                .map(|(_, row)| format!("{} {row}", short(&trigger.name))),
        );
    }
    let shown = |(step, Record { item, .. }): (usize, &Record)| {
        let alert = item.as_alert().expect("rejects are left out");
        let values = alert.row.cells().unwrap().into_iter().map(|cell| match cell {
            epzilla_alerts::Cell::Value(value) => value,
            epzilla_alerts::Cell::Json(json) => Value::text(&json),
        });
        format!("{} {}", item.name, line(alert.time, &Vec::from_iter(values), Some(step)))
    };
    let mut found = Vec::from_iter(given.map(shown));
    found.sort();
    due.sort();
    crate::search::same(&format!("the alerts in {life:?}"), &due, &found)
}
