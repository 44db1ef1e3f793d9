use super::*;
use crate::state_machine::tests::{Rig, stream};

const SECOND: Duration = Duration::from_secs(1);

/// With a timeout of 2 s.
fn idling(name: &str, partners: &[&str]) -> Input {
    let mut input = Input { partners: partners.iter().map(|&partner| partner.into()).collect(), ..stream(name) };
    if let SchemaKind::Stream { idle_timeout, .. } = &mut input.kind {
        *idle_timeout = Some(2_000_000);
    }
    input
}

fn pass(silences: &mut Silences, rig: &Rig, passed: Duration) -> Vec<i64> {
    let ticks =
        rig.applied.with(|state_machine| silences.pass(&state_machine.catalog, state_machine.streams(), passed));
    ticks.iter().map(|tick| tick.time.0).collect()
}

#[test]
fn a_clock_moves_by_the_whole_silence_once_it_has_lasted_and_an_event_ends_it() {
    let (mut rig, mut silences) = (Rig::with([idling("s", &[])]), Silences::default());
    rig.send("s", &[10]);
    let ticks = [(); 3].map(|()| pass(&mut silences, &rig, SECOND));
    assert_eq!(ticks, [vec![], vec![], vec![2_000_010]]);
    rig.send("s", &[20]);
    assert!([(); 2].iter().all(|()| pass(&mut silences, &rig, SECOND).is_empty()));
}

#[test]
fn a_stream_without_events_follows_its_partners_or_stands_still() {
    let mut rig = Rig::with([stream("busy"), idling("mute", &["busy"]), idling("alone", &[])]);
    let mut silences = Silences::default();
    rig.send("busy", &[40]);
    pass(&mut silences, &rig, SECOND);
    assert_eq!(pass(&mut silences, &rig, 2 * SECOND), [40]);
}
