//! Alerts are a pure function of the log: nothing about how the engine runs changes them.

use std::collections::BTreeSet;

use epzilla_engine::{Limits, Output};
use epzilla_model::{Alert, DAY, Time};
use fastrand::Rng;

use crate::generate::Queries;
use crate::harness::{Engine, Setup, append, compile, run};
use crate::model::Case;
use crate::search::{Trial, Verdict, for_all, same};

/// Long after every event, but not the end of time.
const MUCH_LATER: Time = Time(36_500 * DAY);

#[test]
fn shards_chunks_and_batches_change_nothing() {
    for_all(120, Queries::Any, |case, rng| rearranged(case, Limits::default().state_rows, rng));
}

#[test]
fn the_cap_on_state_falls_the_same_way_in_any_arrangement() {
    for_all(80, Queries::Any, |case, rng| rearranged(case, rng.usize(1..6), rng));
}

#[test]
fn saving_and_restoring_changes_nothing() {
    for_all(120, Queries::Any, |case, rng| interrupted(case, Limits::default().state_rows, rng));
}

#[test]
fn the_cap_on_state_falls_the_same_way_after_a_restore() {
    for_all(80, Queries::Any, |case, rng| interrupted(case, rng.usize(1..6), rng));
}

pub fn rearranged(case: &impl Trial, state_rows: usize, rng: &mut Rng) -> Verdict {
    let (program, steps) = (compile(&case.sql()), case.steps_to(Time::END));
    let expected = Engine::new(&program, &Setup::plain(&program).with_state_rows(state_rows)).run(&steps);
    (0..3).try_for_each(|_| {
        let setup = Setup::random(&program, rng).with_state_rows(state_rows);
        identical(&expected, &Engine::new(&program, &setup).run(&steps))
    })
}

/// Stops at a few positions, and each time goes on from the saved pieces in another arrangement.
pub fn interrupted(case: &impl Trial, state_rows: usize, rng: &mut Rng) -> Verdict {
    let (program, steps) = (compile(&case.sql()), case.steps_to(Time::END));
    let expected = Engine::new(&program, &Setup::plain(&program).with_state_rows(state_rows)).run(&steps);
    let mut stops: Vec<_> = (0..3).map(|_| rng.usize(..=steps.len())).chain([steps.len()]).collect();
    stops.sort_unstable();

    let mut pieces = Engine::new(&program, &Setup::plain(&program)).save();
    let mut found = Output::default();
    for stop in stops {
        let setup = Setup::random(&program, rng).with_state_rows(state_rows);
        rng.shuffle(&mut pieces);
        let mut engine = Engine::restored(&program, &setup, &pieces).map_err(|error| error.to_string())?;
        append(&mut found, engine.run(&steps[..stop]));
        pieces = engine.save();
    }
    identical(&expected, &found)
}

#[test]
fn saved_bytes_depend_only_on_the_log_and_the_split() {
    for_all(80, Queries::Any, saved_alike);
}

pub fn saved_alike(case: &impl Trial, rng: &mut Rng) -> Verdict {
    let (program, stop) = (compile(&case.sql()), rng.usize(..=case.log().steps.len()));
    let bytes = |engine: &Engine| engine.save().into_iter().map(|piece| piece.bytes).collect::<Vec<_>>();
    let setup = Setup::random(&program, rng);
    let mut straight = Engine::new(&program, &setup);
    straight.run(&case.log().steps);

    let rebatched = Setup { shards: setup.shards.clone(), ..Setup::random(&program, rng) };
    let mut first = Engine::new(&program, &rebatched);
    first.run(&case.log().steps[..stop]);
    let mut second = Engine::restored(&program, &rebatched, &first.save()).map_err(|error| error.to_string())?;
    second.run(&case.log().steps);
    same("the saved pieces", &bytes(&straight), &bytes(&second))
}

#[test]
fn a_trigger_gives_the_same_alone_as_among_others() {
    for_all(100, Queries::Any, |case, _| {
        let steps = case.steps_to(Time::END);
        let together = run(&compile(&case.sql()), &steps);
        case.triggers().take(8).try_for_each(|trigger| {
            let own = |output: &Output| Output {
                alerts: output.alerts.iter().filter(|it| it.trigger.name.is(&trigger.name)).cloned().collect(),
                failures: output.failures.iter().filter(|it| it.definition.name.is(&trigger.name)).cloned().collect(),
            };
            identical(&own(&run(&compile(&case.only(trigger).sql()), &steps)), &own(&together))
        })
    });
}

#[test]
fn the_order_of_definitions_changes_nothing() {
    for_all(60, Queries::Any, |case, rng| {
        let steps = case.steps_to(Time::END);
        let mut shuffled = case.clone();
        rng.shuffle(&mut shuffled.definitions);
        identical(&run(&compile(&case.sql()), &steps), &run(&compile(&shuffled.sql()), &steps))
    });
}

#[test]
fn alerts_are_in_log_order_and_have_unique_ids() {
    for_all(150, Queries::Any, |case, _| ordered_and_unique(case));
}

pub fn ordered_and_unique(case: &impl Trial) -> Verdict {
    let alerts = run(&compile(&case.sql()), &case.steps_to(Time::END)).alerts;
    let mut ids = BTreeSet::new();
    if let Some(alert) = alerts.iter().find(|alert| !ids.insert(alert.id())) {
        return Err(format!("this id was given before: {alert:?}"));
    }
    let disorder = alerts.windows(2).find(|pair| pair[0].order(&pair[1]).is_ge());
    disorder.map_or(Ok(()), |pair| Err(format!("out of order: {pair:?}")))
}

#[test]
fn what_is_emitted_while_time_is_held_stands_however_the_log_goes_on() {
    for_all(80, Queries::Any, held);
}

pub fn held(case: &impl Trial, rng: &mut Rng) -> Verdict {
    let program = compile(&case.sql());
    let cut = Case { steps: case.log().steps[..rng.usize(..=case.log().steps.len())].into(), ..case.log().clone() };
    let held = run(&program, &cut.steps).alerts;
    [&cut, case.log()].into_iter().try_for_each(|continued| {
        let mut closed = run(&program, &continued.advanced_to(Time::END).steps).alerts;
        closed.retain(|alert| alert.position.0 < cut.steps.len() as u64);
        same("the alerts", &closed, &held)
    })
}

#[test]
fn once_time_has_passed_every_alert_is_out_and_no_state_is_left() {
    for_all(150, Queries::TimeBounded, spent);
}

pub fn spent(case: &impl Trial, rng: &mut Rng) -> Verdict {
    let program = compile(&case.sql());
    let setup = Setup::random(&program, rng);
    let mut engine = Engine::new(&program, &setup);
    let found = engine.run(&case.steps_to(MUCH_LATER));
    identical(&run(&program, &case.steps_to(Time::END)), &found)?;
    same("the keys and rows held", &[(0, 0)], &[engine.state_size()])
}

/// Compares by `Debug`, which unlike `==` tells `0` from `-0` and `1.0` from `1.00`.
pub fn identical(expected: &Output, found: &Output) -> Verdict {
    let alerts = |output: &Output| {
        let show = |it: &Alert| format!("{} {:?}", it.trigger.name, (it.id(), it.position, it.time, &it.row));
        output.alerts.iter().map(show).collect::<Vec<_>>()
    };
    same("the alerts", &alerts(expected), &alerts(found))?;
    same("the failures", &expected.failures, &found.failures)
}
