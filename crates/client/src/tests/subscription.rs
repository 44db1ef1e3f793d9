//! Each alert once and in order, whatever the accumulators do.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use epzilla_alerts::{Body, Content, Header, Item, Kind, Reject};
use epzilla_common::rpc::Cause;
use epzilla_model::{Digest, Time, Value};
use futures::FutureExt;
use serde::Deserialize;

use super::mock::{Fault, Mock};
use crate::{Alert, Cursor, ErrorKind, Reason, Subscribe, Subscription};

#[derive(Deserialize)]
struct Row {
    n: u64,
}

fn alert(name: &str, header: Header, time: Option<Time>, values: &[Value]) -> Item {
    let alert = epzilla_alerts::Alert { id: Digest([0, 11]), time, row: epzilla_alerts::Row::of(values) };
    Item { name: name.into(), header: header.share(), body: Body::Alert(alert) }
}

fn header(kind: Kind, columns: &[&str]) -> Header {
    Header::new(kind, "o".into(), columns.iter().map(|&column| column.into()).collect())
}

fn fire(mock: &Mock, numbers: Range<u64>) {
    let alert = |n| alert("t", header(Kind::Trigger, &["n"]), None, &[Value::BigInt(n as i64)]);
    mock.0.lock().alerts.extend(numbers.map(alert));
}

fn number(alert: &Alert) -> u64 {
    alert.row::<Row>().unwrap().n
}

async fn until_now(alerts: &mut Subscription<Alert>) -> Vec<u64> {
    alerts.stop_at_now().await.unwrap();
    let mut numbers = Vec::new();
    while let Some(alert) = alerts.next().await.unwrap() {
        numbers.push(number(&alert));
    }
    numbers
}

#[tokio::test]
async fn failover_and_cancellation_leave_no_gap_and_no_repeat() {
    let mock = Mock::with(&["n", "d", "a1", "a2"]).await;
    fire(&mock, 0..20);
    let mut alerts = mock.client().await.alerts(Subscribe::from_start()).await.unwrap();
    // The second is an accumulator that has yet to reach the cursor.
    mock.0.lock().faults.extend([Fault::LoseReply, Fault::Refuse(Cause::Invalid), Fault::Refuse(Cause::Invalid)]);
    for expected in 0..20 {
        if expected == 10 {
            mock.kill("a1");
        }
        let alert = loop {
            match alerts.next().now_or_never() {
                Some(alert) => break alert.unwrap().unwrap(),
                None => tokio::task::yield_now().await,
            }
        };
        assert_eq!((number(&alert), alerts.cursor()), (expected, Some(alert.cursor())));
    }
}

#[tokio::test]
async fn a_cursor_resumes_and_the_end_can_be_moved() {
    let mock = Mock::with(&["n", "d", "a"]).await;
    fire(&mock, 0..5);
    let client = mock.client().await;
    let first = client.alerts(Subscribe::from_start()).await.unwrap().next().await.unwrap().unwrap();
    let cursor: Cursor = serde_json::from_str(&serde_json::to_string(&first.cursor()).unwrap()).unwrap();
    let mut alerts = client.alerts(Subscribe::after(cursor)).await.unwrap();
    assert_eq!(until_now(&mut alerts).await, [1, 2, 3, 4]);
    fire(&mock, 5..7);
    assert_eq!(until_now(&mut alerts).await, [5, 6]);
}

#[tokio::test]
async fn from_now_leaves_out_what_a_lagging_accumulator_has_yet_to_get() {
    let mock = Mock::with(&["n", "d", "a"]).await;
    mock.0.lock().lag = 2;
    let mut alerts = mock.client().await.alerts(Subscribe::from_now()).await.unwrap();
    assert_eq!(alerts.cursor(), None);
    mock.0.lock().lag = 0;
    fire(&mock, 0..4);
    assert_eq!(until_now(&mut alerts).await, [2, 3]);
}

#[tokio::test]
async fn a_cursor_has_expired_only_if_every_live_accumulator_says_so() {
    let mock = Mock::with(&["n", "d", "a1", "a2"]).await;
    fire(&mock, 0..2);
    let (client, cursor) = (mock.client().await, "0000000000000000-1".parse().unwrap());
    mock.0.lock().refusing.insert("a1", Cause::Gone);
    mock.0.lock().faults.extend([Fault::Refuse(Cause::Unavailable); 3]);
    assert_eq!(until_now(&mut client.alerts(Subscribe::after(cursor)).await.unwrap()).await, [1]);
    mock.kill("a2");
    assert_eq!(client.alerts(Subscribe::after(cursor)).await.unwrap_err().kind(), ErrorKind::Expired);
}

#[tokio::test]
async fn a_cursor_of_another_system_is_refused() {
    let client = Mock::with(&["n", "a"]).await.client().await;
    let error = client.alerts(Subscribe::after("00000000000000ff-1".parse().unwrap())).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains("another system"), "{error}");
}

#[tokio::test]
async fn alerts_and_rejects_give_their_parts_and_keep_their_text() {
    let mock = Mock::with(&["n", "a"]).await;
    let json = r#"{"trigger":"big","id":"0000000000000000000000000000000b","time":"1970-01-01T00:00:01.500Z","row":{"n":1,"sum":12345678901234567890.10},"labels":{"level":"high"}}"#;
    let labelled = Header { labels: vec![("level".into(), "high".into())], ..header(Kind::Trigger, &["n", "sum"]) };
    let values = [Value::BigInt(1), Value::Decimal("12345678901234567890.10".parse().unwrap())];
    let at = |time| alert("big", labelled.clone(), Some(time), &values);
    mock.0.lock().alerts = vec![at(Time(1_500_000)), at(Time::LATEST.plus(1))];
    let client = mock.client().await;
    let mut alerts = client.alerts(Subscribe::from_start()).await.unwrap();
    let (alert, id) = (alerts.next().await.unwrap().unwrap(), format!("{:032x}", 11));
    assert_eq!((alert.trigger(), alert.id(), alert.json(), &*alert.labels()["level"]), ("big", &*id, json, "high"));
    assert_eq!((alert.time(), number(&alert)), (Some(UNIX_EPOCH + Duration::from_millis(1_500)), 1));
    assert_eq!(alert.row::<u64>().unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(alerts.next().await.unwrap().unwrap().time(), None);

    for (name, reason) in [("late", Reason::Late), ("of_a_later_release", Reason::Error)] {
        let reject = Reject { reason: name.into(), message: "too old".into(), place: None, record: Content::Nothing };
        let header = header(Kind::Stream, &[]).share();
        mock.0.lock().alerts = vec![Item { name: "s".into(), header, body: Body::Reject(reject.into()) }];
        let reject = client.rejects(Subscribe::from_start()).await.unwrap().next().await.unwrap().unwrap();
        assert_eq!((reject.reason(), reject.message()), (reason, "too old"));
        assert_eq!(reject.json(), format!(r#"{{"reason":"{name}","message":"too old","stream":"s","record":null}}"#));
    }
}
