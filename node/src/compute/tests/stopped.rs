//! A definition that cannot be restored is stopped, with its readers, and no other notices.

use bytes::Bytes;
use epzilla_catalog::{Derived, Quarantine, Row, Table, Write};
use epzilla_common::ShardId;
use epzilla_model::codec::Envelope;
use epzilla_model::{Digest, Name, Position, Slot, SlotRange};
use epzilla_protocol::output::Record;

use super::{cold, numbers, rules, total};
use crate::compute::part::{self, Parts};
use crate::compute::{Compute, Next, Origin, Scope};
use crate::testing::{Log, json};

const SHARD: Scope = Scope::Shard(ShardId(1));
const READER: &str = "CREATE TRIGGER reader AS SELECT n FROM frail;";

fn all_rules(more: &str) -> String {
    rules(&[&total("TRIGGER", "sound", "a"), &total("TRIGGER", "frail", "b"), READER, more])
}

/// Both sums have state at the checkpoint.
fn log() -> Log {
    let mut log = Log::new(1);
    log.apply(&all_rules("")).send("a", &[(1, 0, 1)]).send("b", &[(1, 0, 10)]).barrier();
    log
}

fn go_on(log: &mut Log, seconds: i64) -> &mut Log {
    log.send("a", &[(seconds, 0, 1)]).send("b", &[(seconds, 0, 10)]).tick("a", seconds + 1).tick("b", seconds + 1)
}

fn origin(log: &Log) -> Origin {
    log.run().origin(&SHARD, &log.checkpoints[0])
}

fn frail(origin: &Origin) -> Derived {
    origin.catalog.get::<Derived>(&Name::new("frail")).unwrap().clone()
}

/// As if a later release had saved the state of `frail`.
fn with_later_state(mut origin: Origin) -> Origin {
    const STATE: Envelope = Envelope { what: "state", magic: *b"EPZS", version: 2 };
    let (row, position) = (frail(&origin), origin.barrier.position);
    let Parts { mut saves, counts, .. } = Parts::open(origin.parts.clone(), position, SlotRange::ALL).unwrap();
    let mut layer = saves.remove(0).remove(0);
    for piece in layer.pieces.iter_mut().filter(|piece| piece.slot.is_some()) {
        let mut stored: (Position, u32, Digest, Slot, u16, Bytes) = STATE.open(&piece.bytes).unwrap();
        if stored.2 == epzilla_engine::state_identity(row.operators[0], row.created) {
            stored.4 = 9;
            piece.bytes = STATE.seal(&stored);
        }
    }
    origin.parts =
        vec![vec![part::seal(position, SlotRange::ALL, layer, part::Notes { counts, ..Default::default() })]];
    origin
}

fn with_unreadable_plan(mut origin: Origin) -> Origin {
    let row = Derived { plan: Some(Bytes::from_static(b"EPZD\x63\x00")), ..frail(&origin) };
    origin.catalog.write(&[Write::Put(row.into_record())]);
    origin
}

#[derive(Default)]
struct Given {
    records: Vec<Record>,
    stops: Vec<Quarantine>,
    parts: Vec<Vec<Bytes>>,
    is_partial: bool,
}

/// Computes the steps that it has not had.
fn catch_up(compute: &mut Compute, log: &Log) -> Given {
    let (position, mut given) = (compute.position(), Given::default());
    compute.feed(log.steps.iter().filter(|step| step.first >= position).cloned(), log.end());
    loop {
        let portion = compute.advance().unwrap();
        given.records.extend(portion.records);
        given.parts.extend(portion.saved.map(|(_, part)| vec![part.seal().bytes]));
        given.is_partial = portion.is_partial;
        match portion.next {
            Next::Quarantine(rows) => given.stops.extend(rows),
            Next::Steps => return given,
            _ => {}
        }
    }
}

fn causes(stops: &[Quarantine]) -> Vec<String> {
    let mut causes: Vec<_> = stops.iter().map(|row| format!("{}: {}", row.name, row.cause)).collect();
    causes.sort();
    causes
}

