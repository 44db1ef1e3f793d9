//! Full joins, subqueries as values, bounds that come from a row, `UNNEST` and lookups by range.

use epzilla_model::{SECOND, Value};
use fastrand::Rng;

use super::windows::end_of;
use super::{Draw, Event, Rows, Twin, number, parted, seconds, sum, twin, whole};

pub const ALL: &[Draw] = &[
    full,
    previous_period,
    whole_units,
    counting,
    own_deadline,
    until_column,
    unbounded,
    among_rows,
    unnest,
    by_range,
    from_table,
    as_of_system_time,
];

fn full(rng: &mut Rng) -> Twin {
    let ((behind, before), (ahead, after)) = (seconds(rng, 0, 3), seconds(rng, 0, 3));
    let sql = format!(
        "AS SELECT a.v, b.v AS w FROM s0 a FULL JOIN s1 b ON a.k = b.k AND b.ts BETWEEN a.ts - {before} AND a.ts + {after}"
    );
    twin(sql, move |left, right| {
        let meet = |a: &Event, b: &Event| a.has_key_of(b) && (a.ts.plus(-behind)..=a.ts.plus(ahead)).contains(&b.ts);
        let mut rows = pairs(left, right, meet);
        rows.extend(
            left.iter()
                .filter(|a| !right.iter().any(|b| meet(a, b)))
                .map(|a| (a.ts.plus(ahead), vec![a.v.clone(), Value::Null])),
        );
        rows.extend(
            right
                .iter()
                .filter(|b| !left.iter().any(|a| meet(a, b)))
                .map(|b| (b.ts.plus(behind), vec![Value::Null, b.v.clone()])),
        );
        rows
    })
}

fn previous_period(rng: &mut Rng) -> Twin {
    let (size, length) = seconds(rng, 2, 5);
    let sql = format!(
        "AS SELECT a.v, b.v AS w FROM s0 a JOIN s1 b ON a.k = b.k AND b.ts < date_bin({length}, a.ts, '1970-01-01')
         AND b.ts >= date_bin({length}, a.ts, '1970-01-01') - {length}"
    );
    twin(sql, move |left, right| {
        pairs(left, right, |a, b| a.has_key_of(b) && b.ts.0.div_euclid(size) + 1 == a.ts.0.div_euclid(size))
    })
}

fn whole_units(rng: &mut Rng) -> Twin {
    let (behind, ahead) = (rng.i64(-3..=1), rng.i64(1..=3));
    let sql = format!(
        "AS SELECT a.v, b.v AS w FROM s0 a JOIN s1 b ON a.k = b.k AND timestampdiff(SECOND, a.ts, b.ts) BETWEEN {behind} AND {ahead}"
    );
    twin(sql, move |left, right| {
        pairs(left, right, |a, b| {
            a.has_key_of(b) && (behind..=ahead).contains(&((b.ts.0 - a.ts.0) / epzilla_model::SECOND))
        })
    })
}

fn pairs(left: &[Event], right: &[Event], meet: impl Fn(&Event, &Event) -> bool) -> Rows {
    let all = left.iter().flat_map(|a| right.iter().map(move |b| (a, b))).filter(|(a, b)| meet(a, b));
    all.map(|(a, b)| (a.ts.max(b.ts), vec![a.v.clone(), b.v.clone()])).collect()
}

fn counting(rng: &mut Rng) -> Twin {
    let ((behind, before), (ahead, after)) = (seconds(rng, 0, 4), seconds(rng, 0, 4));
    let near = format!("FROM s1 b WHERE b.k = a.k AND b.ts BETWEEN a.ts - {before} AND a.ts + {after}");
    let sql = format!(
        "AS SELECT (SELECT count(*) + a.n {near}), (SELECT sum(b.v) {near}), (SELECT b.v {near} ORDER BY b.v LIMIT 1) FROM s0 a"
    );
    twin(sql, move |left, right| {
        let row = |a: &Event| {
            let near = Vec::from_iter(
                right.iter().filter(|b| a.has_key_of(b) && (a.ts.plus(-behind)..=a.ts.plus(ahead)).contains(&b.ts)),
            );
            let count = number(&a.n).map_or(Value::Null, |n| whole(near.len() + n as usize));
            (
                a.ts.plus(ahead),
                vec![count, sum(near.iter().copied()), near.iter().map(|b| b.v.clone()).min().unwrap_or_default()],
            )
        };
        left.iter().map(row).collect()
    })
}

fn due(event: &Event) -> Option<epzilla_model::Time> {
    number(&event.v).map(|seconds| event.ts.plus(seconds as i64 * SECOND))
}

fn own_deadline(rng: &mut Rng) -> Twin {
    let bound = ["b.ts <= a.ts + a.v * INTERVAL '1' SECOND", "epoch(b.ts - a.ts) <= a.v"][rng.usize(..2)];
    twin(
        format!(
            "AS SELECT v FROM s0 a WHERE NOT EXISTS (SELECT 1 FROM s1 b WHERE b.k = a.k AND b.ts > a.ts AND {bound})"
        ),
        |left, right| {
            let is_met = |a: &Event| right.iter().any(|b| a.has_key_of(b) && b.ts > a.ts && Some(b.ts) <= due(a));
            left.iter()
                .filter(|a| !is_met(a))
                .map(|a| (due(a).map_or(a.ts, |due| due.max(a.ts)), vec![a.v.clone()]))
                .collect()
        },
    )
}

