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

#[test]
fn a_sparse_stream_may_lack_any_field() {
    let system = System::up("");
    system.apply(
        "CREATE STREAM e (image VARCHAR, account VARCHAR) WITH (sparse = 'true');
         CREATE TRIGGER t AS SELECT image, account FROM e WHERE image = 'x' OR account = 'x'",
    );
    for body in ["image,pid\nx,1\n", "account,logon\nx,2\n"] {
        system.write("e.csv", format!("{body}{}", "y,0\n".repeat(30)));
        system.attempt("send e e.csv").expect(0, &["31 events"]);
    }
    let receipt = Web::of(&system).post("/v1/streams/e/events", json!({"account": "y"}).to_string()).expect(200);
    assert_eq!(receipt["warnings"], json!(null));
    system.wait_until_healthy();
}
