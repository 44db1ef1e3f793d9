use std::io::Write;

use epzilla_model::Type;
use flate2::write::GzEncoder;

use super::{check, sales, schema};

#[test]
fn files_as_people_save_them_read_like_a_clean_one() {
    for input in [
        "id,shop,amount\n1,Café,1234.5\n",
        "\u{feff}ID ; Shop ; AMOUNT\r\n1 ; Café ; 1.234,5\r\n;;\r\n",
        "amount\tother\tshop\tid\r1 234,5\t\tCafé\t1.0",
        "\"id\", \"shop\", \"amount\",\n\"1\", \"Café\", \"1,234.50\"\n# the end\n",
        "# id|shop|amount\n1|Café|1'234.5||\n\n",
        "id  shop  amount\n 1  Café  1.2345e3\n",
        "id,shop,amount\n1,Café,1234.5\n\u{feff}id,shop,amount\n",
    ] {
        check(&sales(&[]), input, &["2: 1|Café|1234.5"]);
    }
}

#[test]
fn a_header_may_lack_a_column_that_was_added_unless_it_may_have_misspelt_it() {
    let mut grown = std::sync::Arc::unwrap_or_clone(sales(&[]));
    grown.read.gained = vec!["amount".into()];
    let grown = grown.into();
    check(&grown, "shop,id\na,1\nb,2\n", &["2: 1|a|NULL", "3: 2|b|NULL", "note: *lacks the column `amount`*NULL"]);
    check(&grown, "id,shop,amount\n1,a,2\n", &["2: 1|a|2"]);
    check(&grown, "id,shop,amuont\n1,a,2\n", &["error: *lacks the column `amount`*"]);
    check(&grown, "id,shop,\n1,a,2\n", &["2! *", "note: *"]);
    check(&grown, "id,amount\n1,2\n", &["error: *lacks the column `shop`*"]);
}

#[test]
fn only_blanks_are_trimmed() {
    check(&sales(&[]), "id,shop,amount\n1,\u{a0}a ,2\n2,\x1b[0m,3\n```\n", &["2: 1|a|2", "3: 2|\x1b[0m|3"]);
}

#[test]
fn gzip_of_several_members_whole_and_cut_short() {
    let member = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let bytes = [member("id,shop,amount\n1,a,2\n2,b,3"), member("45\n")].concat();
    check(&sales(&[]), &bytes, &["2: 1|a|2", "3: 2|b|345"]);
    check(&sales(&[]), &bytes[..bytes.len() - 15], &["2: 1|a|2", "error: the gzip data is cut short*"]);
}

#[test]
fn what_stands_above_the_table() {
    let titled = "Sales, \"March\n\nshop;all\nid;shop;amount\n1;a;2\n";
    check(&sales(&[]), titled, &["5: 1|a|2", "note: skipped 2 lines*'Sales, \"March'"]);
    check(&sales(&[]), "sep=:\nid:shop:amount\n1:a:2\n", &["3: 1|a|2"]);
    check(&sales(&[]), "1,a,2\n2,b,3\n", &["1: 1|a|2", "2: 2|b|3", "note: there is no header*"]);
    check(&sales(&[("header", "false")]), "x;a;2\n2;b;3\n", &["1! column `id`*", "2: 2|b|3"]);
    check(&schema(&[("unit_price", Type::Double)], &[]), "x,\"Unit\nPrice\"\n1,2\n", &["3: 2"]);
    check(&sales(&[]), " \n\n", &[]);
}

#[test]
fn unusable_files_are_refused_with_the_cause() {
    check(
        &sales(&[]),
        "Sales\nid;shop;total\n1;a;2\n",
        &["error: *lacks the column `amount`: it has 'id', 'shop', 'total';*"],
    );
    check(&sales(&[]), "id,shop,amount,amount\n", &["error: *2 columns called `amount`*"]);
    check(&sales(&[]), "a,b\n1,2\n", &["error: *header = 'false'*"]);
    check(&sales(&[]), b"PK\x03\x04....", &["error: *.xlsx*"]);
    check(&sales(&[]), b"\x89PNG\0\0", &["error: this is binary data*"]);
    let wide = format!("id,shop,amount{}\n1,a,2\n", ",more".repeat(300_000));
    check(&sales(&[]), format!("Sales\n{wide}"), &["error: line 2 is longer than the limit of 1 MiB*"]);
    check(&sales(&[]), wide, &["error: line 1 is longer than the limit of 1 MiB*"]);
}

#[test]
fn a_stray_quote_costs_only_its_line() {
    let input = "id,shop,amount\n1,\"a\n\"\"b\"\",\",2\n2,\"open,3\n3,5\" disk,4\n4,\"x\"y,5\n5,\"open,6\n6,\" z \",7\n7,\"open\n8,,\n";
    let expected = [
        "2: 1|a\n\"b\",|2",
        "4! a quote opens*",
        "5: 3|5\" disk|4",
        "6! text follows*",
        "7! a quote opens*",
        "8: 6| z |7",
        "9! a quote opens*",
        "10: 8|NULL|NULL",
    ];
    check(&sales(&[]), input, &expected);
}

