//! Each event once and in order, whatever the dispatchers do.

use std::ops::Range;

use epzilla_common::rpc::Cause;
use futures::FutureExt;
use serde_json::json;

use super::calls::SHORT_PATIENCE;
use super::mock::{Fault, Mock};
use crate::{ErrorKind, Producer, Reason};

async fn send(producer: &mut Producer, target: &str, numbers: Range<u64>) {
    for n in numbers {
        producer.send(target, &json!({"n": n})).await.unwrap();
    }
}

#[tokio::test]
async fn a_lone_event_needs_no_flush() {
    let mock = Mock::with(&["n", "d"]).await;
    let mut producer = mock.client().await.producer();
    send(&mut producer, "s", 7..8).await;
    mock.until(|state| !state.stored.is_empty()).await;
    assert_eq!(mock.stored(), [7]);
}

#[tokio::test]
async fn lost_replies_refusals_and_deaths_neither_lose_nor_repeat_nor_reorder() {
    for seed in 0..8 {
        let (mock, mut random) = (Mock::with(&["n", "d1", "d2", "d3"]).await, fastrand::Rng::with_seed(seed));
        let faults = [Fault::LoseReply, Fault::Refuse(Cause::Busy), Fault::Refuse(Cause::Unavailable)];
        mock.0.lock().faults = (0..200).map(|_| *faults.get(random.usize(..20)).unwrap_or(&Fault::None)).collect();
        let (mut producer, mut expected) = (mock.client().await.producer(), Vec::new());
        for n in 0..600 {
            let target = if random.u8(..8) == 0 { "t" } else { "s" };
            send(&mut producer, target, n..n + 1).await;
            expected.push((target.to_owned(), n));
            if n == 500 {
                mock.until(|state| state.stored.len() > 100).await;
                mock.kill("d1");
            }
        }
        assert_eq!(producer.flush().await.unwrap().accepted(), 600);
        assert_eq!(mock.0.lock().stored, expected, "seed {seed}");
    }
}

#[tokio::test]
async fn a_frozen_dispatcher_is_left_for_another() {
    let mock = Mock::with(&["n"]).await;
    mock.start_frozen("d1").await;
    mock.start("d2").await;
    let mut producer = mock.client().await.producer();
    send(&mut producer, "s", 0..3).await;
    assert_eq!(producer.flush().await.unwrap().accepted(), 3);
}

#[tokio::test]
async fn rejects_tell_their_event_and_are_bounded() {
    let mock = Mock::with(&["n", "d"]).await;
    let mut producer = mock.client().await.producer();
    send(&mut producer, "s", 0..2).await;
    let number = producer.send("t", &json!({"m": 1})).await.unwrap();
    for _ in 0..1_500 {
        producer.send("s", &json!({})).await.unwrap();
    }
    let receipt = producer.flush().await.unwrap();
    assert_eq!((receipt.accepted(), receipt.rejected(), receipt.rejects().len()), (2, 1_501, 1_000));
    let first = &receipt.rejects()[0];
    assert_eq!((number, first.number(), first.target(), first.reason()), (3, 3, "t", Reason::Malformed));
    assert_eq!(producer.flush().await.unwrap().rejected(), 0);
}

#[tokio::test]
async fn an_unfit_event_fails_only_its_own_call() {
    let mock = Mock::with(&["n", "d"]).await;
    let mut producer = mock.client().await.producer();
    for unfit in [json!([1]), json!("text"), json!({"n": "x".repeat(16 << 20)})] {
        assert_eq!(producer.send("s", &unfit).await.unwrap_err().kind(), ErrorKind::Invalid);
    }
    assert_eq!(producer.send("s", &json!({"n": 1})).await.unwrap(), 1);
    assert_eq!(producer.flush().await.unwrap().accepted(), 1);
}

#[tokio::test]
async fn a_refused_batch_is_reported_once_and_the_rest_goes_on() {
    for target in ["missing", "invalid"] {
        let mock = Mock::with(&["n", "d"]).await;
        let mut producer = mock.client().await.producer();
        for (target, numbers) in [("s", 0..2), (target, 2..5), ("s", 5..6), ("t", 6..7)] {
            send(&mut producer, target, numbers).await;
        }
        let error = producer.flush().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Refused && error.to_string().contains("events 3 to 5"), "{error}");
        assert_eq!(producer.flush().await.unwrap().accepted(), 4);
        assert_eq!(mock.stored(), [0, 1, 5, 6]);
    }
}

#[tokio::test]
async fn after_an_outage_flush_goes_on_without_a_repeat() {
    let mock = Mock::with(&["n", "d"]).await;
    mock.0.lock().faults = [Fault::LoseReply; 10_000].into();
    let mut producer = mock.client_with(SHORT_PATIENCE).await.unwrap().producer();
    send(&mut producer, "s", 0..3).await;
    let error = producer.flush().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains("events 1 to 3 may or may not have been stored"), "{error}");
    mock.0.lock().faults.clear();
    assert_eq!(producer.flush().await.unwrap().accepted(), 3);
    assert_eq!(mock.stored(), [0, 1, 2]);
}

#[tokio::test]
async fn a_forgotten_producer_goes_on_as_a_new_one() {
    let mock = Mock::with(&["n", "d"]).await;
    let mut producer = mock.client().await.producer();
    for (n, fault) in (0..).zip([Fault::None, Fault::Refuse(Cause::Gone), Fault::None]) {
        mock.0.lock().answers.clear();
        mock.0.lock().faults.push_back(fault);
        send(&mut producer, "s", n..n + 1).await;
        producer.flush().await.unwrap();
    }
    assert_eq!(mock.stored(), [0, 1, 2]);
}

#[tokio::test]
async fn send_waits_while_the_system_pushes_back() {
    let mock = Mock::with(&["n", "d"]).await;
    mock.0.lock().refusing.insert("d", Cause::Busy);
    let (mut producer, event) = (mock.client().await.producer(), json!({"n": 0, "filler": "x".repeat(1 << 20)}));
    let mut taken = 0;
    while tokio::task::unconstrained(producer.send("s", &event)).now_or_never().is_some() {
        taken += 1;
    }
    assert_eq!(taken, 8);
    mock.0.lock().refusing.clear();
    assert_eq!(producer.send("s", &event).await.unwrap(), 9);
    assert_eq!(producer.flush().await.unwrap().accepted(), 9);
}
