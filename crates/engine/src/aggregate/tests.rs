//! The aggregates that hold values, over frames that move, against computing each frame afresh.

use epzilla_model::{Array, Time, Type, read};
use epzilla_sql::plan::Quantile;
use fastrand::Rng;

use super::*;

/// The value, what `arg_min` compares, and the filter.
type Row = [Value; 3];

fn quantile(fraction: f64, scale: Option<u8>) -> AggregateFunction {
    AggregateFunction::Quantile(Quantile { fraction, scale })
}

fn naive(aggregate: &Aggregate, rows: &[&Row]) -> Value {
    let mut kept: Vec<&Row> = Vec::new();
    for row in rows.iter().filter(|row| row[2].is_true()) {
        if !(aggregate.distinct && kept.iter().any(|earlier| earlier[0] == row[0])) {
            kept.push(row);
        }
    }
    let pairs = kept.iter().filter(|row| !row[0].is_null() && !row[1].is_null());
    let found = match aggregate.function {
        AggregateFunction::ArgMin => pairs.min_by_key(|row| &row[1]).map(|row| row[0].clone()),
        AggregateFunction::ArgMax => pairs.rev().max_by_key(|row| &row[1]).map(|row| row[0].clone()),
        AggregateFunction::Quantile(Quantile { fraction, .. }) => {
            let mut numbers: Vec<f64> = kept.iter().filter_map(|row| row[0].to_string().parse().ok()).collect();
            numbers.sort_by(f64::total_cmp);
            numbers.len().checked_sub(1).map(|last| {
                let rank = last as f64 * fraction;
                let (low, high) = (numbers[rank as usize], numbers[rank.ceil() as usize]);
                Value::Double(low + (high - low) * rank.fract())
            })
        }
        _ => (!kept.is_empty()).then(|| Value::Array(Array::new(kept.iter().map(|row| row[0].clone())).unwrap())),
    };
    found.unwrap_or_default()
}

fn random_row(rng: &mut Rng) -> Row {
    let mut number = || if rng.u8(..6) == 0 { Value::Null } else { Value::Double(rng.i8(-4..5).into()) };
    [number(), number(), Value::Boolean(rng.u8(..5) > 0)]
}

/// Each place has a few peers. The frame is asked without each of them, and then with all.
fn compare(aggregate: &Aggregate, length: Option<i64>, rng: &mut Rng) {
    let mut moving = Moving::new(aggregate, length.is_some(), true);
    let mut history: Vec<(i64, Row)> = Vec::new();
    let mut now = 0;
    for _ in 0..40 {
        now += rng.i64(1..4);
        let first = length.map_or(i64::MIN, |length| now - length);
        history.retain(|(place, _)| *place >= first);
        let earlier = history.len();
        history.extend((0..rng.usize(1..4)).map(|_| (now, random_row(rng))));
        let frame: Vec<_> = history.iter().map(|(_, row)| row).collect();

        moving.slide(aggregate, first, now);
        let peers: Vec<_> = frame[earlier..].iter().map(|row| input(aggregate, *row)).collect();
        for (peer, found) in moving.results_without_each(aggregate, &peers).into_iter().enumerate() {
            let others = [&frame[..earlier + peer], &frame[earlier + peer + 1..]].concat();
            assert_eq!(found, Ok(naive(aggregate, &others)), "{aggregate:?} over {others:?}");
        }
        peers.into_iter().flatten().for_each(|mut input| moving.push(aggregate, now, &mut input, now));
        moving = epzilla_model::codec::decode(&epzilla_model::codec::encode(&moving)).unwrap();
        assert_eq!(moving.result(aggregate), Ok(naive(aggregate, &frame)), "{aggregate:?} over {frame:?}");
        assert!(moving.held() <= frame.len());
    }
}

#[test]
fn a_moving_frame_gives_what_a_fresh_one_does() {
    use AggregateFunction::{ArgMax, ArgMin, Collect};
    let mut rng = Rng::with_seed(1);
    let of_one = [0.0, 0.25, 0.5, 0.875, 1.0].map(|fraction| quantile(fraction, None));
    let of_one = of_one.into_iter().chain([Collect { ignore_nulls: false }]);
    let cases = of_one.flat_map(|function| [false, true].map(|distinct| (function, vec![0], distinct)));
    for (function, arguments, distinct) in cases.chain([ArgMin, ArgMax].map(|function| (function, vec![0, 1], false))) {
        for length in [None, Some(0), Some(2), Some(12)] {
            let aggregate =
                Aggregate { function, arguments: arguments.clone(), filter: Some(2), distinct, order: Vec::new() };
            compare(&aggregate, length, &mut rng);
        }
    }
}

fn accumulate(function: AggregateFunction, distinct: bool, ty: Type, values: &str) -> (String, usize) {
    let aggregate = Aggregate { function, arguments: vec![0], filter: None, distinct, order: Vec::new() };
    let mut accumulator = Accumulator::new(&aggregate);
    for value in read::parse(&ty.array(), values).unwrap().as_array().unwrap().chunks(1) {
        input(&aggregate, value).inspect(|input| accumulator.add(&aggregate, input));
    }
    (accumulator.result(&aggregate).unwrap().to_string(), accumulator.held())
}

#[test]
fn a_median_lies_between_values_of_any_type_that_allows_it() {
    let median = |scale, ty, values| accumulate(quantile(0.5, scale), false, ty, values).0;
    assert_eq!(median(Some(2), Type::Decimal(None), "[1.25, 2.10]"), "1.67");
    assert_eq!(median(Some(2), Type::Decimal(None), "[2.00]"), "2.00");
    assert_eq!(median(None, Type::Decimal(None), "[1.25, 2.10]"), "1.675");
    assert_eq!(accumulate(quantile(0.3, Some(2)), false, Type::Decimal(None), "[0, 0, 10, 10, 10]").0, "2.00");
    assert_eq!(median(None, Type::Double, "[Infinity, 1, Infinity]"), "Infinity");
    assert_eq!(median(None, Type::Interval, "[1 second, 2 minutes]"), "00:01:00.5");
    assert_eq!(median(None, Type::Timestamp, "[1969-12-31, 1970-01-02]"), Time(0).to_string());
    assert_eq!(median(None, Type::Varchar, "[b, a]"), "a");
}

#[test]
fn a_group_says_how_many_values_it_holds() {
    let (collect, values) = (AggregateFunction::Collect { ignore_nulls: false }, "[3, null, 3, 1]");
    assert_eq!(accumulate(collect, false, Type::Double, values), ("{3,NULL,3,1}".into(), 4));
    assert_eq!(accumulate(collect, true, Type::Double, values), ("{3,NULL,1}".into(), 3));
    assert_eq!(accumulate(quantile(0.5, None), false, Type::Double, values), ("3".into(), 2));
}
