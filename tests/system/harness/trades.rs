//! A seeded stream with some disorder, and a trigger of each kind on it.

use std::fmt::Write;
use std::ops::Range;

use super::System;

pub const RULES: &str = "
    CREATE STREAM trades (
      ts TIMESTAMP, n BIGINT, sym VARCHAR, trader BIGINT, price DOUBLE, qty BIGINT,
      WATERMARK FOR ts AS ts - INTERVAL '1' SECOND);
    CREATE TABLE desks (trader BIGINT PRIMARY KEY, desk VARCHAR);
    INSERT INTO desks VALUES (1, 'rates'), (2, 'metals');

    CREATE TRIGGER large WITH (severity = 'low') AS SELECT n, qty FROM trades WHERE qty > 950;
    CREATE TRIGGER by_desk AS SELECT n, desk FROM trades JOIN desks USING (trader) WHERE qty > 500;
    CREATE TRIGGER dear AS
      SELECT n, avg(price) OVER (PARTITION BY sym ORDER BY ts RANGE INTERVAL '10' SECOND PRECEDING) AS mean
      FROM trades QUALIFY mean > 60;
    CREATE TRIGGER reversed AS
      SELECT a.n AS large, b.n AS small FROM trades a JOIN trades b
      ON a.trader = b.trader AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '20' SECOND WHERE a.qty > 800 AND b.qty < 200;
    CREATE TRIGGER gone AS
      SELECT n FROM trades a WHERE qty > 700 AND NOT EXISTS (
        SELECT 1 FROM trades b WHERE b.trader = a.trader AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '5' SECOND);
    CREATE TRIGGER volume AS
      SELECT sym, window_end, sum(qty) AS total FROM TUMBLE(trades, ts, INTERVAL '7' MINUTE)
      GROUP BY sym, window_start, window_end;
    CREATE TRIGGER dip AS
      SELECT * FROM trades MATCH_RECOGNIZE (
        PARTITION BY sym ORDER BY ts MEASURES FIRST(fall.n) AS first, rise.n AS last
        PATTERN (fall{3,} rise) DEFINE fall AS price < PREV(price), rise AS price > PREV(price));
";

/// The events with these numbers, as JSON Lines. Each depends on its number alone.
pub fn events(numbers: Range<u64>) -> String {
    numbers.fold(String::new(), |mut lines, n| {
        let mut chance = fastrand::Rng::with_seed(n);
        let (ts, sym) = (1_767_225_600_000 + n * 100 + chance.u64(..900), chance.u8(..12));
        let (trader, price, qty) = (chance.u8(..40), chance.u8(1..100), chance.u16(1..=1000));
        _ = writeln!(lines, r#"{{"ts":{ts},"n":{n},"sym":"S{sym}","trader":{trader},"price":{price},"qty":{qty}}}"#);
        lines
    })
}

impl System {
    /// What `run` prints for the first `count` events.
    pub fn alerts_of_run(&self, rules: &str, count: u64) -> Vec<String> {
        self.write("run.sql", rules);
        self.write("all.jsonl", events(0..count));
        let run = self.run("run run.sql --input trades=all.jsonl --at-end hold").expect(0, &[]);
        assert!(!run.stdout.is_empty());
        run.stdout.lines().map(Into::into).collect()
    }
}
