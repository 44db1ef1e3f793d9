//! Triggers whose key changes, and totals over all keys, on several threads.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const STREAM: &str = "CREATE STREAM payments (ts TIMESTAMP, card INT, shop INT, amount DECIMAL(10,2), rate DOUBLE,
    WATERMARK FOR ts AS ts - INTERVAL '1' SECOND);";
const TWO_KEYS: &str = "SELECT card, count(*) OVER (PARTITION BY card ORDER BY ts ROWS 9 PRECEDING) AS n,
    avg(rate) OVER (PARTITION BY shop ORDER BY ts ROWS 9 PRECEDING) AS mean FROM payments QUALIFY n * mean > 6";

fn total(of: &str) -> String {
    format!("SELECT {of} FROM TUMBLE(payments, ts, INTERVAL '1' SECOND) GROUP BY window_end")
}

fn sandbox(query: &str) -> Sandbox {
    let (mut chance, mut events) = (fastrand::Rng::with_seed(1), "ts,card,shop,amount,rate\n".to_owned());
    for n in 0..30_000 {
        let amount = chance.choice(["0", "-0.00", "1.5", "-1.50", "7", "-7.00", "0.004"]).unwrap();
        let (ts, card, shop) = (1_767_225_600_000_u64 + n + chance.u64(..900), chance.u8(..), chance.u8(..40));
        _ = writeln!(events, "{ts},{card},{shop},{amount},{}", chance.f64());
    }
    Sandbox::with(&[("rules.sql", &format!("{STREAM} CREATE TRIGGER t AS {query};")), ("payments.csv", &events)])
}

#[test]
fn threads_change_no_alert() {
    let money = total("sum(amount), avg(amount), min(amount), max(amount)");
    let zeros = total("sum(amount), min(amount), max(amount)").replace("GROUP", "WHERE amount = 0 GROUP");
    for query in [TWO_KEYS, &money, &zeros, &total("sum(rate), avg(amount / 3)")] {
        let sandbox = sandbox(query);
        let on = |threads| sandbox.run(&format!("run rules.sql --input payments=payments.csv --threads {threads}"));
        let [one, two, five] = [1, 2, 5].map(|threads| on(threads).expect(0, &[]).stdout);
        assert!(one.lines().count() >= 30 && one == two && one == five, "{query}");
    }
}

#[test]
fn explain_shows_the_cuts_and_what_takes_two_steps() {
    let explain = |query: &str, flags| sandbox(query).run(&format!("explain rules.sql {flags}")).expect(0, &[]).stdout;
    let text = explain(TWO_KEYS, "");
    assert!(text.starts_with("set 1: splits by key, in 2 stages\n"), "{text}");
    assert_eq!(text.matches("- cut: the key changes, and stage 2 begins").count(), 1);
    let set = &serde_json::from_str::<Value>(&explain(TWO_KEYS, "--json")).unwrap()["sets"][0];
    assert_eq!([&set["splits_by_key"], &set["stages"]], [&json!(true), &json!(2)]);
    for (of, is_exact) in [("sum(amount)", true), ("max(rate)", true), ("sum(rate)", false), ("sum(amount / 3)", false)]
    {
        assert_eq!(explain(&total(of), "").contains("- two steps"), is_exact, "{of}");
    }
}
