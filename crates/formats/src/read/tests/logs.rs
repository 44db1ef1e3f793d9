//! logfmt, syslog, `#fields` lines, records of several lines, and times without a year.

use std::io::Cursor;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use epzilla_model::{ColumnDef, ColumnSource, Schema, Type};

use super::{Reader, check, read, sales, schema, show};

#[test]
fn logfmt_has_its_keys_in_any_order() {
    let input = "id=1 shop=\"say \\\"id=9\\\"\\n\" amount=2.5\r\n\nAMOUNT=3.5 cached other= id=2 shop=\"\"\npanic!\nid=3 shop=\"a\nid=4 shop=\n";
    let expected = ["1: 1|say \"id=9\"\n|2.5", "3: 2||3.5", "4! *no key=value", "5! a quote opens*", "6: 4|NULL|NULL"];
    check(&sales(&[]), input, &expected);
    check(
        &schema(&[("dry", Type::Boolean)], &[("format", "logfmt")]),
        "a=1 dry\ndry=false\n",
        &["1: true", "2: false"],
    );
}

#[test]
fn syslog_is_read_in_both_forms() {
    let columns =
        ["hostname", "appname", "procid", "severity", "message", "data.origin.ip"].map(|it| (it, Type::Varchar));
    let columns = [&[("timestamp", Type::Timestamp)], &columns[..]].concat();
    let input = r#"May  4 08:00:00 gate sshd[41]: Failed password
<4>May  4 08:00:01 gate kernel: [UFW BLOCK] IN=eth0
2026-05-04T08:00:02.5+02:00 gate cron[7]: done
<165>1 2026-05-04T08:00:03Z web app - ID47 [origin ip="192.0.2.1"] up
no message at all"#;
    let expected = [
        "1: 2026-05-04T06:00:00Z|gate|sshd|41|NULL|Failed password|NULL",
        "2: 2026-05-04T06:00:01Z|gate|kernel|NULL|warning|[UFW BLOCK] IN=eth0|NULL",
        "3: 2026-05-04T06:00:02.500Z|gate|cron|7|NULL|done|NULL",
        "4: 2026-05-04T08:00:03Z|web|app|NULL|notice|up|192.0.2.1",
        "5! *is no syslog message",
    ];
    check(&schema(&columns, &[("year", "2026"), ("timezone", "Europe/Berlin")]), input, &expected);
}

#[test]
fn syslog_keeps_its_dashes_and_the_whole_of_its_time() {
    let columns = [("timestamp", Type::Timestamp), ("hostname", Type::Varchar), ("message", Type::Varchar)];
    let input = "May  4 08:00:00 h sh[1]: -bash: no\nMay  4 08:00:00 h app: - 5\nMay  4 01:00:00 PDT h app: --force\n\
        May  4 01:00:00 PDT 2019 h app: a\nMay  4 08:00:00 EST app: a\nMay  4 01:00:00 PDT: %SYS-5: a\n";
    let expected = [
        "1: 2026-05-04T08:00:00Z|h|-bash: no",
        "2: 2026-05-04T08:00:00Z|h|- 5",
        "3: 2026-05-04T08:00:00Z|h|--force",
        "4: 2019-05-04T08:00:00Z|h|a",
        "5: 2026-05-04T08:00:00Z|EST|a",
        "6: 2026-05-04T08:00:00Z|NULL|%SYS-5: a",
    ];
    check(&schema(&columns, &[("year", "2026")]), input, &expected);
}

#[test]
fn a_sparse_stream_reads_logs_that_lack_its_columns() {
    let columns = [("message", Type::Varchar), ("id", Type::BigInt)];
    let sparse = schema(&columns, &[("sparse", "true")]);
    check(&sparse, "#Fields: id other\n1 a\n#Fields: message\nb\n", &["2: NULL|1", "4: b|NULL"]);
    check(&sparse, "May  4 08:00:00 gate sshd[41]: up\n", &["1: up|NULL"]);
    check(&sparse, "a,b\n1,2\n", &["error: the header lacks*"]);
    check(&sales(&[("sparse", "true")]), "#Fields: shop\n", &["error: *lacks `id`: *"]);

    let mut searched = Schema::clone(&sparse);
    searched.columns.push(ColumnDef { source: ColumnSource::Record, ..ColumnDef::new("whole", Type::Varchar) });
    check(&Arc::new(searched), "a,b\nup\n", &["1: NULL|NULL|a,b", "2: NULL|NULL|up", "note: it has none of*"]);
}

