//! What subscribers see.

use epzilla_model::{Name, Position};

use super::*;

#[tokio::test]
async fn accumulators_agree_and_filter() {
    let rig = Rig::new().await;
    let _running = ["a1", "a2"].map(|id| rig.start(id, &MemoryDisk::default()));
    rig.add_events(100);
    rig.has_in_sync(&["a1", "a2"]).await;
    rig.add_shard(&["n2"]);
    rig.add_events(100);
    for id in ["a1", "a2"] {
        rig.has_all_alerts(id).await;
        let all = request(Start::Oldest);
        let rejects = rig.read_all(id, ReadAlerts { rejects: true, ..all.clone() }).await;
        assert_eq!(rejects, rig.expected(|item| item.is_reject()));
        let (names, owner) = (["T1", "t2"].map(Name::new).into(), Some(Name::new("o0")));
        assert_eq!(rig.read_all(id, ReadAlerts { names, owner, ..all }).await, rig.expected(|item| item.name.is("t2")));
    }
}

#[tokio::test]
async fn a_poll_waits_for_the_next_alert() {
    let rig = Rig::new().await;
    let _running = rig.start("a1", &MemoryDisk::default());
    rig.has_all_alerts("a1").await;
    let (count, end) = (rig.expected(|_| true).len() as u64, rig.world.borrow().history.end);
    let send = async {
        rig.announces("a1", |vitals| vitals.clients == 2).await;
        rig.world.send_modify(|world| world.history.add_burst(1, 0));
    };
    let (by_cursor, by_position) = (request(after(count)), request(Start::Position(end)));
    let (one, other, ()) = tokio::join!(rig.read_next(&by_cursor), rig.read_next(&by_position), send);
    assert_eq!([&one, &other], [&rig.expected(|_| true)[count as usize]; 2]);
}

impl Rig {
    async fn read_next(&self, request: &ReadAlerts) -> (u64, Item) {
        eventually(async || self.read("a1", request).await.unwrap().items.into_iter().next()).await
    }
}

#[tokio::test]
async fn a_cursor_is_invalid_only_if_no_accumulator_can_have_given_it() {
    let rig = Rig::new().await;
    let _running = rig.start("a1", &MemoryDisk::default());
    rig.has_all_alerts("a1").await;
    rig.world.send_modify(|world| world.frozen = vec!["n1".into(), "n2".into()]);
    rig.add_events(10);
    let count = rig.expected(|_| true).len() as u64;
    assert_eq!(rig.ask("a1", &request(after(count))).await.unwrap_err().cause, Cause::Unavailable);

    rig.world.send_modify(|world| world.frozen.clear());
    assert_eq!(rig.read_all("a1", request(after(count))).await, []);
    for start in [after(count + 1), Start::After(Cursor { system: SystemId(8), count: 0 })] {
        assert_eq!(rig.read("a1", &request(start)).await.unwrap_err().cause, Cause::Invalid);
    }
}

#[tokio::test]
async fn an_expired_cursor_is_gone_and_the_oldest_is_named() {
    let mut rig = Rig::new().await;
    rig.settings.retain = Some(Duration::from_millis(100));
    let _running = rig.start("a1", &MemoryDisk::default());
    let oldest = Cursor { system: SYSTEM, count: rig.expected(|_| true).len() as u64 };
    let names_oldest =
        |answer: Answer<_>| answer.err().filter(|refusal| refusal.message.ends_with(&oldest.to_string()));
    for start in [after(0), Start::Position(Position(0))] {
        assert_eq!(eventually(async || names_oldest(rig.read("a1", &request(start)).await)).await.cause, Cause::Gone);
    }
    assert_eq!(rig.read_all("a1", request(Start::After(oldest))).await, []);
}

#[tokio::test]
async fn a_frozen_replica_holds_up_nothing_and_the_other_learns_what_is_durable() {
    let rig = Rig::new().await;
    let _running = rig.start("a1", &MemoryDisk::default());
    for (frozen, live) in [("n1", "n2"), ("n2", "n1")] {
        rig.world.send_modify(|world| world.frozen = vec![frozen.into()]);
        rig.add_events(50);
        rig.has_all_alerts("a1").await;
        rig.world.send_modify(|world| world.history.pass(10));
        rig.reaches(|world| world.durable.get(&live.into()) == Some(&world.history.end)).await;
    }
}
