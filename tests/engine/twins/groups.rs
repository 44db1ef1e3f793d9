//! The ways to cut time into groups, and the aggregates with an order or two arguments.

use std::cmp::Reverse;

use epzilla_model::{Date, MINUTE, Time, Value};
use fastrand::Rng;

use super::windows::end_of;
use super::{Draw, Event, Twin, number, parted, seconds, sum, twin, whole};

pub const ALL: &[Draw] =
    &[by_minute, by_months, moved, cumulate, filled, grouped_aggregates, sliding_aggregates, over_matches];

fn by_minute(_: &mut Rng) -> Twin {
    let sql = "AS SELECT k, sum(v), lag(sum(v)) OVER (PARTITION BY k ORDER BY date_trunc('minute', ts)) FROM s0
               GROUP BY date_trunc('minute', ts), k";
    twin(sql.into(), |events, _| {
        let groups = parted(events, |event| (event.k.clone(), end_of(event.ts, MINUTE)));
        let total = |at: usize, key: &Value| {
            if groups[at].0.0 == *key { sum(groups[at].1.iter().copied()) } else { Value::Null }
        };
        let row = |(at, ((key, end), _)): (usize, &((Value, Time), _))| {
            (
                *end,
                vec![key.clone(), total(at, key), at.checked_sub(1).map_or(Value::Null, |before| total(before, key))],
            )
        };
        groups.iter().enumerate().map(row).collect()
    })
}

/// A row for each window `[start, end)` that has events.
fn windows(events: &[Event], of: impl Fn(Time) -> Vec<[Time; 2]>) -> super::Rows {
    let all = std::collections::BTreeSet::from_iter(events.iter().flat_map(|event| of(event.ts)));
    let total = |start, end| sum(events.iter().filter(|event| (start..end).contains(&event.ts)));
    all.into_iter().map(|[start, end]| (end, vec![Value::Timestamp(start), total(start, end)])).collect()
}

fn by_months(rng: &mut Rng) -> Twin {
    let months = [1, 3, 12][rng.usize(..3)];
    let sql =
        format!("AS SELECT window_start, sum(v) FROM TUMBLE(s0, ts, INTERVAL '{months}' MONTH) GROUP BY window_start");
    twin(sql, move |events, _| {
        windows(events, |time| {
            let (year, month, _) = time.date().civil();
            let first = (12 * year + i32::from(month) - 1) / months * months;
            vec![[first, first + months].map(|count| Date::from_civil(count / 12, (count % 12 + 1) as u8, 1).start())]
        })
    })
}

fn moved(rng: &mut Rng) -> Twin {
    let ((slide, step), (offset, by), count) = (seconds(rng, 2, 4), seconds(rng, -5, 5), rng.i64(1..3));
    let sql = match count {
        1 => format!("AS SELECT TUMBLE_START(ts, {step}, {by}), sum(v) FROM s0 GROUP BY TUMBLE(ts, {step}, {by})"),
        _ => format!("AS SELECT window_start, sum(v) FROM HOP(s0, ts, {step}, 2 * {step}, {by}) GROUP BY window_start"),
    };
    twin(sql, move |events, _| {
        let ends = |time: Time| (0..count).map(move |nth| end_of(time.plus(-offset), slide).plus(offset + nth * slide));
        windows(events, |time| ends(time).map(|end| [end.plus(-count * slide), end]).collect())
    })
}

fn cumulate(rng: &mut Rng) -> Twin {
    let (step, length) = seconds(rng, 1, 3);
    let sql =
        format!("AS SELECT window_start, sum(v) FROM CUMULATE(s0, ts, {length}, 3 * {length}) GROUP BY window_end");
    twin(sql, move |events, _| {
        windows(events, |time| {
            let start = end_of(time, 3 * step).plus(-3 * step);
            (1..=3).map(|nth| [start, start.plus(nth * step)]).filter(|[_, end]| time < *end).collect()
        })
    })
}

fn filled(rng: &mut Rng) -> Twin {
    let ((size, length), (quiet, long)) = (seconds(rng, 1, 3), seconds(rng, 0, 9));
    let sql = format!(
        "AS SELECT k, window_start, count(*), sum(v) FROM TUMBLE(s0, ts, {length}) GROUP BY window_start, k FILL FOR {long}"
    );
    twin(sql, move |events, _| {
        let ends = |event: &Event| {
            Vec::from_iter((0..=quiet / size).map(|nth| (event.k.clone(), end_of(event.ts, size).plus(nth * size))))
        };
        let row = |(key, end): (Value, Time)| {
            let own = Vec::from_iter(events.iter().filter(|it| it.k == key && end_of(it.ts, size) == end));
            (end, vec![key, Value::Timestamp(end.plus(-size)), whole(own.len()), sum(own)])
        };
        std::collections::BTreeSet::from_iter(events.iter().flat_map(ends)).into_iter().map(row).collect()
    })
}

