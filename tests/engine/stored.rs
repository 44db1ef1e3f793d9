//! State that release 0.1.0 saved still restores, and gives the same alerts with the same ids.
//!
//! If this fails, an operator's state has changed without a migration, or the ids have. The fixtures are never written
//! again.

use std::fs;
use std::path::PathBuf;

use epzilla_engine::{RestoreError, StatePiece};
use epzilla_model::{Alert, SECOND, Slot, Time, Value, codec};
use fastrand::Rng;

use crate::harness::{Engine, Setup, compile, run};
use crate::model::{Cells, STREAMS, Step, list};

const RULES: &str = include_str!("fixtures/rules.sql");
const SAVED_AT: usize = 26;
/// In a piece, the version follows four bytes of magic.
const VERSION_AT: usize = 4;

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "engine/fixtures", name].iter().collect()
}

/// Made by arithmetic, so that no change to the generator or its random numbers moves it.
fn steps() -> Vec<Step> {
    let cells = |i: i64| -> Cells {
        let time = Time((1_772_352_000 + i - i % 3) * SECOND);
        let key = Value::text(["a", "b", "a", "c", "b"][i as usize % 5]);
        let (n, v, d) = (Value::BigInt(i % 3), Value::BigInt(i * 7 % 11), Value::Double(i as f64 / 4.0));
        [Value::Timestamp(time), key, n, if i % 13 == 9 { Value::Null } else { v }, d, Value::text(&format!("e{i}"))]
            .into()
    };
    let events = (0..34).map(|i| Step::Event { stream: i as usize % 2, cells: cells(i) });
    let ends = (0..STREAMS.len()).map(|stream| Step::Tick { stream, watermark: Time::END });
    [Step::Upsert(vec![cells(0), cells(1)])].into_iter().chain(events).chain(ends).collect()
}

fn save_now() -> Vec<StatePiece> {
    let program = compile(RULES);
    let setup = Setup::plain(&program);
    let mut engine = Engine::new(&program, &setup);
    engine.run(&steps()[..SAVED_AT]);
    engine.save()
}

fn lines(alerts: &[Alert]) -> String {
    let line = |it: &Alert| format!("{} {} {} ({})\n", it.id(), list(it.time), it.trigger.name, list(it.row.iter()));
    alerts.iter().map(line).collect()
}

#[test]
fn stored_state_restores_and_gives_the_remaining_alerts() {
    let program = compile(RULES);
    let mut remaining = run(&program, &steps()).alerts;
    remaining.retain(|alert| alert.position.0 >= SAVED_AT as u64);
    let expected = fs::read_to_string(fixture("alerts.txt")).unwrap();
    assert_eq!(lines(&remaining), expected);
    assert!(program.triggers().all(|trigger| expected.contains(trigger.name.as_str())));

    let stored: Vec<(Option<Slot>, Vec<u8>)> = codec::decode(&fs::read(fixture("state.bin")).unwrap()).unwrap();
    let pieces: Vec<_> = stored.into_iter().map(|(slot, bytes)| StatePiece { slot, bytes }).collect();
    for seed in 0..8 {
        let setup = Setup::random(&program, &mut Rng::with_seed(seed));
        assert_eq!(lines(&Engine::restored(&program, &setup, &pieces).unwrap().run(&steps()).alerts), expected);
    }
}

/// The messages with which a restore is refused when each piece in turn is spoilt.
fn refusals(spoil: impl Fn(&mut Vec<u8>)) -> Vec<String> {
    let (program, pieces) = (compile(RULES), save_now());
    let setup = Setup::plain(&program);
    let refusal = |at: usize| {
        let mut pieces = pieces.clone();
        spoil(&mut pieces[at].bytes);
        Engine::restored(&program, &setup, &pieces).err().expect("a spoilt piece is refused").to_string()
    };
    (0..pieces.len()).map(refusal).collect()
}

#[test]
fn a_newer_version_is_refused() {
    for message in refusals(|bytes| bytes[VERSION_AT] = 99) {
        assert!(message.contains("format version 99"), "{message}");
    }
}

#[test]
fn damage_is_refused() {
    let flipped = refusals(|bytes| *bytes.last_mut().unwrap() ^= 1);
    let cut_short = refusals(|bytes| bytes.truncate(bytes.len() / 2));
    for message in flipped.iter().chain(&cut_short) {
        assert!(message.contains("damaged"), "{message}");
    }
}

#[test]
fn state_that_fits_no_operator_is_refused() {
    let program = compile(&RULES.replace("FOR INTERVAL '7' SECOND", "FOR INTERVAL '8' SECOND"));
    for seed in 0..8 {
        let setup = Setup::random(&program, &mut Rng::with_seed(seed));
        assert_eq!(Engine::restored(&program, &setup, &save_now()).err(), Some(RestoreError::Stray));
    }
}
