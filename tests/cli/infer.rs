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

/// As `declares`, for a file in which some records will be rejected.
#[track_caller]
fn warns(content: &str, phrases: &[&str]) {
    let rules = Sandbox::with(&[("input", content)]).run("infer input").expect(0, &[]).stdout;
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
    declares("day,lap\n2026-01-01,8:00\n2026-01-01,08:00:30\n", &["lap INTERVAL", "`event_time AS day + lap`"]);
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

/// Checks the time of the first event, in which `?` is a digit of a year that the file does not name.
#[track_caller]
fn first_event(content: &str, time: &str, phrases: &[&str]) {
    let sandbox = Sandbox::with(&[("input", content)]);
    let rules = sandbox.run("infer input --name s").expect(0, &[]).stdout;
    sandbox.write("s.sql", format!("{rules}CREATE TRIGGER t AS SELECT * FROM s;"));
    let alerts = sandbox.run("run s.sql -i s=input").expect(0, &[]).stdout;
    let first = alerts.lines().next().unwrap();
    let found = first.split_once(r#""time":""#).unwrap_or_else(|| panic!("no time: {rules}")).1;
    assert!(time.chars().zip(found.chars()).all(|(wanted, c)| wanted == c || wanted == '?'), "{rules}{first}");
    phrases.iter().for_each(|phrase| assert!(first.contains(phrase), "no {phrase}: {rules}{first}"));
}

#[test]
fn a_date_and_a_time_of_day_make_one_time() {
    for table in [
        "Date,Time,Shop\n2026-05-24,20:00:00,a\n",
        "Shop;Uhrzeit;Datum\na;20:00;24.05.26\n",
        "pickup_date,response_time,pickup_time\n05/24/2026,0:05,8:00 PM\n",
        "2026-05-24,20:00:00,1\n",
        "{\"date\":20260524,\"time\":\"20:00\"}\n",
        "#Fields: date time cs-method time-taken\n2026-05-24 20:00:00 GET 15\n",
    ] {
        first_event(table, "2026-05-24T20:00:00Z", &[]);
    }
    declares("Date,Time\n2026-05-04,10:00\n2026-05-04,09:58\n", &["event_time AS event_time - INTERVAL '2 minutes'"]);
    declares("Date,Time\n2026-05-04,late\n", &["'Time' is not always a time of day"]);
}

#[test]
fn the_usual_logs_get_their_time_and_their_level() {
    let error = r#""level":"ERROR""#;
    let logs = [
        ("2026-05-04 01:00:00.000 PDT [9] ERROR:  down", r#""pid":9,"session":null,"level":"ERROR","message":"down""#),
        ("2026-05-04 09:00:00 BST [9] ann@shop ERROR:  down", error),
        ("2026-05-04T08:00:00.000000Z 0 [ERROR] [MY-010119] [Server] down", r#""component":"Server""#),
        ("2026/05/04 08:00:00 [error] 7#7: *1 down", r#""level":"error","pid":7"#),
        ("[Mon May 04 08:00:00.000000 2026] [core:error] [pid 7:tid 9] down", r#""module":"core""#),
        ("[Mon May 04 08:00:00 2026] [error] down", r#""level":"error""#),
        (r#"192.0.2.1 - - [04/May/2026:10:00:00 +0200] "GET / HTTP/1.1" 200 5 "-" "curl""#, r#""agent":"curl""#),
        ("2026-05-04 08:00:00,000 ERROR [main] org.shop.Till: down\njava.io.IOException\n\tat a.B", r"down\njava"),
        ("2026-05-04 08:00:00,000 - shop - ERROR - down", r#""logger":"shop""#),
        ("2026-05-04 08:00:00,000 - ERROR [Peer[id=1]:Vote@7] - down", r#""thread":"Peer[id=1]:Vote@7""#),
        ("[2026-05-04 08:00:00,000][ERROR][o.e.n.Node ] down", r#""level":"ERROR","logger":"o.e.n.Node""#),
        (r#"192.0.2.1 - ann lee [04/May/2026:08:00:00 +0000] "GET / HTTP/1.1" 200 5"#, r#""user":"ann lee""#),
        ("260504 080000 148 ERROR dfs.DataNode$Responder: down", error),
        ("26/05/04 08:00:00 ERROR executor.Executor: down", error),
        ("2026-05-04 08:00:00, Info                  CBS    up", r#""component":"CBS""#),
        ("api.log.1 2026-05-04 08:00:00.000 25 ERROR nova.api [-] down", error),
        ("- 1777881600 2026.05.04 R02-M1 RAS KERNEL INFO up", ""),
        ("20260504-8:0:0:0|Step|300|up", ""),
        ("<34>1 2026-05-04T08:00:00Z gate su - - - down", r#""severity":"crit""#),
        ("ts=2026-05-04T08:00:00Z level=ERROR msg=\"down, again\"", error),
    ];
    for (line, phrase) in logs {
        first_event(&format!("{line}\n{line}\n"), "2026-05-04T08:00:00Z", &[phrase]);
    }
    let without_years = [
        ("May  4 08:00:00 gate sshd[41]: Failed password", r#""appname":"sshd""#),
        ("E0504 08:00:00.000000    17 main.go:9] down", r#""source":"main.go:9""#),
        ("05-04 08:00:00.000  1702  2395 E WindowManager: down", r#""logger":"WindowManager""#),
        ("[05.04 08:00:00] chrome.exe - open", ""),
    ];
    for (line, phrase) in without_years {
        first_event(&format!("{line}\n{line}\n"), "20??-05-04T08:00:00Z", &[phrase]);
    }
}

#[test]
fn a_time_is_taken_whole_and_no_more() {
    for time in [
        "2026-05-24 08:00:07 PM ",
        "24-May-2026 08:00:07 PM ",
        "05/24/2026 8:00:07 pm ",
        "260524 8:00:07 PM ",
        "Sun May 24 13:00:07 PDT 2026 ",
        "[24-May-2026 22:00:07 Europe/Berlin] ",
        "2026-05-24 22:00:07 GMT+0200 ",
        "2026-05-24 23:00:07 +03 ",
        "2026-05-24 20:00:07,000[main] ",
    ] {
        first_event(&format!("{time}up\n{time}down for now\n"), "2026-05-24T20:00:07Z", &[]);
    }
    first_event("20260504-8:0:0:96|Step|up\n20260504-8:0:0:196|Step|up\n", "2026-05-04T08:00:00.096Z", &[]);
    first_event("2026-05-04 08:00:00 -12 dBm\n2026-05-04 08:00:01 link is up\n", "2026-05-04T08:00:00Z", &["-12 dBm"]);
    let mixed = "2026-05-04 01:00:00 PDT up\n2026-05-04 08:00:01 P00 backup has begun\n";
    first_event(mixed, "2026-05-04T08:00:00Z", &[r#""message":"up""#]);
    declares(mixed, &["Check: 1 of the first 2 times name a zone"]);
}

#[test]
fn a_record_in_another_layout_is_not_hidden() {
    let log = "2026-05-04 08:00:00 INFO a\n2026-05-04 08:00:01 INFO b\n[Mon May 04 08:00:02 2026] ERROR c\n";
    warns(log, &["1 of the records will be rejected"]);
    declares(&format!("{log}\tat a.B\n"), &["multiline = 'true'", "Check: `multiline` adds lines with a time"]);
}

#[test]
fn what_is_odd_about_a_time_of_day_is_said() {
    first_event("date,time\n2026-05-04,930\n2026-05-04,1430\n", "2026-05-04T09:30:00Z", &[]);
    first_event("DATE OCC,TIME OCC\n05/24/2026 12:00:00 AM,45\n05/24/2026 12:00:00 AM,1330\n", "2026-05-24T00:45", &[]);
    let stray = "date,time,tz\n2026-05-04,13:00,PDT\n2026-05-04,14:00,PDT\n2026-05-04,unknown,PDT\n";
    warns(stray, &["WATERMARK FOR event_time", "such as 'unknown'", "whatever 'tz' and the option", "AT TIME ZONE"]);
}

#[test]
fn the_advice_for_local_times_works() {
    for clock in ["13:00", "1:00 PM", "1300"] {
        let sandbox = Sandbox::with(&[("input", &format!("Date,Time\n2026-05-04,{clock}\n"))]);
        let rules = sandbox.run("infer input --name s").expect(0, &[]).stdout;
        let between = |start, end| rules.split_once(start).unwrap().1.split_once(end).unwrap().0;
        let (advice, joined) = (between("to `AS ", "`"), between("event_time TIMESTAMP AS ", ",\n"));
        let rules = rules.replace(joined, &advice.replace("...", joined));
        sandbox.write("s.sql", format!("{rules}CREATE TRIGGER t AS SELECT * FROM s;"));
        let alerts = sandbox.run("run s.sql -i s=input").expect(0, &[]).stdout;
        assert!(alerts.contains("2026-05-04T11:00:00Z"), "{rules}{alerts}");
    }
}

#[test]
fn the_types_that_a_file_states_are_kept() {
    declares(
        "#fields\tts\tuid\tok\tips\tn\n#types\ttime\tstring\tbool\tset[addr]\tcount\n1591367999.3\t12\tT\t::1,::2\t-\n",
        &["ts TIMESTAMP FORMAT 'epoch_s', uid VARCHAR, ok BOOLEAN, ips ARRAY<INET>, n BIGINT, WATERMARK"],
    );
}

#[test]
fn a_first_line_that_is_like_the_others_is_no_header() {
    for log in ["web|up\ndb|ready\nweb|down\n", "web | starting up\ndb | ready\n", "INFO,up\nWARN,slow\n"] {
        declares(log, &["column_1 VARCHAR, column_2 VARCHAR", "header = 'false'"]);
    }
    declares("first name,home town\nAnn,New York\n", &["first_name VARCHAR, home_town VARCHAR"]);
}

#[test]
fn the_way_of_quoting_is_declared() {
    declares("id,note\n1,\"a \\\"b\\\", c\"\n", &["quoting = 'backslash'"]);
    declares("id\tnote\n1\t\"red\" shoes\n2\t\"blue\"\n", &["quoting = 'none'"]);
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
