//! Asking a running system: why, queries and back-tests, decisions, and searches among its alerts.

use epzilla_client::{Apply, Client, Decide, Difference, History, Query, Subscribe, Why};
use serde_json::{Value, json};

use crate::harness::payments::{event, over, time};
use crate::harness::web::{Ask, Web};
use crate::harness::{Signal, System};
use crate::sandbox::json_lines;

/// The cards `a` and `b` have passed 100, and `c` has not.
fn with_alerts(system: System) -> System {
    system.apply(&over(100));
    system.pay(&[(0, "a", 70), (10, "a", 80), (20, "b", 300), (30, "c", 60)]);
    system.advance(40);
    system
}

#[test]
fn why_knows_replaced_versions_and_silent_keys() {
    let system = with_alerts(System::up(""));
    let id = json_lines(&system.ok("tail --no-follow").stdout)[0]["id"].as_str().unwrap().to_owned();
    system.apply(&over(1_000).replace("sum(", "max("));
    let answer = system.ok(&format!("why big --id {}", &id[..8])).stdout;
    assert!(
        [r#""amount":70"#, r#""amount":80"#, "was live until"].iter().all(|words| answer.contains(words)),
        "{answer}"
    );
    let answer = system.ok(&format!("why big --key card=c --at {}", time(30))).stdout;
    assert!(answer.contains("s > 100") && !answer.contains("s > 1000"), "{answer}");
    assert!(
        Web::of(&system).get(&format!("/v1/triggers/big/why?id={id}")).expect(200)["lines"].to_string().contains("70")
    );
    system.attempt("why bigg --key c").expect(2, &["did you mean big"]);
}

#[test]
fn why_tells_an_alert_from_a_row_that_gave_none() {
    let system = with_alerts(System::up(""));
    let sum = "sum(amount) OVER (PARTITION BY card ORDER BY ts RANGE INTERVAL '1' DAY PRECEDING)";
    system.apply(&over(50));
    system.apply(&format!("CREATE TRIGGER cold WITH (history = 'none') AS SELECT {sum} AS s FROM payments"));
    system.pay(&[(50, "a", 3)]);
    system.advance(60);
    let answer = system.ok("why big --key card=c").stdout;
    assert!(answer.starts_with("big did not fire") && answer.contains("was not live then"), "{answer}");
    let id = json_lines(&system.ok("tail --no-follow -t cold").stdout)[0]["id"].as_str().unwrap().to_owned();
    let answer = system.ok(&format!("why cold --id {id}")).stdout;
    assert!(answer.contains("s = 3") && !answer.contains(r#""amount":70"#), "{answer}");
}

#[test]
fn a_query_prints_what_run_does() {
    let system = with_alerts(System::up(""));
    let sql = "SELECT card, sum(amount) AS s FROM TUMBLE(payments, ts, INTERVAL '1' HOUR) GROUP BY card, window_end";
    for format in ["jsonl", "csv", "table"] {
        let files = format!("run applied.sql --input payments=sent.txt -o {format} -e");
        let expected = crate::sandbox::Finished::of(system.command(&files).arg(sql)).expect(0, &[]).stdout;
        assert_eq!(system.query(sql, &format!("-o {format}")).expect(0, &[]).stdout, expected);
    }
    let range = format!("--since {} --until {}", time(10), time(30));
    assert_eq!(system.query("SELECT s FROM spent", &range).column("s"), "150.0 300.0");
    system.query("SELECT s FROM spent", "--limit 1").expect(0, &["more rows than the limit"]);
    system.query("SELECT nothing FROM spent", "").expect(2, &["nothing"]);
    let answer = Web::of(&system).post("/v1/query?limit=3", "SELECT card FROM payments").expect(200);
    assert_eq!((answer["rows"].as_array().unwrap().len(), &answer["more"]), (3, &json!(true)));
}

#[test]
fn a_backtest_shows_what_is_gained_and_lost() {
    let system = with_alerts(System::up(""));
    system.write("tried.sql", over(100).replace("s > 100", "s BETWEEN 65 AND 200"));
    let rows = json_lines(&system.attempt("query tried.sql").expect(0, &["1 gained, 1 lost"]).stdout);
    let changes =
        Vec::from_iter(rows.iter().map(|row| format!("{} {}", row["row"]["s"], row["change"].as_str().unwrap())));
    assert_eq!(changes, ["70.0 gained", "150.0 kept", "300.0 lost"]);
    assert_eq!(system.alerts().len(), 2);
}

#[test]
fn a_query_says_when_the_history_is_too_short() {
    let system = System::with_short_log(&over(100));
    let ask = || system.query("SELECT * FROM spent", "");
    let answer = std::iter::repeat_with(ask).find(|it| !it.stderr.contains("has been cut meanwhile"));
    answer.unwrap().expect(1, &["the history is too short"]);
}

#[test]
fn a_decision_counts_what_waits_for_the_watermark_and_stores_only_on_request() {
    let system = with_alerts(System::up("--ha"));
    let web = Web::of(&system);
    let decide = |flags: &str, second, amount| {
        web.post(&format!("/v1/streams/payments/decide{flags}"), event(second, "c", amount)).expect(200)
    };
    assert_eq!(decide("", 50, 40), json!({"alerts": []}));
    assert_eq!(decide("?view=spent", 50, 40)["view"]["s"], 100.0);
    let store =
        || web.post("/v1/streams/payments/decide?store", event(50, "c", 40)).header("Idempotency-Key", "1").expect(200);
    let first = store();
    assert_eq!((&first["alerts"], &first["stored"]["accepted"], &store()), (&json!([]), &json!(1), &first));
    let alert =
        json!({"trigger": "big", "time": time(51), "row": {"card": "c", "s": 101.0}, "labels": {"level": "high"}});
    assert_eq!([decide("", 51, 1), decide("", 51, 1)], [json!({"alerts": [alert]}), json!({"alerts": [alert]})]);
    assert_eq!(decide("", 49, 1), json!({"alerts": []}));
    system.advance(60);
    assert_eq!(system.column("big", "card"), "a b");
    web.post("/v1/streams/payments/decide", [event(70, "c", 1), event(70, "c", 1)].concat()).refused(400, "one event");
    web.post("/v1/streams/payments/decide?view=none", event(70, "c", 1)).refused(400, "no view");
}

#[test]
fn a_retried_decision_that_no_dispatcher_remembers_does_not_count_its_own_event() {
    let system = with_alerts(System::up(""));
    system.apply("CREATE TRIGGER round AS SELECT card FROM payments WHERE amount = 40");
    let store = || {
        let request = Web::of(&system).post("/v1/streams/payments/decide?store&view=spent", event(50, "c", 40));
        let answer = request.header("Idempotency-Key", "1").expect(200);
        let triggers = Vec::from_iter(answer["alerts"].as_array().unwrap().iter().map(|alert| &alert["trigger"]));
        json!([triggers, answer["view"]["s"], answer["undecided"], answer["stored"]["accepted"]])
    };
    assert_eq!(store(), json!([["round"], 100.0, null, 1]));
    system.restart("dispatcher-1", Signal::TERM);
    assert_eq!(system.column("round", "card"), "c");
    assert_eq!(store(), json!([["round"], null, ["big", "spent"], 1]));
}

#[test]
fn alerts_are_searched_by_time_label_and_id() {
    let system = System::up("");
    system.apply(&format!("{} CREATE TRIGGER each AS SELECT amount AS s FROM payments;", over(2_000_000)));
    system.pay(&Vec::from_iter((0..9_000).map(|n| (n, "a", n as i32))));
    let range = format!("--since {} --until {}", time(100), time(103));
    assert_eq!(system.ok(&format!("tail --no-follow {range}")).column("s"), "100.0 101.0 102.0");
    assert_eq!(system.ok(&format!("tail --newest-first {range}")).column("s"), "102.0 101.0 100.0");
    let mut forwards = json_lines(&system.ok("tail --no-follow --label level=high").stdout);
    forwards.reverse();
    assert!(forwards.len() > 6_000 && forwards == json_lines(&system.ok("tail --newest-first -l level=high").stdout));
    let id = forwards[4_500]["id"].as_str().unwrap();
    assert_eq!(
        json_lines(&system.ok(&format!("tail --newest-first -n 1 --id {}", &id[..12])).stdout),
        forwards[4_500..4_501]
    );

    let (web, mut from, mut paged) = (Web::of(&system), json!("now"), Vec::<Value>::new());
    while let Some(cursor) = from.as_str() {
        let page = web.get(&format!("/v1/alerts?order=newest&label=level=high&limit=2500&from={cursor}")).expect(200);
        paged.extend(page["alerts"].as_array().unwrap().clone());
        from = page["next"].clone();
    }
    assert!(paged == forwards);
}

#[test]
fn each_question_needs_its_rights() {
    let system = System::secured("");
    for flags in [
        "--add till --may send",
        "--add reader --may subscribe",
        "--add author --may apply",
        "--add team --may apply,subscribe,send --owner team",
    ] {
        system.run(&format!("keys keys {flags}")).expect(0, &[]);
    }
    let system = with_alerts(system.started(""));
    let web = Web::secured(&system);
    for holder in ["till", "reader", "author"] {
        let token = system.token(holder);
        web.post("/v1/streams/payments/decide", event(50, "c", 1)).bearer_auth(&token).expect(403);
        web.post("/v1/query", "SELECT * FROM payments").bearer_auth(&token).expect(403);
        web.get("/v1/triggers/big/why?key=a").bearer_auth(&token).expect(403);
    }
    let team = system.token("team");
    web.get("/v1/triggers/big/why?key=a").bearer_auth(&team).expect(403);
    web.post("/v1/query", "SELECT * FROM big").bearer_auth(&team).send().unwrap().error_for_status().unwrap_err();
    web.post("/v1/definitions/rollback?name=big", "")
        .bearer_auth(&team)
        .send()
        .unwrap()
        .error_for_status()
        .unwrap_err();
    assert!(!web.get("/v1/definitions/history").bearer_auth(&team).expect(200).to_string().contains("s > 100"));
    let decision =
        web.post("/v1/streams/payments/decide", event(50, "b", 1)).bearer_auth(&team).send().unwrap().text().unwrap();
    assert!(!decision.contains("big"), "{decision}");
}

#[test]
fn the_sdk_asks_them_all() {
    let system = with_alerts(System::up(""));
    let payment = |second, amount: i32| json!({"ts": time(second), "card": "c", "amount": amount});
    let story = async {
        let client = Client::connect(system.config()).await?;
        let mut producer = client.producer();
        assert!(producer.decide(&Decide::on("payments", &payment(50, 40))?).await?.alerts().is_empty());
        let decision = client.decide(&Decide::on("payments", &payment(51, 1))?.view("spent")).await?;
        assert_eq!(
            (decision.alerts()[0].trigger(), &decision.view_rows()[0].row::<Value>()?["s"]),
            ("big", &json!(101.0))
        );

        let newest = client.search(Subscribe::from_now().label("level", "high")).await?.next().await?.unwrap();
        assert!(client.why(Why::trigger("big").id(newest.id())).await?.concat().contains("300"));
        let (mut rows, mut differences) = (client.query(Query::new().rules("tried.sql", over(200))).await?, Vec::new());
        while let Some(row) = rows.next().await? {
            differences.extend(row.difference());
        }
        assert_eq!(differences, [Difference::Kept, Difference::Lost]);

        let edition = client.apply(Apply::new().sql("rules.sql", over(200))).await?.edition();
        assert_eq!(client.history(History::latest().name("big")).await?.first().map(|it| it.edition()), edition);
        client.apply(Apply::rollback(["big"], None)).await?;
        let mut history = client.backfill();
        history.send("payments", &payment(1, 7)).await?;
        assert_eq!(history.flush().await?.accepted(), 1);
        producer.send("payments", &payment(70, 0)).await?;
        producer.flush().await.map(drop)
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(story).unwrap();
    assert_eq!(system.column("big", "s"), "150.0 300.0 107.0");
}