const AGGREGATES: [&str; 9] = [
    "string_agg(s, '/' ORDER BY v DESC)",
    "first(n ORDER BY v)",
    "last(n ORDER BY v)",
    "percentile_disc(0.4) WITHIN GROUP (ORDER BY v)",
    "mode(n)",
    "approx_count_distinct(v)",
    "ewma(d, 0.25)",
    "regr_slope(d, v)",
    "corr(d, v)",
];

fn aggregates(events: &[&Event]) -> Vec<Value> {
    let (mut rising, mut falling) = (events.to_vec(), events.to_vec());
    rising.sort_by_key(|it| it.v.clone());
    falling.sort_by_key(|it| Reverse(it.v.clone()));
    let texts = Vec::from_iter(falling.iter().filter_map(|it| it.s.as_str()));
    let values = Vec::from_iter(rising.iter().map(|it| &it.v).filter(|value| !value.is_null()));
    let frequency = |value: &&Value| (events.iter().filter(|it| it.n == **value).count(), Reverse((*value).clone()));
    let pairs = Vec::from_iter(events.iter().filter_map(|it| Some([number(&it.v)?, number(&it.d)?])));
    // The count times the sum of products of distances from the means, in which nothing is rounded.
    let product = |a: usize, b: usize| {
        let total = |term: &dyn Fn(&[f64; 2]) -> f64| pairs.iter().map(term).sum::<f64>();
        pairs.len() as f64 * total(&|pair| pair[a] * pair[b]) - total(&|pair| pair[a]) * total(&|pair| pair[b])
    };
    let over =
        |dividend: f64, divisor: f64| if divisor == 0.0 { Value::Null } else { Value::Double(dividend / divisor) };
    vec![
        if texts.is_empty() { Value::Null } else { Value::text(&texts.join("/")) },
        rising.first().map_or(Value::Null, |it| it.n.clone()),
        rising.last().map_or(Value::Null, |it| it.n.clone()),
        values.get(((values.len() as f64 * 0.4).ceil() as usize).max(1) - 1).map_or(Value::Null, |it| (*it).clone()),
        events.iter().map(|it| &it.n).filter(|it| !it.is_null()).max_by_key(frequency).cloned().unwrap_or_default(),
        whole(values.chunk_by(|a, b| a == b).count()),
        events
            .iter()
            .filter_map(|it| number(&it.d))
            .reduce(|mean, x| 0.75 * mean + 0.25 * x)
            .map_or(Value::Null, Value::Double),
        over(product(0, 1), product(0, 0)),
        over(product(0, 1), (product(0, 0) * product(1, 1)).sqrt()),
    ]
}

fn grouped_aggregates(rng: &mut Rng) -> Twin {
    let (size, length) = seconds(rng, 3, 15);
    twin(
        format!("AS SELECT {} FROM TUMBLE(s0, ts, {length}) GROUP BY window_end", AGGREGATES.join(", ")),
        move |events, _| {
            parted(events, |event| end_of(event.ts, size))
                .into_iter()
                .map(|(end, all)| (end, aggregates(&all)))
                .collect()
        },
    )
}

fn sliding_aggregates(rng: &mut Rng) -> Twin {
    let ((size, length), excludes) = (seconds(rng, 1, 9), rng.bool());
    let frame = format!("RANGE {length} PRECEDING {}", if excludes { "EXCLUDE CURRENT ROW" } else { "" });
    let sql = format!("AS SELECT {} OVER w FROM s0 WINDOW w AS (ORDER BY ts {frame})", AGGREGATES.join(" OVER w, "));
    twin(sql, move |events, _| {
        let is_framed = |own: &Event, it: &Event| {
            (own.ts.plus(-size)..=own.ts).contains(&it.ts) && !(excludes && std::ptr::eq(own, it))
        };
        events
            .iter()
            .map(|own| (own.ts, aggregates(&Vec::from_iter(events.iter().filter(|it| is_framed(own, it))))))
            .collect()
    })
}

fn over_matches(rng: &mut Rng) -> Twin {
    let (size, length) = seconds(rng, 2, 9);
    let sql = format!(
        "AS SELECT count(*) FROM TUMBLE((SELECT * FROM s0 MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts
         MEASURES MATCH_ROWTIME() AS ended AFTER MATCH SKIP TO NEXT ROW PATTERN (a b) DEFINE b AS b.v > a.v)), ended, {length})
         GROUP BY window_end"
    );
    twin(sql, move |events, _| {
        let keys = parted(events, |event| event.k.clone());
        let rises = keys
            .iter()
            .flat_map(|(_, all)| all.windows(2))
            .filter(|pair| !pair[1].v.is_null() && pair[1].v > pair[0].v);
        let last_rows = Vec::from_iter(rises.map(|pair| pair[1].clone()));
        parted(&last_rows, |event| end_of(event.ts, size))
            .into_iter()
            .map(|(end, all)| (end, vec![whole(all.len())]))
            .collect()
    })
}
