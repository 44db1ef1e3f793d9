//! Ranks, `lead`, frames that look ahead, `DISTINCT` and `ORDER BY`.

use std::cmp::Reverse;

use epzilla_model::{Micros, Time, Value};
use fastrand::Rng;

use super::{Draw, Event, Twin, parted, seconds, sum, twin, whole};

pub const ALL: &[Draw] = &[
    ranks,
    top_of_groups,
    running_ranks,
    lead,
    lead_with_ttl,
    rows_ahead,
    range_ahead,
    distinct,
    distinct_on,
    sorted,
    lengths,
];

pub fn end_of(time: Time, size: Micros) -> Time {
    Time((time.0.div_euclid(size) + 1) * size)
}

fn ranks(rng: &mut Rng) -> Twin {
    let ((size, length), parts) = (seconds(rng, 2, 9), rng.usize(1..4));
    let sql = format!(
        "AS SELECT row_number() OVER w, rank() OVER w, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w,
         ntile({parts}) OVER w, lag(s) OVER w, lead(s, 2, 'none') OVER w, sum(v) OVER w AS so_far,
         sum(v) OVER (PARTITION BY window_start, k) AS total
         FROM TUMBLE(s0, ts, {length}) WINDOW w AS (PARTITION BY window_end, k ORDER BY n DESC)"
    );
    twin(sql, move |events, _| {
        let mut rows = Vec::new();
        for ((end, _), mut all) in parted(events, |event| (end_of(event.ts, size), event.k.clone())) {
            all.sort_by_key(|event| Reverse(event.n.clone()));
            let tiles =
                Vec::from_iter((0..parts).flat_map(|tile| vec![tile + 1; (all.len() + parts - 1 - tile) / parts]));
            for (at, event) in all.iter().enumerate() {
                let [before, through] =
                    [all.partition_point(|it| it.n > event.n), all.partition_point(|it| it.n >= event.n)];
                let row = vec![
                    whole(at + 1),
                    whole(before + 1),
                    whole(all[..through].chunk_by(|a, b| a.n == b.n).count()),
                    Value::Double(before as f64 / (all.len() - 1).max(1) as f64),
                    Value::Double(through as f64 / all.len() as f64),
                    whole(tiles[at]),
                    at.checked_sub(1).map_or(Value::Null, |at| all[at].s.clone()),
                    all.get(at + 2).map_or(Value::text("none"), |it| it.s.clone()),
                    sum(all[..through].iter().copied()),
                    sum(all.iter().copied()),
                ];
                rows.push((end, row));
            }
        }
        rows
    })
}

fn top_of_groups(rng: &mut Rng) -> Twin {
    let (size, length) = seconds(rng, 2, 9);
    let sql = format!(
        "AS SELECT k, count(*) AS c FROM TUMBLE(s0, ts, {length}) GROUP BY window_start, k
         QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY c DESC, k) <= 2"
    );
    twin(sql, move |events, _| {
        let mut groups = parted(events, |event| (end_of(event.ts, size), event.k.clone()));
        groups.sort_by_key(|((end, key), all)| (*end, Reverse(all.len()), key.clone()));
        let best = groups.chunk_by(|a, b| a.0.0 == b.0.0).flat_map(|window| window.iter().take(2));
        best.map(|((end, key), all)| (*end, vec![key.clone(), whole(all.len())])).collect()
    })
}

/// Gives each event its key's events, and its place among them.
fn by_key(sql: String, row: impl Fn(&[&Event], usize) -> (Time, Vec<Value>) + 'static) -> Twin {
    twin(sql, move |events, _| {
        let keys = parted(events, |event| event.k.clone());
        keys.iter().flat_map(|(_, all)| (0..all.len()).map(|at| row(all, at))).collect()
    })
}

fn running_ranks(_: &mut Rng) -> Twin {
    let sql = "AS SELECT rank() OVER w, dense_rank() OVER w, sum(v) OVER (w GROUPS 1 PRECEDING) FROM s0
               WINDOW w AS (PARTITION BY k ORDER BY ts)";
    by_key(sql.into(), |all, at| {
        let peers = Vec::from_iter(all.chunk_by(|a, b| a.ts == b.ts).filter(|peers| peers[0].ts <= all[at].ts));
        let latest = peers.iter().rev().take(2).copied().flatten().copied();
        (all[at].ts, vec![whole(all.partition_point(|it| it.ts < all[at].ts) + 1), whole(peers.len()), sum(latest)])
    })
}

fn lead(rng: &mut Rng) -> Twin {
    let count = rng.usize(1..3);
    let sql = format!("AS SELECT v, lead(v, {count}, n) IGNORE NULLS OVER (PARTITION BY k ORDER BY ts) FROM s0");
    by_key(sql, move |all, at| match all[at + 1..].iter().filter(|it| !it.v.is_null()).nth(count - 1) {
        Some(later) => (later.ts, vec![all[at].v.clone(), later.v.clone()]),
        None => (all[at].ts, vec![all[at].v.clone(), all[at].n.clone()]),
    })
}