/// The rows that bring the bound stand on the right, and a window follows.
fn until_column(rng: &mut Rng) -> Twin {
    let (size, length) = seconds(rng, 2, 9);
    let sql = format!(
        "AS SELECT count(*) FROM s0 a JOIN s1 b ON a.k = b.k AND a.ts BETWEEN b.ts AND b.ts + b.v * INTERVAL '1' SECOND
         GROUP BY TUMBLE(a.ts, {length})"
    );
    twin(sql, move |left, right| {
        let count = |all: Vec<&Event>| {
            all.iter()
                .flat_map(|a| right.iter().filter(|b| a.has_key_of(b) && b.ts <= a.ts && Some(a.ts) <= due(b)))
                .count()
        };
        let counts = parted(left, |a| end_of(a.ts, size)).into_iter().map(|(end, all)| (end, count(all)));
        counts.filter(|(_, count)| *count > 0).map(|(end, count)| (end, vec![whole(count)])).collect()
    })
}

fn unbounded(rng: &mut Rng) -> Twin {
    let (ttl, _) = seconds(rng, 1, 6);
    twin(
        format!("WITH (state_ttl = '{ttl} microseconds') AS SELECT a.v, b.v AS w FROM s0 a JOIN s1 b USING (k)"),
        move |left, right| pairs(left, right, |a, b| a.has_key_of(b) && (a.ts.0 - b.ts.0).abs() <= ttl),
    )
}

fn among_rows(_: &mut Rng) -> Twin {
    twin("AS SELECT (k, n) IN (SELECT k, n FROM facts) FROM s0".into(), |events, _| {
        let equal = |a: &Value, b: &Value| (!a.is_null() && !b.is_null()).then(|| a == b);
        let row = |event: &Event| {
            let tests =
                Vec::from_iter(event.facts.iter().map(|fact| [equal(&event.k, &fact.k), equal(&event.n, &fact.n)]));
            let is_found = tests.contains(&[Some(true); 2]);
            let is_open = !is_found && tests.iter().any(|test| !test.contains(&Some(false)));
            (event.ts, vec![if is_open { Value::Null } else { Value::Boolean(is_found) }])
        };
        events.iter().map(row).collect()
    })
}

fn unnest(_: &mut Rng) -> Twin {
    let sql =
        "AS SELECT part, nth FROM s0 LEFT JOIN UNNEST(string_split(s, 'b')) WITH ORDINALITY AS u(part, nth) ON TRUE";
    twin(sql.into(), |events, _| {
        let rows = |event: &Event| match event.s.as_str() {
            Some(text) => {
                text.split('b').zip(1..).map(|(part, nth)| (event.ts, vec![Value::text(part), whole(nth)])).collect()
            }
            None => vec![(event.ts, vec![Value::Null; 2])],
        };
        events.iter().flat_map(rows).collect()
    })
}

fn by_range(rng: &mut Rng) -> Twin {
    let (ty, has_key) = (["BIGINT", "DOUBLE", "DECIMAL"][rng.usize(..3)], rng.bool());
    let key = if has_key { "AND e.k = f.k" } else { "" };
    let sql = format!(
        "AS SELECT f.k FROM s0 e JOIN facts f ON e.v::{ty} BETWEEN TRY_CAST(-f.n::DOUBLE AS {ty}) AND f.v::{ty} {key}"
    );
    twin(sql, move |events, _| {
        let holds =
            |event: &Event, fact: &Event| Some((-number(&fact.n)?..=number(&fact.v)?).contains(&number(&event.v)?));
        let pairs = events.iter().flat_map(|event| event.facts.iter().map(move |fact| (event, fact)));
        let met =
            pairs.filter(|(event, fact)| holds(event, fact) == Some(true) && (!has_key || event.has_key_of(fact)));
        met.map(|(event, fact)| (event.ts, vec![fact.k.clone()])).collect()
    })
}

fn from_table(_: &mut Rng) -> Twin {
    let sql =
        "AS SELECT (SELECT v FROM facts f WHERE f.k = e.k), (SELECT sum(v) FROM facts f WHERE f.n = e.n) FROM s0 e";
    twin(sql.into(), |events, _| {
        let row = |event: &Event| {
            let own = event.facts.iter().find(|fact| event.has_key_of(fact)).map_or(Value::Null, |fact| fact.v.clone());
            (event.ts, vec![own, sum(event.facts.iter().filter(|fact| !fact.n.is_null() && fact.n == event.n))])
        };
        events.iter().map(row).collect()
    })
}

fn as_of_system_time(_: &mut Rng) -> Twin {
    let sql = "AS SELECT a.v, b.v AS w FROM s0 a JOIN s1 FOR SYSTEM_TIME AS OF a.ts AS b ON a.k = b.k";
    twin(sql.into(), |left, right| {
        let latest = |a: &Event| right.iter().rfind(|b| a.has_key_of(b) && b.ts <= a.ts);
        left.iter().filter_map(|a| Some((a.ts, vec![a.v.clone(), latest(a)?.v.clone()]))).collect()
    })
}