#[test]
fn it_is_named_with_its_readers_and_every_replica_ends_it_at_its_row() {
    let cases: [(fn(_) -> _, _); 2] = [
        (with_later_state, "frail: its state cannot be read: an operator's state has format version 9"),
        (with_unreadable_plan, "frail: its plan cannot be read: a plan has format version 99"),
    ];
    for (spoil, cause) in cases {
        let mut log = log();
        let mut able = Compute::start(SHARD, Some(origin(&log))).unwrap();
        let mut unable = Compute::start(SHARD, Some(spoil(origin(&log)))).unwrap();
        let Given { records, stops, is_partial, .. } = catch_up(&mut unable, go_on(&mut log, 2));
        let found = causes(&stops);
        assert!(found.len() == 2 && found[0].starts_with(cause) && found[1].starts_with("reader: it reads `frail`"));
        assert_eq!((numbers(&records, "sound"), records.len(), is_partial), (vec![1, 2], 2, true));
        assert_eq!(numbers(&catch_up(&mut able, &log).records, "reader"), [10, 20]);

        log.write(stops.into_iter().map(|row| Write::Put(row.into_record())).collect());
        let [ours, theirs] = [&mut unable, &mut able].map(|replica| catch_up(replica, go_on(&mut log.clone(), 3)));
        assert_eq!((&ours.records, numbers(&ours.records, "sound")), (&theirs.records, vec![3]));
        assert!(ours.records.len() == 3 && ours.records[..2].iter().all(|it| json(it).contains("cannot be restored")));
        assert!(!catch_up(&mut unable, go_on(&mut log, 3)).is_partial);

        let Given { records, stops, .. } = catch_up(&mut unable, go_on(log.apply(&cold(&all_rules(""))), 4));
        assert_eq!((numbers(&records, "reader"), numbers(&records, "sound"), stops), (vec![10], vec![4], vec![]));
    }
}

#[test]
fn it_does_not_start_empty_from_a_later_checkpoint_nor_for_a_later_reader() {
    let mut log = log();
    let mut compute = Compute::start(SHARD, Some(with_later_state(origin(&log)))).unwrap();
    log.apply(&all_rules("CREATE TRIGGER later AS SELECT n FROM frail;")).barrier();
    let Given { parts, stops, .. } = catch_up(&mut compute, &log);
    assert_eq!(causes(&stops)[1], "later: it reads `frail`, which is stopped");

    let (barrier, catalog) = log.checkpoints[1].clone();
    let mut compute = Compute::start(SHARD, Some(Origin { catalog, barrier, parts, tables: Vec::new() })).unwrap();
    let again = catch_up(&mut compute, go_on(&mut log, 2));
    assert_eq!((causes(&again.stops), numbers(&again.records, "sound")), (causes(&stops), vec![1, 2]));
    assert_eq!(again.records.len(), 2);
}

#[test]
fn a_drop_that_the_log_has_already_is_reached() {
    let mut log = log();
    let mut compute = Compute::start(SHARD, Some(with_unreadable_plan(origin(&log)))).unwrap();
    log.apply(&rules(&[&total("TRIGGER", "sound", "a")]));
    let given = catch_up(&mut compute, go_on(&mut log, 2));
    assert_eq!((numbers(&given.records, "sound"), given.records.len()), (vec![1, 2], 2));
    assert!(!catch_up(&mut compute, &log).is_partial);
}

#[test]
fn state_of_no_definition_is_reported() {
    let mut origin = origin(&log());
    assert_eq!(Compute::start(SHARD, Some(self::origin(&log()))).unwrap().warning(), None);
    origin.catalog.write(&["frail", "reader"].map(|name| Write::Delete(Table::Derived, (&Name::new(name)).into())));
    assert!(Compute::start(SHARD, Some(origin)).unwrap().warning().unwrap().contains("belongs to no definition"));
}
