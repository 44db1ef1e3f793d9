//! A part that release 0.1.0 stored still loads, and a spoilt one is refused.

use std::fs;

use bytes::Bytes;
use epzilla_common::ShardId;

use super::{numbers, rules, total};
use crate::compute::{Compute, Error, Origin, Scope};
use crate::testing::{Log, drain};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/compute/tests/fixtures/part.bin");

fn log() -> Log {
    let mut log = Log::new(1);
    log.apply(&rules(&[&total("TRIGGER", "sums", "a")])).send("a", &[(1, 0, 1), (9, 0, 2)]).barrier().tick("a", 10);
    log
}

fn saved_now() -> Bytes {
    log().run().parts.into_values().next().unwrap().remove(0)
}

fn start(part: impl Into<Bytes>) -> Result<Compute, Error> {
    let (barrier, catalog) = log().checkpoints.remove(0);
    Compute::start(
        Scope::Shard(ShardId(1)),
        Some(Origin { catalog, barrier, parts: vec![vec![part.into()]], tables: Vec::new() }),
    )
}

#[test]
fn the_stored_part_loads() {
    let (mut compute, mut log) = (start(fs::read(FIXTURE).unwrap()).unwrap(), log());
    compute.feed(log.steps.pop(), log.end());
    assert_eq!(numbers(&drain(&mut compute), "sums"), [3]);
    assert_eq!(compute.report()[0].alerts, 2);
}

#[test]
fn a_spoilt_part_is_refused() {
    let refusal = |part: Vec<u8>| start(part).err().unwrap().to_string();
    let (mut newer, mut damaged) = (saved_now().to_vec(), saved_now().to_vec());
    newer[4] = 3;
    damaged[30] ^= 1;
    assert!(refusal(newer).contains("format version 3"));
    assert!(refusal(damaged).contains("damaged"));
    assert!(refusal(log().run().shards[&ShardId(1)].save().into()).contains("saved at position"));
}
