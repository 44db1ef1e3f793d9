use epzilla_model::{DAY, SECOND};

use super::*;
use crate::state_machine::tests::{Rig, stream};

struct Case {
    rig: Rig,
    silences: Silences,
    sources: BTreeMap<Name, Health>,
}

impl Case {
    /// It is day 10, and all have readers with state.
    fn with(inputs: &[Input]) -> Self {
        let (mut rig, mut silences) = (Rig::with(inputs.to_vec()), Silences::new(Duration::from_secs(2)));
        rig.now = Time(10 * DAY);
        silences.awaited = inputs.iter().map(|input| input.name.clone()).collect();
        Self { rig, silences, sources: BTreeMap::new() }
    }

    /// Lets so many seconds pass. Gives how far the stream's watermark is behind then, in whole seconds.
    fn wait(&mut self, seconds: usize, stream: &str) -> Option<i64> {
        for _ in 0..seconds {
            self.rig.now = self.rig.now.plus(SECOND);
            let (passed, now) = (Duration::from_secs(1), self.rig.now);
            let ticks =
                self.rig.applied.with(|it| self.silences.pass(&it.catalog, it.streams(), &self.sources, passed, now));
            self.rig.run(Command::Idle(ticks.into()));
        }
        Some(self.rig.now.0.checked_sub(self.rig.stream(stream).clock.watermark.0)? / SECOND)
    }
}

fn with_timeout(name: &str, timeout: Micros) -> Input {
    let kind = stream(name).kind;
    let kind = SchemaKind::Stream {
        watermark: kind.watermark(),
        idle_timeout: Some(timeout),
        max_future: 0,
        rejects_late: false,
    };
    Input { kind, ..stream(name) }
}

#[test]
fn a_silence_is_as_long_as_the_stream_says() {
    let mut case =
        Case::with(&[stream("usual"), with_timeout("long", 9 * SECOND), with_timeout("never", SchemaKind::NEVER)]);
    ["usual", "long", "never"].iter().for_each(|name| _ = case.rig.send(name, &[10 * DAY]));
    assert_eq!([case.wait(2, "usual"), case.wait(1, "usual"), case.wait(6, "long")], [2, 1, 9].map(Some));
    assert_eq!([case.wait(1, "long"), case.wait(0, "never")], [1, 10].map(Some));
}

#[test]
fn a_stream_follows_only_a_current_partner_unless_it_has_a_timeout_and_no_events() {
    let partnered = |input: Input, partner: &str| Input { partners: vec![partner.into()], ..input };
    let mut case = Case::with(&[
        stream("current"),
        stream("history"),
        partnered(stream("old"), "current"),
        partnered(stream("mute"), "history"),
        partnered(with_timeout("willing", SECOND), "history"),
    ]);
    [("current", 10), ("history", 1), ("old", 7)].iter().for_each(|(name, day)| _ = case.rig.send(name, &[day * DAY]));
    assert_eq!([case.wait(5, "old"), case.wait(0, "mute")], [Some(2), None]);
    assert!(case.wait(0, "willing").is_some());
}

#[test]
fn time_stands_still_where_a_source_has_last_been_at_its_end() {
    let mut case = Case::with(&[stream("s")]);
    case.silences.sourced.insert("s".into());
    case.rig.send("s", &[10 * DAY]);
    assert_eq!(case.wait(10, "s"), Some(10));
    case.sources.insert("s".into(), Health { at_end: Some(case.rig.now), ..Health::default() });
    assert_eq!(case.wait(20, "s"), Some(21));
}

#[test]
fn events_that_move_no_clock_end_no_silence_and_a_slow_producer_is_waited_for() {
    for (offset, behind) in [(DAY, 1), (-DAY, 1), (-30 * SECOND, 9)] {
        let mut case = Case::with(&[stream("s")]);
        case.rig.send("s", &[10 * DAY]);
        for _ in 0..10 {
            case.rig.send("s", &[10 * DAY + offset]);
            case.wait(1, "s");
        }
        assert_eq!(case.wait(0, "s"), Some(behind), "{offset}");
    }
}

#[test]
fn many_quiet_streams_take_turns() {
    let names = Vec::from_iter((0..256).map(|n| format!("s{n}")));
    let mut case = Case::with(&Vec::from_iter(names.iter().map(|name| stream(name))));
    names.iter().for_each(|name| _ = case.rig.send(name, &[10 * DAY]));
    case.wait(70, "s0");
    let lags = BTreeSet::from_iter(names.iter().filter_map(|name| case.wait(0, name)));
    assert_eq!(lags, [1, 2, 3, 4].into());
}

#[test]
fn two_silent_partners_are_expected_when_they_come() {
    let inputs = [("a", "b"), ("b", "a")].map(|(name, other)| Input { partners: vec![other.into()], ..stream(name) });
    let mut case = Case::with(&inputs);
    ["a", "b"].iter().for_each(|name| _ = case.rig.send(name, &[10 * DAY - MINUTE, 10 * DAY]));
    case.wait(10, "a");
    let (due, now) = (Time(10 * DAY + 5 * SECOND), case.rig.now);
    let at = case.rig.applied.with(|it| expected(&inputs[0], it.streams(), due, Duration::from_secs(2), now)).unwrap();
    case.wait(((at.0 - now.0) / SECOND + 2) as usize, "a");
    assert!((due..due.plus(3 * SECOND)).contains(&case.rig.stream("a").clock.watermark));
}
