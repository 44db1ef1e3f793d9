//! The engine gives the rows, times and rejects that the naive evaluator gives, as soon as they are final.

use epzilla_engine::Output;
use epzilla_model::{Time, Value};

use crate::generate::{self, Queries};
use crate::harness::{compile, run};
use crate::model::{Column, Definition, Query, Source, list, separated};
use crate::naive::{History, Relation, evaluate};
use crate::search::{Verdict, for_all, same};

const SEEDS: u64 = 600;

#[test]
fn the_engine_agrees_with_the_naive_evaluator() {
    for_all(SEEDS, Queries::Any, |case, _| {
        let case = case.advanced_to(Time::END);
        let (history, output) = (History::new(&case), run(&compile(&case.sql()), &case.steps));
        case.triggers().try_for_each(|trigger| match evaluate(trigger, &history) {
            Ok(expected) => {
                check_alerts(trigger, &expected, &output).and_then(|()| check_rejects(trigger, expected, &output))
            }
            Err(_) => Ok(()),
        })
    });
}

fn check_alerts(trigger: &Definition, expected: &Relation, output: &Output) -> Verdict {
    let with_positions = expected.rows.iter().all(|row| row.release.is_some());
    let line = |time: Option<Time>, cells: &[Value], position: Option<usize>| {
        line(time, cells, position.filter(|_| with_positions))
    };
    let alerts = output.alerts.iter().filter(|alert| alert.trigger.name.is(&trigger.name));
    let mut found: Vec<_> = alerts.map(|alert| line(alert.time, &alert.row, Some(alert.position.0 as usize))).collect();
    let mut due: Vec<_> = expected.rows.iter().map(|row| line(Some(row.time), &row.tables[0], row.release)).collect();
    found.sort();
    due.sort();
    if due == found {
        return Ok(());
    }
    Err(format!("{} should give\n{}\nbut gives\n{}", trigger.name, separated("\n", due), separated("\n", found)))
}

pub fn line(time: Option<Time>, cells: &[Value], position: Option<usize>) -> String {
    let position = position.map(|position| format!(" at position {position}"));
    format!("{time:?} ({}){}", list(cells.iter().enumerate().map(show)), position.unwrap_or_default())
}

/// The six columns exactly and with their types. Further numbers are rounded, off any point that a result can hit.
fn show((column, value): (usize, &Value)) -> String {
    match value {
        Value::Double(_) | Value::Decimal(_) if column >= Column::ALL.len() => {
            format!("{:.5}", value.to_string().parse::<f64>().expect("it is a number") + 1.234_567e-7)
        }
        Value::Double(number) => format!("{:?}", number + 0.0),
        Value::Varchar(text) => format!("'{text}'"),
        Value::Decimal(number) => format!("DECIMAL {number}"),
        other => other.to_string(),
    }
}

/// A trigger that reads other definitions could be blamed for their failures, or not; the language does not say.
fn check_rejects(trigger: &Definition, mut expected: Relation, output: &Output) -> Verdict {
    if !reads_only_streams(&trigger.query) {
        return Ok(());
    }
    let failures = output.failures.iter().filter(|failure| failure.definition.name.is(&trigger.name));
    let mut found: Vec<_> = failures.map(|failure| failure.origin.line as usize).collect();
    found.sort_unstable();
    expected.rejects.sort_unstable();
    same(&format!("the events that {} rejects", trigger.name), &expected.rejects, &found)
}

fn reads_only_streams(query: &Query) -> bool {
    query.0.iter().all(|select| select.links.is_empty() && matches!(select.from, Source::Stream(_)))
}

/// Agreement would mean little if the queries gave no rows, or the evaluator declined to judge them.
#[test]
fn the_cases_give_alerts_for_every_kind_of_query() {
    let kinds = "JOIN s|LEFT JOIN s|t2 ON|JOIN facts|LEFT JOIN facts|(EXISTS|WHERE EXISTS|NOT EXISTS|OR EXISTS\
        |NOT IN (SELECT|UNION ALL|WITH w|FROM (SELECT|SUPPRESS BY|SUPPRESS FOR|TUMBLE(s|HOP(s|SESSION(s|TUMBLE(w|HOP(w\
        |SESSION(w|HAVING|QUALIFY|ROWS BETWEEN|RANGE BETWEEN|UNBOUNDED|EXCLUDE|lag(|first_value(|last_value(\
        |IGNORE NULLS|row_number(|(DISTINCT|FILTER|avg(|stddev(|bool_|ILIKE|contains(| ~ |CAST(| / |ASOF JOIN|ASOF LEFT|state_ttl";
    let (mut fruitful, mut triggers, mut undetermined, mut rejects, mut timed) = (Vec::new(), 0, 0, 0, 0);
    for seed in 0..SEEDS / 2 {
        let case = generate::case(seed, Queries::Any).advanced_to(Time::END);
        let history = History::new(&case);
        for trigger in case.triggers() {
            triggers += 1;
            let Ok(relation) = evaluate(trigger, &history) else {
                undetermined += 1;
                continue;
            };
            rejects += relation.rejects.len();
            if let Some(row) = relation.rows.first() {
                timed += usize::from(trigger.keeps_state() && row.release.is_some());
                fruitful.push(trigger.to_string());
            }
        }
    }
    for kind in kinds.split('|') {
        let count = fruitful.iter().filter(|sql| sql.contains(kind)).count();
        assert!(count >= 5, "only {count} triggers with `{kind}` give alerts");
    }
    assert!(fruitful.len() * 2 > triggers, "only {} of {triggers} triggers give alerts", fruitful.len());
    assert!(undetermined * 10 < triggers, "{undetermined} of {triggers} triggers cannot be judged");
    assert!(rejects >= 100 && timed >= 100, "{rejects} rejects, and {timed} triggers with state and known positions");
}