/// The window on top closes right only if the planner knows how long a row can wait.
fn lead_with_ttl(rng: &mut Rng) -> Twin {
    let ((ttl, _), (size, length)) = (seconds(rng, 1, 5), seconds(rng, 2, 9));
    let sql = format!(
        "WITH (state_ttl = '{ttl} microseconds') AS SELECT k, count(next) FROM TUMBLE((
           SELECT ts, k, lead(ts) OVER (PARTITION BY k ORDER BY ts) AS next FROM s0), ts, {length}) GROUP BY window_end, k"
    );
    twin(sql, move |events, _| {
        let has_next = |event: &Event| {
            let mut later = events.iter().skip_while(|it| !std::ptr::eq(*it, event)).skip(1);
            later.any(|it| it.k == event.k && it.ts < event.ts.plus(ttl))
        };
        let groups = parted(events, |event| (end_of(event.ts, size), event.k.clone())).into_iter();
        groups
            .map(|((end, key), all)| (end, vec![key, whole(all.into_iter().filter(|it| has_next(it)).count())]))
            .collect()
    })
}

fn rows_ahead(rng: &mut Rng) -> Twin {
    let (behind, ahead) = (rng.usize(0..3), rng.usize(1..3));
    let frame = format!("ROWS BETWEEN {behind} PRECEDING AND {ahead} FOLLOWING");
    by_key(format!("AS SELECT sum(v) OVER (PARTITION BY k ORDER BY ts {frame}) FROM s0"), move |all, at| {
        let frame = all.iter().take(at + ahead + 1).skip(at.saturating_sub(behind));
        (all.get(at + ahead).unwrap_or(&all[at]).ts, vec![sum(frame.copied())])
    })
}

fn range_ahead(rng: &mut Rng) -> Twin {
    let ((behind, before), (ahead, after)) = (seconds(rng, 0, 3), seconds(rng, 1, 4));
    let frame = format!("RANGE BETWEEN {before} PRECEDING AND {after} FOLLOWING");
    by_key(format!("AS SELECT sum(v) OVER (PARTITION BY k ORDER BY ts {frame}) FROM s0"), move |all, at| {
        let times = all[at].ts.plus(-behind)..=all[at].ts.plus(ahead);
        (*times.end(), vec![sum(all.iter().copied().filter(|it| times.contains(&it.ts)))])
    })
}

fn distinct(rng: &mut Rng) -> Twin {
    if rng.bool() {
        return twin("AS SELECT ts, k FROM s0 UNION SELECT ts, k FROM s1".into(), |first, second| {
            let all = [first, second].concat();
            parted(&all, |it| (it.ts, it.k.clone()))
                .into_iter()
                .map(|((ts, k), _)| (ts, vec![Value::Timestamp(ts), k]))
                .collect()
        });
    }
    twin("AS SELECT DISTINCT k, n FROM s0".into(), |events, _| {
        parted(events, |it| vec![it.k.clone(), it.n.clone()]).into_iter().map(|(row, all)| (all[0].ts, row)).collect()
    })
}

fn sorted(_: &mut Rng) -> Twin {
    twin("AS SELECT k, v FROM s0 ORDER BY ts, v DESC".into(), |events, _| {
        events.iter().map(|it| (it.ts, vec![it.k.clone(), it.v.clone()])).collect()
    })
}

fn distinct_on(rng: &mut Rng) -> Twin {
    let (size, length) = seconds(rng, 2, 9);
    let sql =
        format!("AS SELECT DISTINCT ON (window_end, k) k, v FROM TUMBLE(s0, ts, {length}) ORDER BY window_end, k, v");
    twin(sql, move |events, _| {
        let least = |all: Vec<&Event>| all.iter().map(|event| event.v.clone()).min().unwrap_or_default();
        let groups = parted(events, |event| (end_of(event.ts, size), event.k.clone()));
        groups.into_iter().map(|((end, key), all)| (end, vec![key, least(all)])).collect()
    })
}

/// Most of these lengths share one history.
fn lengths(rng: &mut Rng) -> Twin {
    let lengths = Vec::from_iter((0..4).map(|_| seconds(rng, 4, 12)));
    let query = |(_, length): &(Micros, String)| {
        format!(
            "SELECT k, sum(v) OVER w, min(n) OVER w, count(*) OVER w FROM s0
             WINDOW w AS (PARTITION BY k ORDER BY ts RANGE {length} PRECEDING)"
        )
    };
    twin(format!("AS {}", Vec::from_iter(lengths.iter().map(query)).join(" UNION ALL ")), move |events, _| {
        let row = |last: &Event, length: Micros| {
            let frame =
                || events.iter().filter(|it| it.k == last.k && (last.ts.plus(-length)..=last.ts).contains(&it.ts));
            let least = frame().map(|it| it.n.clone()).min().unwrap_or_default();
            (last.ts, vec![last.k.clone(), sum(frame()), least, whole(frame().count())])
        };
        events.iter().flat_map(|last| lengths.iter().map(|(length, _)| row(last, *length))).collect()
    })
}
