//! A column that triggers read, and that has stopped arriving.

use epzilla_client::Client;
use serde_json::json;

use crate::harness::web::{Ask, Web};
use crate::harness::{Signal, System};

#[tokio::test(flavor = "multi_thread")]
async fn a_renamed_field_is_named_in_status_and_in_every_kind_of_receipt_until_it_is_back() {
    let system = System::up("--ha");
    system.apply("CREATE STREAM e (card VARCHAR, amount BIGINT, note VARCHAR); CREATE TRIGGER big AS SELECT card FROM e WHERE amount > 9");
    let post = |event: serde_json::Value| {
        tokio::task::block_in_place(|| Web::of(&system).post("/v1/streams/e/events", event.to_string()).expect(200))
    };
    assert_eq!(post(json!({"card": "a", "amount": 1, "note": "x", "till": 1}))["warnings"], json!(null));
    // No trigger reads the note.
    assert_eq!(post(json!({"card": "a", "amount": 1, "remark": "x", "till": 1}))["warnings"], json!(null));
    assert_eq!(post(json!({"card": "a", "amount": 1, "note": "x", "till": 1}))["warnings"], json!(null));
    system.restart(&system.leader("dispatcher"), Signal::KILL);
    system.wait_until_healthy();

    let (renamed, said) =
        (json!({"card": "a", "total": 50, "note": "x", "till": 1}), "the unknown field 'total' has come in its place");
    let warnings = post(renamed.clone())["warnings"].to_string();
    assert!(warnings.contains("the column `amount` of `e`") && warnings.contains(said), "{warnings}");
    system.until_problem(said);
    system.write("renamed.json", renamed.to_string());
    system.attempt("send e renamed.json").expect(0, &["the last 2 events", said]);
    let mut producer = Client::connect(system.config()).await.unwrap().producer();
    producer.send("e", &renamed).await.unwrap();
    assert!(producer.flush().await.unwrap().warnings()[0].contains(said));

    system.apply("CREATE STREAM e (card VARCHAR, amount BIGINT FROM 'total', note VARCHAR)");
    assert_eq!(post(renamed)["warnings"], json!(null));
    system.wait_until_healthy();
}
