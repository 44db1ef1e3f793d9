use std::io::{self, Cursor, Read};

use epzilla_model::Type;
use fastrand::Rng;

use super::{assert_lines, read, read_in_steps, sales, show};
use crate::{MAX_RECORD_BYTES, Reader};

/// A pipe that stays open: a read would wait for ever.
struct Silence;

impl Read for Silence {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        panic!("the reader waits although it holds a whole record");
    }
}

#[test]
fn a_whole_record_comes_out_without_more_input() {
    for (input, options) in [
        ("id,shop,amount\n1,,\n", &[][..]),
        ("id,shop,amount\r1,,\r2,\"a\r", &[]),
        ("{\"id\":1}\n", &[]),
        ("{\n \"id\": 1\n}", &[]),
        ("[{\"id\":1},{\"id\"", &[]),
        ("{\"rows\":[{\"id\":1}], \"n", &[("records", "rows")]),
        ("1\n", &[("pattern", "(?<id>.)(?<shop>)(?<amount>)")]),
    ] {
        let mut reader = Reader::open(Box::new(Cursor::new(input).chain(Silence)), sales(options), 0).unwrap();
        assert_lines(&show(&reader.next_block().unwrap().unwrap().decode()), &["*: 1|NULL|NULL"]);
    }
}

#[test]
fn an_oversized_record_is_one_reject() {
    let long = "x".repeat(MAX_RECORD_BYTES);
    for input in [
        format!("id;shop;amount\n1;;\n2;{long};\n3;;1,500\n"),
        format!("{{\"id\":1}}\n{{\"shop\":\"{long}\"}}\n{{\"id\":3,\"amount\":1.5}}\n"),
        format!("[{{\"id\":1}},{{\"shop\":\"{long}\"}},{{\"id\":3,\"amount\":1.5}}]"),
    ] {
        let found = read_in_steps(&sales(&[]), input.as_bytes(), usize::MAX);
        assert_lines(&found, &["*: 1|NULL|NULL", "*! *limit of 16 MiB*", "*: 3|NULL|1.5"]);
    }
}

#[test]
fn a_long_array_on_one_line_comes_in_small_blocks() {
    let input = format!("[{}]", "{\"id\":1,\"shop\":\"a shop with a long name, far away\"},".repeat(20_000));
    let mut reader = Reader::open(Box::new(Cursor::new(input)), sales(&[]), 0).unwrap();
    let rows: Vec<_> =
        std::iter::from_fn(|| reader.next_block().unwrap()).map(|block| block.decode().batch.len()).collect();
    assert_eq!((rows.iter().sum::<usize>(), reader.unit()), (20_000, "record"));
    assert!(rows.iter().all(|&rows| rows < 5000), "{rows:?}");
}

#[test]
fn damaged_input_never_panics_nor_depends_on_how_it_arrives() {
    let samples = [
        ("Title\r\nid;shop;amount\r\n1;\"a\r\nb\";1,234\r\n2;é;2,5\r\n3;\"c\"\"\";1.234\r\n", &[][..]),
        ("{\"id\":1,\"shop\":\"é\\n\"}\n{\"id\":2,\"shop\":\"b\"}\n{\"id\":3,\"amount\":-1.5e3}\n", &[]),
        ("[\n {\"id\":1,\n  \"x\":[{}]},\n // note\n {\"id\":2,\"shop\":\"\\\"\"}\n]\n", &[]),
        ("{\"n\":1,\"a\":[0,[{\"id\":1},{\"id\":2}]],\"z\":{}}\n{\"a\":[0,[{\"id\":3}]]}", &[("records", "a[1]")]),
    ];
    let mut rng = Rng::with_seed(2);
    for (sample, options) in samples {
        let schema = sales(options);
        for _ in 0..400 {
            let mut bytes = sample.as_bytes().to_vec();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..bytes.len());
                let noise = rng.choice(b"\"\\\n\r,;:{}[]# .0\0\xef\xc3").copied();
                bytes.splice(at..at + rng.usize(..2), noise.filter(|_| rng.u8(..4) > 0));
            }
            read(&schema, bytes);
        }
    }
}

/// Byte by byte, each line is a block of its own and takes the general way, which is the twin of all quicker ones.
#[test]
fn long_runs_of_like_lines_read_as_each_line_alone() {
    let columns = [("n", Type::BigInt), ("s", Type::Varchar), ("x", Type::Double), ("ts", Type::Timestamp)];
    let odd: Vec<_> = r#"null -4 007 1. 1.5 1e3 2E+1 12345678.5 0.12345678 1234567890123456 20260301 "" "7" "é" "a\"b"
        "sixteen_letters_" "seventeen_letters" "fifteen_lettersé" "open true [1] 1x 0"#
        .split_whitespace()
        .collect();
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        let mut line = |_| {
            let usual = [
                (rng.u64(..10_u64.pow(15)) >> rng.u32(..50)).to_string(),
                format!("\"{}\"", "añb€cdefghijk".chars().take(rng.usize(..14)).collect::<String>()),
                format!("{}.{}", rng.u32(..100_000), rng.u32(..1000)),
                rng.u64(1_700_000_000_000..1_800_000_000_000).to_string(),
            ];
            let [n, s, x, ts] =
                usual.map(|it| if rng.u32(..300) == 0 { odd[rng.usize(..odd.len())].into() } else { it });
            match seed % 4 {
                0 => format!("{{\"n\":{n},\"s\":{s},\"x\":{x},\"ts\":{ts}}}\n"),
                1 => format!("{{\"ts\": {ts}, \"other\": {n}, \"x\": {x}, \"s\": {s}}}\r\n"),
                2 if rng.bool() => format!("{{\"x\":{x},\"n\":{n},\"ts\":{ts},\"s\":{s}}}\n"),
                2 => format!("{{\"s\":{s},\"ts\":{ts},\"n\":{n},\"x\":{x}}}\n"),
                _ => format!("{n},{s},{x},{ts}\n"),
            }
        };
        let header = if seed % 4 == 3 { "n,s,x,ts\n" } else { "" };
        let input = header.to_owned() + &(0..1000).map(&mut line).collect::<String>();
        assert!(read(&super::schema(&columns, &[]), input).len() > 900, "seed {seed}");
    }
}
