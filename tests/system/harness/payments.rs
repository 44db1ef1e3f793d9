//! Payments by card, for the tests of changing rules.

pub const STREAM: &str = "CREATE STREAM payments (ts TIMESTAMP, card VARCHAR, amount DECIMAL(12, 2), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);";
pub const SPENT: &str = "CREATE VIEW spent AS SELECT ts, card,
    sum(amount) OVER (PARTITION BY card ORDER BY ts RANGE INTERVAL '30' DAY PRECEDING) AS s FROM payments;";

/// It has the stream and the view too.
pub fn over(bound: u32) -> String {
    format!("{STREAM}{SPENT} CREATE TRIGGER big WITH (level = 'high') AS SELECT card, s FROM spent WHERE s > {bound};")
}

/// So many seconds into the year.
pub fn time(second: u32) -> String {
    format!("2026-01-01T{:02}:{:02}:{:02}Z", second / 3_600, second / 60 % 60, second % 60)
}

pub fn event(second: u32, card: &str, amount: i32) -> String {
    format!("{{\"ts\":\"{}\",\"card\":\"{card}\",\"amount\":{amount}}}\n", time(second))
}

impl super::System {
    #[track_caller]
    pub fn pay(&self, payments: &[(u32, &str, i32)]) {
        self.send(
            "payments",
            &String::from_iter(payments.iter().map(|&(second, card, amount)| event(second, card, amount))),
        );
    }

    #[track_caller]
    pub fn advance(&self, second: u32) {
        self.ok(&format!("advance --stream payments {}", time(second)));
    }

    pub fn query(&self, sql: &str, flags: &str) -> crate::sandbox::Finished {
        crate::sandbox::Finished::of(self.client(&format!("query {flags}")).arg(sql))
    }

    /// One whose log no longer has the payment of 70 by the card `old` at second 0.
    pub fn with_short_log(rules: &str) -> Self {
        let system =
            Self::with_settings("retain = '0s'\n[log]\ncheckpoint_every = '100ms'\nsegment_size = '1KiB'").started("");
        system.apply(rules);
        system.pay(&[(0, "old", 70), (10, "other", 0)]);
        system.cut_past("old");
        system
    }

    /// Fills such a log until it no longer has that card's payments.
    pub fn cut_past(&self, card: &str) {
        super::wait_until("the log is cut", || {
            self.pay(&[(10, "other", 0); 20]);
            let query = self.query(&format!("SELECT card FROM payments WHERE card = '{card}'"), "");
            query.stderr.contains("no longer has") && query.stdout.is_empty()
        });
    }
}
