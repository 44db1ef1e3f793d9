use std::io::{self, Cursor, Read};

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
