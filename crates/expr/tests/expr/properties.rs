//! What must hold for every input.

use epzilla_expr::Row;
use epzilla_expr::build::{self, BinaryOp, Typed};
use epzilla_model::{DAY, Date, HOUR, Interval, MINUTE, Micros, Time, Type, Value, read};
use fastrand::Rng;
use rust_decimal::Decimal;

fn naive_like(text: &[char], pattern: &[char]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        (['%', rest @ ..], _) => (0..=text.len()).any(|skipped| naive_like(&text[skipped..], rest)),
        ([wanted, rest @ ..], [next, text @ ..]) => (*wanted == '_' || wanted == next) && naive_like(text, rest),
        (_, []) => false,
    }
}

fn like(text: &str, pattern: &str) -> bool {
    let like = build::like(Typed::column(0, Type::Varchar), Typed::literal(Value::text(pattern)), None, false);
    like.unwrap().expr.test(Row::one(&[Value::text(text)])).unwrap()
}

#[test]
fn like_agrees_with_backtracking() {
    let mut rng = Rng::with_seed(1);
    let mut word =
        |letters: &[char]| (0..rng.usize(..8)).map(|_| letters[rng.usize(..letters.len())]).collect::<Vec<_>>();
    for _ in 0..20_000 {
        let (text, pattern) = (word(&['a', 'é']), word(&['a', 'é', '%', '_']));
        let found = like(&String::from_iter(&text), &String::from_iter(&pattern));
        assert_eq!(found, naive_like(&text, &pattern), "{text:?} LIKE {pattern:?}");
    }
    assert!(!like(&"a".repeat(5000), &format!("{}b_", "%a".repeat(200))));
}

fn extremes() -> Vec<Value> {
    let mut values = vec![Value::Null, Value::Boolean(true)];
    values.extend([i64::MIN, -29, -1, 0, 1, 2, 29, i64::MAX].map(Value::BigInt));
    values.extend([f64::NEG_INFINITY, f64::MIN, -1.0, 0.0, 5e-324, 0.5, 2.0, f64::MAX, f64::NAN].map(Value::Double));
    values.extend(
        [Decimal::MIN, Decimal::ZERO, Decimal::new(1, 28), Decimal::new(15, 1), Decimal::MAX].map(Value::Decimal),
    );
    values.extend(["", "aé", "%\\", "(", "month", "week", "Europe/Berlin"].map(Value::text));
    values.extend([Time::START, Time::EARLIEST, Time(-1), Time::LATEST, Time(i64::MAX - 1)].map(Value::Timestamp));
    values.extend([Time::START.date(), Date(0), Time::END.date()].map(Value::Date));
    let intervals = [(i32::MIN, i64::MIN), (0, 0), (0, -1), (1, 1), (i32::MAX, i64::MAX)];
    values.extend(intervals.map(|(months, micros)| Value::Interval(Interval { months, micros })));
    let spelled = [(Type::Inet, "0.0.0.0/0"), (Type::Inet, "::1"), (Type::BigInt.array(), "[1, null]")];
    values.extend(spelled.map(|(ty, text)| epzilla_model::read::parse(&ty, text).unwrap()));
    values
}

/// Runs a form on values as columns, but for the one at `constant`. It may fail only if it says that it can.
fn keeps_its_word(values: &[Value], constant: usize, form: impl Fn(Vec<Typed>) -> Result<Typed, build::TypeError>) {
    let operand = |(index, value): (usize, &Value)| match Typed::literal(value.clone()) {
        literal if index == constant => literal,
        literal => Typed::column(index, literal.ty),
    };
    let Ok(typed) = form(values.iter().enumerate().map(operand).collect()) else { return };
    match typed.expr.eval(Row::one(values)) {
        Ok(Value::Null) => {}
        Ok(value) => {
            let kind = std::mem::discriminant(&Typed::literal(value).ty);
            assert_eq!(kind, std::mem::discriminant(&typed.ty), "{typed:?} on {values:?}");
        }
        Err(fault) => assert!(typed.expr.can_fail(), "{typed:?} on {values:?}: {fault}"),
    }
}

