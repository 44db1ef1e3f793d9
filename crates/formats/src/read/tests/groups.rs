//! Long runs of like lines, which are read in groups, must give what each line gives alone.

use epzilla_model::Type;
use fastrand::Rng;

use super::{read, read_in_steps, schema};

const KEYS: [&str; 7] = ["at", "id", "price", "name", "a_key_of_some_length", "extra", "more"];
const ODD_NUMBERS: &str = "0|-0|-0.0|007|1.|.5|-|--1|1.5.2|1e3|2.5E-2|12.0|999999999999999|1234567890123456|\
    9223372036854775808|0.1234567890123|0.12345678901234567|null|true|\"12\"|\"\"|| 5|5 |[1]|1,5|202601011200|1770000000";
const ODD_TEXTS: &str = "\"\"|null|12|\"a\\\"b\"|\"\\u00e9\"|\"\\x\"|\"a,b\"|\"}\"|\"{\"|\" a\"|\"é\"|\"a\tb\"|\"a\rb\"|\"open|\
    bare|a b| a|é|{\"k\":[1,\"]\"]}|{\"k\":[1,\"]\"]|[]||\"sixteen letters.\"|\"fifteen letters\"";

fn value(key: usize, quote: &str, odd_one_in: u32, random: &mut Rng) -> String {
    let is_text = matches!(key, 3 | 4 | 6);
    if random.u32(..odd_one_in) == 0 {
        let odd: Vec<_> = if is_text { ODD_TEXTS } else { ODD_NUMBERS }.split('|').collect();
        return odd[random.usize(..odd.len())].into();
    }
    match key {
        0 => random.i64(1_770_000_000_000..1_780_000_000_000).to_string(),
        2 => format!("{:.*}", random.usize(..6), (random.f64() - 0.5) * 10_f64.powi(random.i32(0..9))),
        _ if is_text => {
            let len = random.usize(1..=[5, 40, 300][key % 3]);
            format!("{quote}{}{quote}", (0..len).map(|_| random.alphanumeric()).collect::<String>())
        }
        _ => (random.i64(..) >> random.u32(15..64)).to_string(),
    }
}

/// `line` gets how rare odd values are to be.
fn assert_as_alone(head: &str, mut line: impl FnMut(u32, &mut Rng) -> String) {
    let types = [Type::Timestamp, Type::BigInt, Type::Double, Type::Varchar, Type::Varchar];
    let columns: Vec<_> = ["at", "id!", "price", "name", KEYS[4]].into_iter().zip(types).collect();
    for seed in 0..12 {
        let (mut random, ending) = (Rng::with_seed(seed), ["\n", "\r\n"][seed as usize % 2]);
        let lines: Vec<_> = (0..400).map(|_| line([20, 100, 600][seed as usize % 3], &mut random)).collect();
        let input = [head.into(), lines.join(ending)].join(ending);
        let [together, alone] =
            [usize::MAX, 16].map(|step| read_in_steps(&schema(&columns, &[]), input.as_bytes(), step));
        together.iter().zip(&alone).for_each(|(together, alone)| assert_eq!(together, alone, "seed {seed}"));
        assert_eq!(together.len(), alone.len());
        assert!(together.iter().filter(|line| !line.contains('!')).count() > 200, "{together:?}");
    }
}

fn object(keys: &[usize], blank: &str, odd_one_in: u32, random: &mut Rng) -> String {
    let member = |&key: &usize| format!("\"{}\":{blank}{}", KEYS[key], value(key, "\"", odd_one_in, random));
    format!("{{{}}}", keys.iter().map(member).collect::<Vec<_>>().join(&format!(",{blank}")))
}

#[test]
fn in_json_of_one_shape() {
    for (keys, blank) in [(&[0, 1, 2, 3, 4, 5, 6][..], ""), (&[5, 3, 2, 1], " ")] {
        assert_as_alone(r#"{"id":0}"#, |odd_one_in, random| object(keys, blank, odd_one_in, random));
    }
}

#[test]
fn in_json_with_keys_in_any_order() {
    assert_as_alone(r#"{"id":0}"#, |odd_one_in, random| {
        let mut keys: Vec<_> = (0..KEYS.len()).filter(|&key| key == 1 || random.u32(..8) > 0).collect();
        keys.extend((random.u32(..odd_one_in) == 0).then(|| random.usize(..KEYS.len())));
        random.shuffle(&mut keys);
        object(&keys, ["", "", " ", " \t"][random.usize(..4)], odd_one_in, random)
    });
}

#[test]
fn an_array_with_keys_in_any_order_gives_what_its_lines_give() {
    let (mut random, mut keys) = (Rng::with_seed(1), [1, 2, 3, 5]);
    let shuffled = |_| {
        random.shuffle(&mut keys);
        object(&keys, " ", u32::MAX, &mut random)
    };
    let records: Vec<_> = (0..300).map(shuffled).collect();
    let schema = schema(&[("id!", Type::BigInt), ("price", Type::Double), ("name", Type::Varchar)], &[]);
    assert_eq!(read(&schema, format!("[{}]", records.join(",\n"))), read(&schema, records.join("\n")));
}

#[test]
fn in_csv() {
    for delimiter in [",", "\t"] {
        assert_as_alone(&KEYS.join(delimiter), |odd_one_in, random| {
            (0..KEYS.len()).map(|key| value(key, "", odd_one_in, random)).collect::<Vec<_>>().join(delimiter)
        });
    }
}

#[test]
fn with_text_beyond_ascii_and_two_shapes_in_turn() {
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
        assert!(read(&schema(&columns, &[]), input).len() > 900, "seed {seed}");
    }
}