#[test]
fn bad_rows_name_the_cause() {
    let input = "id,shop,amount\n1,a\n2,a,12,5\n,a,1\n1.5,a,1\n3,a,NA\n4,a,\"1,23,4\"\n";
    let expected = [
        "2! *2 cells where 3*",
        "3! *4 cells*quotes*",
        "4! column `id`*empty*",
        "5! *'1.5' is not a whole*",
        "6! *nullstr = 'NA'",
        "7! *'1,23,4' is not a number*",
    ];
    check(&sales(&[]), input, &expected);
    check(&sales(&[("nullstr", "-99")]), "id,shop,amount\n1,-99,-99\n", &["2: 1|NULL|NULL"]);
}

#[test]
fn a_mark_before_three_digits_is_never_guessed_silently() {
    let unclear = "*decimal_separator*";
    check(&sales(&[]), "id;shop;amount\n1;a;1,234\n2;a;2,5\n3;a;1.234\n", &["2: 1|a|1.234", "3: 2|a|2.5", unclear]);
    check(
        &sales(&[]),
        "id;shop;amount\n1;a;1.234\n2;a;2,5\n",
        &["2: 1|a|1.234", "3: 2|a|2.5", "note: '1.234' on line 2*"],
    );
    check(&sales(&[]), "id;shop;amount\n1.000;a;1\n2;a;0.125\n3;a;1.125\n", &[unclear, "3: 2|a|0.125", "4: 3|a|1.125"]);
    let grouped = "id,shop,amount\n1,a,\"1,234\"\n\"2,000\",a,2.5\n3,a,\"1,234\"\n";
    check(&sales(&[]), grouped, &[unclear, "3: 2000|a|2.5", "4: 3|a|1234"]);
    check(&sales(&[("decimal_separator", ",")]), "id;shop;amount\n1.000;a;1.234\n", &["2: 1000|a|1234"]);
}

#[test]
fn every_type() {
    let columns = [
        ("t", Type::Timestamp),
        ("d", Type::Date),
        ("b", Type::Boolean),
        ("m", Type::Decimal(Some((5, 2)))),
        ("i", Type::Interval),
    ];
    let input = "t;d;b;m;i\n2026-03-01 09:00;1 Mar 2026;YES;−1,5;90s\n1772352000;20260301;0;2;1 day\n";
    let expected = [
        "2: 2026-03-01T08:00:00Z|2026-03-01|true|-1.50|00:01:30",
        "3: 2026-03-01T08:00:00Z|2026-03-01|false|2.00|1 day",
    ];
    check(&schema(&columns, &[("timezone", "Europe/Berlin")]), input, &expected);
}

#[test]
fn a_quoted_cell_keeps_its_line_ends() {
    check(&sales(&[]), "id,shop,amount\r\n1,\"a\r\nb\",2\r\n2,\"c\rd\",3\r\n", &["2: 1|a\r\nb|2*", "4: 2|c\rd|3*"]);
}

#[test]
fn a_backslash_escapes_a_quote_where_nothing_else_makes_a_row() {
    let input = r#"id,shop,amount
1,"a \"big\", red \\ box",
2,"C:\dir\",
3,"5\"",
4,"two \"
lines\"",
5,"say ""hi""",
"#;
    let expected = [
        r#"2: 1|a "big", red \ box|NULL"#,
        r"3: 2|C:\dir\|NULL",
        r#"4: 3|5"|NULL"#,
        "5: 4|two \"\nlines\"|NULL",
        r#"7: 5|say "hi"|NULL"#,
    ];
    check(&sales(&[]), input, &expected);
    check(&sales(&[("quoting", "backslash")]), "id,shop,amount\n1,\"a\\\\b\",\n", &[r"2: 1|a\b|NULL"]);
}

#[test]
fn between_tabs_a_quote_may_be_a_plain_character() {
    let notes = |options| schema(&[("id", Type::BigInt), ("note", Type::Varchar)], options);
    let input = "id\tnote\n1\t\"red\" shoes\n2\t\"cheap\n3\ttv 55\"\n4\t\"two\nlines\"\n5\t\"a\tb\"\n";
    check(&notes(&[]), input, &["2: 1|\"red\" shoes", "3: 2|\"cheap", "4: 3|tv 55\"", "5: 4|two\nlines", "7: 5|a\tb"]);
    check(&notes(&[("quoting", "none")]), "id\tnote\n1\t\"exact\"\n", &["2: 1|\"exact\""]);
}

#[test]
fn a_wide_header_finds_each_column_in_any_spelling() {
    let names: Vec<_> = (0..3000).map(|nth| format!("col_{nth}")).collect();
    let columns: Vec<_> = names.iter().map(|name| (&**name, Type::BigInt)).collect();
    let joined = |cell: fn(usize) -> String| Vec::from_iter((0..3000).rev().map(cell)).join(",");
    let input = format!("{}\n{}\n", joined(|nth| format!("Col {nth}")), joined(|nth| nth.to_string()));
    let row = Vec::from_iter((0..3000).map(|nth| nth.to_string())).join("|");
    assert_eq!(super::read_in_steps(&schema(&columns, &[]), input.as_bytes(), usize::MAX), [format!("2: {row}")]);
}

#[test]
fn quotes_that_never_end_cost_one_line_each() {
    let input = format!("id,shop,amount\n{}1,Nord,2.5\n", "x\",\"y\n".repeat(20_000));
    let lines = super::read_in_steps(&sales(&[]), input.as_bytes(), usize::MAX);
    assert_eq!((lines.len(), lines[20_000].as_str()), (20_001, "20002: 1|Nord|2.5"));
}
