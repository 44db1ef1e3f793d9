//! Made-up card payments in four cities and online, with some fraud among them.
//!
//! Most cards pay at home. Now and then a stolen number is tried in several web shops, or a copy of a card pays far away.
//! The holder confirms a large payment within seconds, unless it is not theirs or the bank's app delivers that late.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use fastrand::Rng;
use serde_json::{Value, json};

pub const STEP_MS: i64 = 250;
/// The fraud team's own, with which it tests the rules.
pub const TEST_CARD: &str = "4000-0000";

const SECOND_MS: i64 = 1_000;
const MINUTE_MS: i64 = 60 * SECOND_MS;
const DAY_MS: i64 = 24 * 60 * MINUTE_MS;
const CARDS: u32 = 50_000;
/// Those of each city.
const SHOPS: [[&str; 2]; 4] = [
    ["Canal Bakery", "Tulip Cycles"],
    ["Tram Stop Cafe", "Tagus Market"],
    ["Fjord Outfitters", "Harbour Kiosk"],
    ["Old Town Books", "Ring Pharmacy"],
];
const WEB_SHOPS: [&str; 6] =
    ["ebooks.example", "games.example", "music.example", "photos.example", "recipes.example", "tickets.example"];
/// In cents, as the rule `unconfirmed` has it.
const CONFIRMED_FROM: u32 = 10_000;

pub struct Traffic {
    chance: Rng,
    payments: u64,
    /// Where the history ends. Nothing in it is late.
    start_ms: i64,
    /// The events that are to come, each with its stream, by when they arrive.
    due: BTreeMap<i64, Vec<(&'static str, Value)>>,
}

impl Traffic {
    /// Just after the start two events come late: one withdraws an alert, and one adds one.
    pub fn new(start_ms: i64) -> Self {
        let mut traffic = Self { chance: Rng::with_seed(1), payments: 2, start_ms, due: BTreeMap::new() };
        let (paid_ms, late_ms) = (start_ms - MINUTE_MS, start_ms + 5 * SECOND_MS);
        traffic.add(paid_ms, "payments", payment(paid_ms, 1, &card(4), SHOPS[0][1], 34_900));
        traffic.add(late_ms, "confirmations", json!({"ts": paid_ms + 9 * SECOND_MS, "payment": 1}));
        traffic.add(late_ms, "payments", payment(paid_ms + 30 * SECOND_MS, 2, &card(4), SHOPS[1][1], 8_750));
        traffic
    }

    /// Starts what happens in one step, and gives the events that have arrived by then.
    pub fn step(&mut self, now_ms: i64) -> impl Iterator<Item = (&'static str, Value)> + use<> {
        // Shops are busiest in the afternoon, and thieves at night.
        let daylight = -(TAU * ((now_ms - DAY_MS / 8) % DAY_MS) as f64 / DAY_MS as f64).cos();
        if self.happens_every(0.5 / (1.0 + 0.6 * daylight)) {
            self.shop(now_ms);
        }
        if self.happens_every(120.0 / (1.0 - 0.7 * daylight)) {
            self.test_card(now_ms);
        }
        if self.happens_every(300.0) {
            self.copy_card(now_ms);
        }
        if self.happens_every(600.0) {
            let mut unreadable = payment(now_ms, 0, &card(2), SHOPS[2][1], 0);
            unreadable["amount"] = "12,50 kr".into();
            self.add(now_ms, "payments", unreadable);
        }
        let later = self.due.split_off(&(now_ms + 1));
        std::mem::replace(&mut self.due, later).into_values().flatten()
    }

    /// What a card terminal tells syslog in this step, if anything.
    pub fn terminal_message(&mut self) -> Option<String> {
        let text = if self.chance.u8(..50) == 0 { "tamper switch open" } else { "self-test passed" };
        self.happens_every(2.0).then(|| format!("terminal-{} pos - - - {text}", self.chance.u8(1..=8)))
    }

    fn happens_every(&mut self, seconds: f64) -> bool {
        self.chance.f64() * seconds * (SECOND_MS as f64) < STEP_MS as f64
    }

    fn shop(&mut self, now_ms: i64) {
        let holder = self.chance.u32(1..CARDS);
        let shop = match self.chance.usize(..3) {
            2 => WEB_SHOPS[self.chance.usize(..WEB_SHOPS.len())],
            nth => SHOPS[holder as usize % SHOPS.len()][nth],
        };
        let cents = (300.0 + 2_000.0 * (self.chance.f64() + 0.0002).powf(-0.6) * self.chance.f64()) as u32;
        self.pay(now_ms, &card(holder), shop, cents);
    }

    fn test_card(&mut self, now_ms: i64) {
        let card = if self.chance.u8(..12) == 0 { TEST_CARD.into() } else { card(self.chance.u32(1..CARDS)) };
        let (mut shops, mut time_ms) = (WEB_SHOPS, now_ms);
        self.chance.shuffle(&mut shops);
        for shop in &shops[..self.chance.usize(3..=5)] {
            let cents = self.chance.u32(49..200);
            self.pay(time_ms, &card, shop, cents);
            time_ms += self.chance.i64(5 * SECOND_MS..40 * SECOND_MS);
        }
    }

    fn copy_card(&mut self, now_ms: i64) {
        let (holder, cents) = (self.chance.u32(1..CARDS), self.chance.u32(6_000..CONFIRMED_FROM));
        let (elsewhere, later_ms) = (holder as usize + self.chance.usize(1..4), self.chance.i64(1..15) * MINUTE_MS);
        self.pay(now_ms, &card(holder), SHOPS[holder as usize % SHOPS.len()][0], cents / 17);
        self.pay(now_ms + later_ms, &card(holder), SHOPS[elsewhere % SHOPS.len()][1], cents);
    }

    fn pay(&mut self, time_ms: i64, card: &str, shop: &str, cents: u32) {
        self.payments += 1;
        let id = self.payments;
        self.add(time_ms, "payments", payment(time_ms, id, card, shop, cents));
        if cents >= CONFIRMED_FROM && self.chance.u8(..20) > 0 {
            let confirmed_ms = time_ms + self.chance.i64(3 * SECOND_MS..15 * SECOND_MS);
            let is_late = time_ms >= self.start_ms && self.chance.u8(..8) == 0;
            let arrives_ms = confirmed_ms + if is_late { 45 * SECOND_MS } else { 0 };
            self.add(arrives_ms, "confirmations", json!({"ts": confirmed_ms, "payment": id}));
        }
    }

    fn add(&mut self, arrives_ms: i64, stream: &'static str, event: Value) {
        self.due.entry(arrives_ms).or_default().push((stream, event));
    }
}

fn payment(time_ms: i64, id: u64, card: &str, shop: &str, cents: u32) -> Value {
    json!({"ts": time_ms, "id": id, "card": card, "shop": shop, "amount": f64::from(cents) / 100.0})
}

fn card(holder: u32) -> String {
    format!("{}-{:04}", 4_000 + holder / 10_000, holder % 10_000)
}