#[test]
fn extreme_values_cause_no_panic_and_no_surprise() {
    use BinaryOp::*;
    let values = extremes();
    // Other crates' tests turn on the functions whose job is to fail.
    let mut names: Vec<_> = build::function_names().filter(|name| !name.starts_with("fault_")).collect();
    names.sort_unstable();
    names.dedup();
    let mut rng = Rng::with_seed(2);
    for a in &values {
        for ty in
            [Type::BigInt, Type::Double, Type::Decimal(None), Type::Decimal(Some((28, 9))), Type::Varchar, Type::Date]
        {
            keeps_its_word(std::slice::from_ref(a), 1, |mut all| build::cast(all.remove(0), ty.clone(), false));
        }
        for name in &names {
            keeps_its_word(std::slice::from_ref(a), 1, |all| build::call(name, all));
        }
        for b in &values {
            let pair = [a.clone(), b.clone()];
            for operator in [Add, Subtract, Multiply, Divide, Remainder, Power] {
                keeps_its_word(&pair, 1, |mut all| build::binary(operator, all.remove(0), all.remove(0)));
            }
            for name in ["round", "trunc", "div", "log", "left", "right", "substr", "repeat", "lpad", "timezone"] {
                keeps_its_word(&pair, 1, |all| build::call(name, all));
            }
            for name in ["<<", ">>=", "&&", "set_masklen", "subscript", "element_at", "= any", "strftime", "strptime"] {
                keeps_its_word(&pair, 1, |all| build::call(name, all));
            }
            for name in ["extract", "date_trunc"] {
                keeps_its_word(&pair, 0, |all| build::call(name, all));
            }
            for name in ["substr", "split_part", "replace", "rpad", "make_date", "date_diff", "date_trunc"] {
                let triple = [a.clone(), b.clone(), values[rng.usize(..values.len())].clone()];
                keeps_its_word(&triple, rng.usize(..3), |all| build::call(name, all));
            }
        }
    }
}

fn windows(size: Micros, zone: Option<&str>) -> impl Fn(Time) -> [Time; 2] {
    let edges = [false, true].map(|end| {
        build::window_edge(Typed::column(0, Type::Timestamp), epzilla_model::Interval::of(size), 0, zone, end).unwrap()
    });
    move |time| {
        edges.each_ref().map(|edge| edge.expr.eval(Row::one(&[Value::Timestamp(time)])).unwrap().as_time().unwrap())
    }
}

fn time(text: &str) -> Time {
    read::parse(&Type::Timestamp, text).unwrap().as_time().unwrap()
}

#[test]
fn windows_follow_the_wall_clock() {
    let cases = [
        (None, HOUR, "1969-12-31 23:30", "1969-12-31 23:00", HOUR),
        (Some("Asia/Kolkata"), HOUR, "2026-01-01 00:00", "2025-12-31 23:30", HOUR),
        (Some("Europe/Berlin"), DAY, "2026-03-29 12:00", "2026-03-28 23:00", 23 * HOUR),
        (Some("Europe/Berlin"), DAY, "2026-10-25 00:00", "2026-10-24 22:00", 25 * HOUR),
        (Some("Europe/Berlin"), HOUR, "2026-10-25 00:30", "2026-10-25 00:00", HOUR),
        (Some("Europe/Berlin"), 6 * HOUR, "2026-03-29 02:00", "2026-03-28 23:00", 5 * HOUR),
        // Midnight does not exist on the first of these days, and comes twice on the second.
        (Some("America/Sao_Paulo"), DAY, "2018-11-04 12:00", "2018-11-04 03:00", 23 * HOUR),
        (Some("America/Havana"), DAY, "2022-11-06 12:00", "2022-11-06 04:00", 25 * HOUR),
    ];
    for (zone, size, within, start, length) in cases {
        assert_eq!(windows(size, zone)(time(within)), [time(start), time(start).plus(length)], "{zone:?} at {within}");
    }
}

#[test]
fn windows_tile_time_across_changes_of_offset() {
    let changes = [
        ("Europe/Berlin", "2026-03-29"),
        ("Europe/Berlin", "2126-10-27"),
        ("Europe/Berlin", "1945-05-24"),
        ("America/Sao_Paulo", "2019-02-17"),
        ("America/St_Johns", "2006-10-29"),
        ("Australia/Lord_Howe", "2026-04-04"),
        ("Pacific/Apia", "2011-12-30"),
        ("Pacific/Kwajalein", "1969-09-30"),
        ("Europe/Berlin", "9999-12-31"),
    ];
    let mut rng = Rng::with_seed(3);
    for (zone, day) in changes {
        for size in [7 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 7 * HOUR, DAY, 400 * DAY] {
            let window = windows(size, Some(zone));
            let mut start = window(time(day).plus(-DAY))[0];
            while start < time(day).plus(2 * DAY) {
                let end = window(start)[1];
                assert!(start < end);
                for within in [start.0, rng.i64(start.0..end.0), end.0 - 1] {
                    assert_eq!(window(Time(within)), [start, end], "{zone}, size {size}, at {}", Time(within));
                }
                start = end;
            }
        }
    }
}
