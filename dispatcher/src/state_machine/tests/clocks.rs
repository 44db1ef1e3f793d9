use epzilla_catalog::{Horizon, Input};
use epzilla_common::LogIndex;
use epzilla_model::Time;
use epzilla_protocol::log::{Action, Wanted};

use super::{Rig, stream};
use crate::state_machine::{Command, Entry, IdleTick};

#[test]
fn arrival_never_decreases() {
    let mut rig = Rig::with([stream("s")]);
    rig.now = Time(0);
    rig.send("s", &[900]);
    assert_eq!((rig.stream("s").clock.time, rig.stream("s").rejects), (Time(900), 0));
}

#[test]
fn an_idle_tick_is_void_once_another_event_has_come() {
    let mut rig = Rig::with([stream("s")]);
    let tick = |events| {
        Command::Idle([IdleTick { stream: "s".into(), created: 1, events, time: Time(500), watermark: None }].into())
    };
    rig.send("s", &[10, 20]);
    rig.run(tick(1));
    assert_eq!(rig.stream("s").clock.watermark, Time(15));
    rig.run(tick(2));
    assert_eq!(rig.stream("s").clock.watermark, Time(495));
}

#[test]
fn an_advance_never_lowers_a_watermark_and_a_new_stream_starts_afresh() {
    let mut rig = Rig::with([stream("a"), stream("b")]);
    rig.send("a", &[100]);
    rig.run(Command::Advance { stream: None, watermark: Time(50) });
    assert_eq!(["a", "b"].map(|name| rig.stream(name).clock.watermark), [Time(95), Time(50)]);
    rig.define(Input { created: 2, ..stream("a") });
    assert_eq!(["a", "b"].map(|name| rig.stream(name).clock.watermark), [Time::START, Time(50)]);
}

#[test]
fn each_reader_gets_its_own_view_of_a_batch() {
    let mut rig = Rig::with([stream("s")]);
    let catalog = rig.catalog();
    let mut transaction = catalog.begin();
    transaction.put(Horizon { watermarks: [("s".into(), (1, Time(4)))].into() });
    rig.run(Command::Transact(transaction.finish().into()));
    let entry = Entry::new(rig.now, rig.batch("s", 0, &[20, 9_999, 3, 4]));
    rig.run(entry.command.clone());
    let decision = rig.applied.plan_page(LogIndex(2), &Wanted::Rejects).unwrap().decisions.remove(0);
    let action = |wanted| decision.step(&entry, &wanted).unwrap().action;

    let Action::Events(events) = action(Wanted::Streams(vec!["s".into()])) else { panic!("it wants the events") };
    assert_eq!(events.chunk(decision.first).unwrap().end(), decision.end);
    assert!(matches!(action(Wanted::Streams(vec![])), Action::Ticks(ticks) if ticks == [("s".into(), Time(15))]));
    let Action::Rejects(records) = action(Wanted::Rejects) else { panic!("it wants the rejects") };
    assert!(records[0].item.json().unwrap().starts_with(r#"{"reason":"future""#));
    assert!(records[1].item.json().unwrap().starts_with(r#"{"reason":"late""#));
    assert_eq!((records.len(), rig.stream("s").lateness.count), (2, 1));
}

#[test]
fn a_current_streams_clock_waits_after_an_outage() {
    let mut rig = Rig::with([stream("s")]);
    rig.send("s", &[990]);
    for (sequence, time) in [(1, 4_990), (2, 1_500)] {
        let entry = Entry { resumed: Some(Time(4_999)), ..Entry::new(Time(5_000), rig.batch("s", sequence, &[time])) };
        rig.applied.apply(LogIndex(sequence + 1), Some(&entry));
    }
    let stream = rig.stream("s");
    assert_eq!((stream.clock.time, stream.lateness.count, stream.unheld), (Time(990), 0, Some(Time(4_990))));
}
