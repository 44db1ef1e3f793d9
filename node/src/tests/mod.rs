//! The role, seen through its calls.

mod mock;

use epzilla_catalog::{Group, InSync, Leader};
use epzilla_common::ShardId;
use epzilla_common::rpc::Cause;
use epzilla_model::{Batch, Position, codec};
use epzilla_protocol::checkpoint::{Part, ReadPart};
use epzilla_protocol::log::Action;
use epzilla_protocol::output::{Place, ReadOutput, Record};
use epzilla_protocol::status::GetReport;
use mock::{READER, State, System};

use crate::buffer::{FULL_BYTES, KEPT_BYTES};
use crate::testing::Log;

const START: Position = Position(0);
const APART: &str = "
    CREATE STREAM a (ts TIMESTAMP, k INT, n INT, WATERMARK FOR ts AS ts);
    CREATE STREAM b (ts TIMESTAMP, k INT, n INT, WATERMARK FOR ts AS ts);
    CREATE TRIGGER ta AS SELECT ts, sum(n) OVER (ORDER BY ts) AS n FROM a;
    CREATE TRIGGER tb AS SELECT ts, sum(n) OVER (ORDER BY ts) AS n FROM b;";
const JOIN: &str = "CREATE TRIGGER pair AS SELECT ta.n + tb.n AS n FROM ta JOIN tb ON ta.ts = tb.ts;";
/// The size of each alert of `wide`.
const WIDE_BYTES: usize = 8 << 10;

fn apart() -> Log {
    let mut log = Log::new(2);
    log.apply(APART).send("a", &[(1, 0, 1), (2, 0, 2)]).send("b", &[(1, 0, 10), (2, 0, 20)]);
    log
}

fn joined() -> Log {
    let mut log = apart();
    log.apply(&format!("{APART}{JOIN}")).tick("a", 3).tick("b", 3);
    log
}

/// A log with this much output.
fn wide(bytes: usize) -> Log {
    let mut log = Log::new(1);
    log.apply(&format!(
        "CREATE STREAM a (n INT); CREATE TRIGGER t AS SELECT '{}' AS s FROM a;",
        "x".repeat(WIDE_BYTES)
    ));
    (0..bytes / WIDE_BYTES / 128).for_each(|_| _ = log.send("a", &[(0, 0, 0); 128]));
    log
}

fn in_sync(state: &mut State) {
    state.put(InSync { accumulator: READER.into(), folder: 1 });
}

/// The records of both shards, merged.
async fn read_both(system: &System, nodes: [&str; 2], from: Position) -> Vec<Record> {
    let mut records = system.read(nodes[0], 1, from).await.unwrap();
    records.extend(system.read(nodes[1], 2, from).await.unwrap());
    records.sort_by(Record::order);
    records
}

/// Reads to the end of the log as an accumulator would, and counts the records.
async fn consume(system: &System) -> usize {
    let (end, mut from, mut count) = (system.state.borrow().log.end(), Place::default(), 0);
    while from.position < end {
        if let Ok(page) = system.page("node-1", 1, from, from.position).await {
            (from, count) = (page.next, count + page.records.len());
        }
    }
    count
}

#[tokio::test]
async fn state_moves_between_shards_on_one_node_or_two() {
    for nodes in [["node-1", "node-1"], ["node-1", "node-2"]] {
        let system = System::start(&["node-1", "node-2"], |state| {
            state.log = joined();
            state.place(1, &nodes[..1]);
            state.place(2, &nodes[1..]);
        });
        let (system, expected) = (system.await, joined().run());
        assert_eq!(read_both(&system, nodes, START).await, expected.records);
        for (node, ((barrier, part), bytes)) in
            nodes.into_iter().zip(expected.parts.into_iter().map(|(key, layers)| (key, layers[0].clone())))
        {
            let page = system.call(node, &ReadPart::whole(barrier, part)).await;
            assert_eq!(page.unwrap().bytes, bytes);
        }
    }
}

#[tokio::test]
async fn a_replica_that_waits_for_a_lost_part_starts_from_a_later_checkpoint() {
    let (barrier, _) = joined().checkpoints.remove(0);
    let (_, target) = barrier.moves[0];
    let system = System::start(&["node-1"], |state| {
        state.log = joined();
        state.place(target.0, &["node-1"]);
    });
    let (system, own) = (system.await, ReadPart::whole(barrier.index, Part::Shard(target)));
    while system.call("node-1", &own).await.is_err() {}

    let checkpoint = system.state.borrow().log.end().plus(1);
    system.state.send_modify(|state| {
        state.log.barrier();
        state.complete();
        state.log.send("a", &[(5, 0, 4)]).tick("a", 6);
    });
    let records = system.read("node-1", target.0, checkpoint).await.unwrap();
    assert_eq!(crate::testing::rows(&records, "ta"), ["ts:1970-01-01T00:00:05Z,n:7"]);
    assert_eq!(system.read("node-1", target.0, START).await.unwrap_err().cause, Cause::Gone);
    assert_eq!(system.call("node-1", &own).await.unwrap_err().cause, Cause::Gone);
}

