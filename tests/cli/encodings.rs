//! Files that are not UTF-8: read as declared, or reported, and never misread in silence.

use crate::sandbox::{EVENTS, RULES, Sandbox, json_lines};

fn wide(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_record_with_invalid_bytes_is_evaluated_and_reported_for_any_threads_and_block_ends() {
    const ROWS: u64 = 12_000;
    let is_bad = |n: &u64| n.is_multiple_of(7);
    let bad_lines: Vec<_> = (0..ROWS).filter(is_bad).map(|n| n + 2).collect();
    // In GB 18030 too, a file can hold a U+FFFD of its own.
    for (options, own_replacement) in
        [("", &b"\xef\xbf\xbd"[..]), (" WITH (encoding = 'gb18030')", b"\x84\x31\xa4\x37")]
    {
        let sandbox = Sandbox::with(&[("r.sql", &RULES.replacen(");", &format!("){options};"), 1))]);
        let mut outputs = Vec::new();
        for (threads, padding, flags) in [(1, 0, ""), (2, 61, ""), (5, 17, ""), (3, 30, "--sort")] {
            let mut bytes = b"ts,k,n\n".to_vec();
            for n in 0..ROWS {
                let start = format!("{},{}k", 1_800_000_000 + n, " ".repeat(padding));
                let key = if is_bad(&n) { b"\xff" } else { own_replacement };
                bytes.extend([start.as_bytes(), key, format!(",{n}\n").as_bytes()].concat());
            }
            sandbox.write("e.csv", bytes);
            let run = sandbox.run(&format!("run r.sql -i e=e.csv --rejects out --threads {threads} {flags}"));
            let run = run.expect(1, &["e.csv:2: ", "`encoding`", "12,000 events, 12,000 alerts, 1,715 rejects"]);
            assert_eq!(run.stdout.matches("\"k\u{fffd}\"").count() as u64, ROWS);
            let rejects = json_lines(&sandbox.read("out"));
            assert!(rejects.iter().all(|reject| reject["reason"] == "malformed"));
            assert!(rejects.iter().map(|reject| &reject["line"]).eq(&bad_lines));
            outputs.push(run.stdout);
        }
        assert!(outputs.iter().all(|output| *output == outputs[0]));
    }
}

#[test]
fn utf_16_needs_a_mark_or_the_option() {
    let declared = RULES.replacen(");", ") WITH (encoding = 'utf-16le');", 1);
    let sandbox = Sandbox::with(&[("r.sql", RULES), ("declared.sql", &declared)]);
    sandbox.write("bare.csv", wide(EVENTS));
    sandbox.write("marked.csv", wide(&format!("\u{feff}{EVENTS}")));
    assert_eq!(sandbox.run("run r.sql -i e=marked.csv").expect(0, &[]).column("k"), "a b");
    assert_eq!(sandbox.run("run declared.sql -i e=bare.csv").expect(0, &[]).column("k"), "a b");
    sandbox.run("run r.sql -i e=bare.csv").expect(2, &["bare.csv", "`encoding` to 'utf-16le'"]);
    sandbox.run("infer bare.csv").expect(2, &["bare.csv", "`encoding`"]);
    sandbox.write("bare.sql", wide(RULES));
    sandbox.run("check bare.sql").expect(2, &["bare.sql:1", "encoding", "byte-order mark"]);
    sandbox.write("bare.scenario", wide("rules r.sql\n"));
    sandbox.run("test bare.scenario").expect(2, &["bare.scenario:1", "encoding"]);
}

#[test]
fn infer_declares_the_encoding_that_reads_the_file() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("s.csv", b"id,stra\xdfe\n1,Gro\xdfe Br\xfccke\n2,K\xf6nigsallee\n");
    let inferred = sandbox.run("infer s.csv").expect(0, &["its encoding is a guess"]).stdout;
    assert!(inferred.contains("encoding = 'windows-1252'"), "{inferred}");
    sandbox.write("r.sql", inferred + "\nCREATE TRIGGER t AS SELECT * FROM s;");
    let run = sandbox.run("run r.sql -i s=s.csv").expect(0, &[]);
    assert!(run.stdout.contains("Große Brücke") && run.stdout.contains("Königsallee"), "{}", run.stdout);
}

#[test]
fn infer_takes_a_file_with_one_damaged_byte_for_utf_8() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("s.csv", ["id,name\n1,Müller\n2,Zoë\n3,".as_bytes(), b"\xff\n"].concat());
    let inferred = sandbox.run("infer s.csv").expect(0, &[]).stdout;
    assert!(!inferred.contains("encoding ="), "{inferred}");
    sandbox.write("r.sql", inferred + "\nCREATE TRIGGER t AS SELECT * FROM s;");
    assert_eq!(sandbox.run("run r.sql -i s=s.csv").expect(1, &["s.csv:4"]).column("name"), "Müller Zoë \u{fffd}");
}

#[test]
fn why_counts_a_record_with_invalid_bytes_once() {
    let sandbox = Sandbox::with(&[("r.sql", RULES)]);
    sandbox.write("e.csv", b"ts,k,n,note\n2026-01-01 00:00:01,a,1,caf\xe9\n");
    let answer = sandbox.run("why seen r.sql -i e=e.csv --key k=a").expect(0, &[]).stdout;
    assert!(answer.starts_with("seen fired among the 1 event with k = 'a'"), "{answer}");
}

#[test]
fn settings_are_decoded_as_rules_are() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write("latin.toml", b"name = 'a'\n# caf\xe9\n");
    sandbox.run("status --config latin.toml").expect(2, &["latin.toml", "line 2 is not UTF-8", "encoding"]);
    sandbox.write("wide.toml", wide("\u{feff}\n'näme' = 'a'\n"));
    sandbox.run("status --config wide.toml").expect(2, &["wide.toml:2", "näme"]);
}
