//! Finding members, and what a call says when there are none.

use std::time::Duration;

use epzilla_common::SystemId;
use epzilla_common::rpc::Cause;

use super::mock::{Fault, Mock};
use crate::{Apply, Client, ErrorKind, internal};

pub const SHORT_PATIENCE: Duration = Duration::from_millis(600);

#[tokio::test]
async fn an_apply_keeps_its_id_through_every_retry() {
    let mock = Mock::with(&["n", "d1", "d2"]).await;
    mock.0.lock().faults.extend([Fault::LoseReply, Fault::Refuse(Cause::Busy), Fault::LoseReply]);
    let client = mock.client().await;
    assert_eq!(client.apply(Apply::new()).await.unwrap().warnings(), ["default"]);
    client.apply(Apply::new()).await.unwrap();
    let [a, b, c, other] = mock.0.lock().apply_ids[..] else { panic!("four calls take effect") };
    assert!(a == b && b == c && c != other);
}

#[tokio::test]
async fn a_wrong_request_is_not_repeated() {
    let mock = Mock::with(&["n", "d1", "d2"]).await;
    mock.0.lock().faults.push_back(Fault::Refuse(Cause::Invalid));
    let error = mock.client().await.apply(Apply::new()).await.unwrap_err();
    assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Invalid, "d1 says Invalid"));
}

#[tokio::test]
async fn without_a_majority_the_error_names_each_dispatcher() {
    let mock = Mock::with(&["n", "d1", "d2"]).await;
    mock.0.lock().refusing.extend([("d1", Cause::Unavailable), ("d2", Cause::Unavailable)]);
    let error = mock.client_with(SHORT_PATIENCE).await.unwrap().apply(Apply::new()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains("d1: d1 says Unavailable; d2: d2 says Unavailable"), "{error}");
}

#[tokio::test]
async fn without_a_system_the_error_names_the_probe() {
    let mock = Mock::with(&["n", "d"]).await;
    let client = mock.client_with(SHORT_PATIENCE).await.unwrap();
    ["n", "d"].into_iter().for_each(|id| mock.kill(id));
    for error in [client.apply(Apply::new()).await.unwrap_err(), mock.client_with(SHORT_PATIENCE).await.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(error.to_string().contains("nobody answered the mock probe"), "{error}");
    }
}

#[tokio::test]
async fn pushback_outlasts_the_patience_and_can_be_shown() {
    let mock = Mock::with(&["n", "d"]).await;
    mock.0.lock().refusing.insert("d", Cause::Busy);
    let client = mock.client_with(SHORT_PATIENCE).await.unwrap();
    let relent = async {
        let is_long = |(lasted, why): (Duration, String)| lasted > 2 * SHORT_PATIENCE && why == "d says Busy";
        mock.until(|_| internal::pushback(&client).is_some_and(is_long)).await;
        mock.0.lock().refusing.clear();
    };
    tokio::join!(client.apply(Apply::new()), relent).0.unwrap();
    assert_eq!(internal::pushback(&client), None);
}

#[tokio::test]
async fn a_restart_on_other_ports_is_survived_also_without_a_name_server() {
    let mock = Mock::with(&["n", "d"]).await;
    let client = mock.client().await;
    client.apply(Apply::new()).await.unwrap();
    ["n", "d"].into_iter().for_each(|id| mock.kill(id));
    tokio::join!(client.apply(Apply::new()), mock.start("d")).0.unwrap();
    assert_eq!(mock.0.lock().apply_ids.len(), 2);
}

#[tokio::test]
async fn another_system_of_the_same_name_is_not_used() {
    let mock = Mock::with(&["n", "d"]).await;
    let client = mock.client_with(SHORT_PATIENCE).await.unwrap();
    mock.0.lock().system = SystemId(0xbeef);
    for id in ["n", "d"] {
        mock.kill(id);
        mock.start(id).await;
    }
    let error = client.apply(Apply::new()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OtherSystem);
    assert!(error.to_string().contains("beef") && mock.0.lock().apply_ids.is_empty(), "{error}");
}

#[tokio::test]
async fn a_missing_settings_file_is_named() {
    let error = Client::connect("no/such/epzilla.toml").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.to_string().contains("no/such/epzilla.toml"), "{error}");
}