#[tokio::test]
async fn a_replica_whose_log_is_cut_starts_from_the_checkpoint() {
    let system = System::start(&["node-1"], |state| {
        state.log = apart();
        (1..=2).for_each(|shard| state.place(shard, &["node-1"]));
    });
    let system = system.await;
    assert_eq!(read_both(&system, ["node-1"; 2], START).await.len(), 2);
    system.state.send_modify(|state| {
        state.log.tick("a", 3).barrier();
        state.complete();
        state.log.tick("b", 3);
    });
    let last = system.state.borrow().log.run().records.pop().unwrap();
    assert_eq!(read_both(&system, ["node-1"; 2], last.position).await, [last]);
}

#[tokio::test]
async fn a_shard_follows_its_placement() {
    let system = System::start(&["node-1", "node-2"], |state| {
        state.log = apart();
        state.place(1, &["node-1"]);
    });
    let system = system.await;
    let records = system.read("node-1", 1, START).await.unwrap();
    let report = system.call("node-1", &GetReport {}).await.unwrap();
    assert_eq!((report[0].position, report[0].triggers[0].alerts), (apart().end(), 1));

    system.state.send_modify(|state| state.place(1, &["node-2"]));
    assert_eq!(system.read("node-2", 1, START).await.unwrap(), records);
    while !system.call("node-1", &GetReport {}).await.unwrap().is_empty() {}
}

#[tokio::test]
async fn a_full_buffer_pauses_the_shard_until_its_output_is_durable() {
    let bytes = FULL_BYTES + 4 * KEPT_BYTES;
    let system = System::start(&["node-1"], |state| {
        state.log = wide(bytes);
        state.place(1, &["node-1"]);
    });
    let system = system.await;
    let (end, beyond) = (system.state.borrow().log.end(), Position(((FULL_BYTES + KEPT_BYTES) / WIDE_BYTES) as u64));
    let full = Place { position: Position((FULL_BYTES / WIDE_BYTES - 256) as u64), seen: 0 };
    while !system.page("node-1", 1, full, end).await.is_ok_and(|page| page.next > full) {}
    let paused = system.page("node-1", 1, Place { position: beyond, seen: 0 }, end).await.unwrap();
    assert!(paused.records.is_empty(), "a reader that is not in sync makes no room");

    system.state.send_modify(in_sync);
    assert_eq!(consume(&system).await, bytes / WIDE_BYTES);
}

#[tokio::test]
async fn dropped_output_is_computed_again_only_for_a_reader_in_sync() {
    let system = System::start(&["node-1"], |state| {
        state.log = wide(2 * KEPT_BYTES);
        state.place(1, &["node-1"]);
        in_sync(state);
    });
    let system = system.await;
    let count = consume(&system).await;
    let stale = system.page("node-1", 1, Place::default(), START).await;
    assert_eq!(stale.unwrap_err().cause, Cause::Unavailable);
    let stranger =
        ReadOutput { shard: ShardId(1), from: Place::default(), reader: "accumulator-2".into(), durable: START };
    assert_eq!(system.call("node-1", &stranger).await.unwrap_err().cause, Cause::Gone);

    system.state.send_modify(|state| state.put(InSync { accumulator: READER.into(), folder: 2 }));
    assert_eq!(system.read("node-1", 1, START).await.unwrap().len(), count);
}

#[tokio::test]
async fn a_trigger_that_panics_is_quarantined_alone() {
    let mut log = apart();
    let Action::Events(events) = &mut log.steps[1].action else { unreachable!() };
    let mut batch: Batch = codec::decode(&events.batch).unwrap();
    batch.columns.pop();
    events.batch = codec::encode(&batch).into();
    let system = System::start(&["node-1"], |state| {
        state.log = log;
        (1..=2).for_each(|shard| state.place(shard, &["node-1"]));
    });
    let system = system.await;
    let records = read_both(&system, ["node-1"; 2], START).await;
    let found: Vec<_> = records.iter().map(|record| (record.item.name.as_str(), record.item.is_reject())).collect();
    assert_eq!(found, [("ta", true), ("tb", false)]);
}

#[tokio::test]
async fn a_part_in_an_unknown_format_halts_the_replica() {
    let system = System::start(&["node-1"], |state| {
        state.log = apart().barrier().clone();
        state.complete();
        let foreign = codec::Envelope { what: "a part", magic: *b"NONE", version: 1 }.seal(&0);
        state
            .parts
            .iter_mut()
            .filter(|((_, part), _)| *part != Part::Catalog)
            .for_each(|(_, part)| *part = foreign.clone().into());
        state.place(1, &["node-1"]);
    });
    let refusal = system.await.read("node-1", 1, START).await.unwrap_err();
    assert!(refusal.message.contains("a checkpoint part does not load"), "{refusal}");
}

#[tokio::test]
async fn a_cluster_elects_a_leader_and_a_spare_is_none() {
    let system = System::start(&["node-1", "spare-1"], |_| {}).await;
    let (mut state, group) = (system.state.subscribe(), Group::Cluster("a".into()));
    let state = state.wait_for(|state| state.topology.get::<Leader>(&group).is_some()).await.unwrap();
    assert!(state.topology.all::<Leader>().map(|leader| &leader.member).eq([&"node-1".into()]));
}
