//! `epzilla infer`: what it declares, and that the command which it suggests reads the file and gives an alert.

use crate::sandbox::{Finished, Sandbox};

/// The output with single spaces, once the suggested query has run on it without a reject.
#[track_caller]
fn infer(name: &str, content: &str) -> String {
    let sandbox = Sandbox::with(&[(name, content)]);
    let rules = Finished::of(sandbox.command("infer --name s").arg(name)).expect(0, &[]).stdout;
    sandbox.write("s.sql", &rules);
    let query = rules.trim_end().rsplit_once(" -e ").unwrap().1.trim_matches('\'');
    let run = Finished::of(sandbox.command("run s.sql -i").args([&format!("s={name}"), "-e", query]));
    assert_eq!(run.status, 0, "{rules}{}", run.stderr);
    assert_ne!(run.stdout, "", "{rules}");
    assert!(!rules.contains(|c: char| c.is_control() && c != '\n'), "{rules:?}");
    rules.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn declares(content: &str, phrases: &[&str]) {
    let rules = infer("input", content);
    phrases.iter().for_each(|phrase| assert!(rules.contains(phrase), "no {phrase:?} in: {rules}"));
}

#[test]
fn the_stream_is_named_after_the_file() {
    let events = "Time,Unit Price\n2026-01-01 00:00:10,2.5\n2026-01-01 00:00:07,4\n";
    let output = Sandbox::with(&[("Shop Sales.csv", events)]);
    let output = Finished::of(output.command("infer").arg("Shop Sales.csv")).expect(0, &[]).stdout;
    let expected = "\
-- Inferred from 2 records.
CREATE STREAM shop_sales (
  time       TIMESTAMP,
  unit_price DOUBLE,
  WATERMARK FOR time AS time - INTERVAL '3 seconds'
);

-- Save this as shop_sales.sql, and try:
--   epzilla run shop_sales.sql -i 'shop_sales=Shop Sales.csv' -e 'SELECT * FROM shop_sales WHERE unit_price >= 4'
";
    assert_eq!(output, expected);
}

#[test]
fn types_are_narrow_but_codes_stay_text() {
    declares(
        "zip,id,n,x,ok,ip,day,phone,gap\n\
         01234,12345678901234567890123,1,1,true,192.168.100.200,2026-01-01,+4912345678,NA\n\
         99999,1,-2,2.5,no,::1,,+4912345679,3\n",
        &[
            "zip VARCHAR, id VARCHAR, n BIGINT, x DOUBLE, ok BOOLEAN, ip INET, day DATE, phone VARCHAR, gap BIGINT )",
            "nullstr = 'NA'",
            "'day' has no time in 1 of the records",
        ],
    );
}

#[test]
fn the_last_row_counts_too() {
    let rows = "2026-01-01 00:00:01,1,1\n".repeat(10_000);
    declares(&format!("ts,a,b\n{rows}2025-01-01 00:00:01,x,0.5\n"), &["a VARCHAR, b DOUBLE", "'365 days'", "--sort"]);
}

#[test]
fn dialects_of_tables() {
    declares(
        "Report;;\n\nDatum;Betrag;Stück\n25.03.26 08:00;1.234,5;1.000\n",
        &["datum TIMESTAMP FORMAT '%d.%m.%y %H:%M', betrag DOUBLE, stück BIGINT", "decimal_separator = ','"],
    );
    declares("1\ta\n2\tb\n", &["column_1 BIGINT, column_2 VARCHAR", r"delimiter = '\t', header = 'false'"]);
    declares("name  n\na     1\nbc    2\n", &["name VARCHAR, n BIGINT", "delimiter = ' '"]);
    declares("n\n1,5\n2,5\n", &["( n DOUBLE ) WITH (delimiter = ';')"]);
    declares("n\n1\n2\n", &["( n BIGINT );"]);
    declares("a,b\n\"x\ny\",1\n\"z, z\",2\n", &["a VARCHAR, b BIGINT"]);
    declares(
        ",from,2nd,x,x\n0,a,b,c,d\n",
        &["( from_ VARCHAR, field_2nd VARCHAR FROM '2nd' )", "column 4 is left out"],
    );
}

#[test]
fn a_guess_about_days_and_months_is_said() {
    declares("d,n\n03/04/2026,1\n03/05/2026,2\n", &["FORMAT '%m/%d/%Y' is a guess, and '%d/%m/%Y' fits as well"]);
    let settled = infer("input", "d,n\n03/04/2026,1\n13/04/2026,2\n");
    assert!(settled.contains("d TIMESTAMP FORMAT '%d/%m/%Y'") && !settled.contains("Check"), "{settled}");
}

#[test]
fn what_a_reader_would_miss_is_said() {
    declares(
        &format!("k,n\n{}b,#DIV/0!\n", "a,1\n".repeat(20)),
        &["'n' is text, as it has a few values such as '#DIV/0!'"],
    );
    declares("day,time\n2026-01-01,8:00\n2026-01-01,08:00:30\n", &["time INTERVAL", "`event_time AS day + time`"]);
    declares("d,n\n01/01/2026,1\n01/02/2026,2\n", &["FORMAT '%d/%m/%Y' is a guess"]);
    declares("Who,,Amounts\nname,city,sum\na,b,1\n", &["name VARCHAR, city VARCHAR, sum BIGINT"]);
}

#[test]
fn json_in_its_layouts() {
    let first =
        r#"{"updated":1772352009000,"time":1772352000000,"user":{"id":"007"},"tags":["a"],"at":[1,2.5],"e":1,"E":"x"}"#;
    let second = r#"{"updated":1772352010000,"time":1772352001000,"tags":[],"a.b":true}"#;
    let columns = [
        "time TIMESTAMP FORMAT 'epoch_ms', user_id VARCHAR FROM 'user.id', tags ARRAY<VARCHAR>, at ARRAY<DOUBLE>",
        r#"e BIGINT, e_2 VARCHAR FROM 'E', a_b BOOLEAN FROM '["a.b"]', WATERMARK FOR time AS time )"#,
    ];
    declares(&format!("{first}\n{second}\n"), &columns);
    declares(&format!("[{first},\n{second}]"), &columns);
    declares(&format!(r#"{{"n":2,"data":{{"items":[{first},{second}]}}}}"#), &[columns[0], "records = 'data.items'"]);
    declares("[[1,\"a\"],[2,\"b\"]]", &["column_1 BIGINT FROM '[0]', column_2 VARCHAR FROM '[1]'"]);
}

#[test]
fn text_lines() {
    declares(
        "2026-01-01 10:00:00,123 INFO up\n2026-01-01 10:00:01,000 ERROR down\n",
        &["ts TIMESTAMP, level VARCHAR, message VARCHAR, WATERMARK FOR ts AS ts", "pattern = "],
    );
    declares("all is well\nor so, it seems\nfor now\n", &["( line VARCHAR ) WITH (format = 'text')"]);
}

#[test]
fn text_from_the_file_stays_text() {
    declares("\"a\n); DROP\",it's 1,\x1b[2Jb\n1,2,3\n", &["a_drop BIGINT, it_s_1 BIGINT"]);
    declares("{\"x\\n\\u001b\":1,\"'); --\":2}\n", &[r"'x\n\u{1b}' is left out", r#"field BIGINT FROM '["''); --"]'"#]);
}

#[test]
fn what_cannot_be_declared_is_refused() {
    let sandbox = Sandbox::with(&[("empty.csv", "\n"), ("none.json", "[]"), ("e.csv", "a,b\n1,2\n")]);
    sandbox.run("infer empty.csv").expect(2, &["empty.csv", "it is empty"]);
    sandbox.run("infer none.json").expect(2, &["no record has a field"]);
    sandbox.run("infer e.csv --name select").expect(2, &["try select_"]);
    sandbox.run("run e.csv").expect(2, &["e.csv holds data", "epzilla infer e.csv"]);
}