#[test]
fn zeek_has_escapes() {
    let schema = schema(&[("text", Type::Varchar), ("set", Type::Varchar.array())], &[]);
    let input = "#fields\ttext\tset\na\\x09\\xc3\\xa9\\xff\\\\x41\\x\t\\x41,b\n\\x2d\t-\n";
    check(&schema, input, &["2: a\té\\xff\\x41\\x|{A,b}", "3: -|NULL"]);
}

#[test]
fn a_table_with_other_names_is_not_taken_for_syslog() {
    let schema = schema(&[("timestamp", Type::Timestamp), ("message", Type::Varchar)], &[]);
    check(&schema, "ts,msg\n2026-05-04T08:00:00Z,up\n", &["error: the header lacks*"]);
}

#[test]
fn zeek_names_its_fields_and_its_words_for_nothing() {
    let schema = schema(&[("id.resp_p", Type::BigInt), ("query", Type::Varchar), ("answers", Type::Inet.array())], &[]);
    let input = "#separator \\x09\n#empty_field\t(empty)\n#unset_field\t-\n#fields\tid.resp_p\tquery\tanswers\n#types\tport\n\
        53\t\"a\t192.0.2.1,192.0.2.2\n-\t(empty)\t(empty)\n53\n#close\t2026\n";
    check(
        &schema,
        input,
        &["6: 53|\"a|{192.0.2.1,192.0.2.2}", "7: NULL||{}", "8! *names 3 values, and this line has 1"],
    );
}

#[test]
fn a_later_fields_line_takes_the_place_of_the_first() {
    let input = "#Software: IIS\r\n#Fields: id shop amount\r\n1 Nord 2.5\r\n2\tNew York\t-\r\n#Fields: shop id\r\n\"a b\" 3\r\n";
    let expected = ["3: 1|Nord|2.5", "4: 2|New York|NULL", "6: 3|a b|NULL", "note: *line 5 lacks `amount`*"];
    check(&sales(&[]), input, &expected);
    check(&sales(&[]), "#Fields: id store\n", &["error: *lacks `shop`, `amount`: it has 'id', 'store'*"]);
}

#[test]
fn a_record_runs_until_the_next_one_starts() {
    let input = "stray\n#1 up\n#2 failed\n\tat a\n\nCaused by: b\n\n#3 down";
    let notes = |options: &[_]| schema(&[("id", Type::BigInt), ("note", Type::Varchar)], options);
    let expected = ["1! *'stray' does not match*", "2: 1|up", "3: 2|failed\n\tat a\n\nCaused by: b", "8: 3|down"];
    for start in ["true", "^#"] {
        let notes = notes(&[("pattern", r"^#(?<id>\d+) (?<note>.*)"), ("multiline", start)]);
        check(&notes, input, &expected);
        check(&notes, input.replace('\n', "\r\n"), &expected);
        check(&notes, "#1 up\n\x1b[31m#2\x1b[0m down\n", &["1: 1|up", "2! *does not match*"]);
    }
    check(&schema(&[("all", Type::Varchar)], &[("multiline", "true")]), "a\n b\nc\n", &["1: a\n b", "3: c"]);
}

#[test]
fn the_year_rolls_over_wherever_blocks_end() {
    let months = "Jan Mar May Jul Sep Nov".split(' ').cycle().skip(5);
    let input: String = months.take(14).map(|month| format!("{month}  2 08:00:00,x\n")).collect();
    let rows = read(&schema(&[("ts", Type::Timestamp)], &[("year", "2023")]), format!("ts,other\n{input}"));
    let days: Vec<_> = rows.iter().map(|row| &row.split_once(' ').unwrap().1[..7]).collect();
    assert_eq!([days[0], days[1], days[6], days[7], days[13]], ["2023-11", "2024-01", "2024-11", "2025-01", "2026-01"]);
}

#[test]
fn without_the_option_the_year_is_that_of_the_file() {
    let (schema, input) =
        (schema(&[("ts", Type::Timestamp)], &[("format", "text")]), "Dec 31 23:59:59\nJan  1 00:00:01\n");
    let second_of_january_2021 = SystemTime::UNIX_EPOCH + Duration::from_secs(1_609_545_600);
    let reader = Reader::open(Box::new(Cursor::new(input)), schema, 0).unwrap();
    let block = reader.with_file_time(Some(second_of_january_2021)).next_block().unwrap().unwrap();
    assert_eq!(show(&block.decode()), ["1: 2020-12-31T23:59:59Z", "2: 2021-01-01T00:00:01Z"]);
}
