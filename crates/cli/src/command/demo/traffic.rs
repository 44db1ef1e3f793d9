//! Made-up cars that pass cameras. Now and then one speeds, one stays in the tunnel, or a road jams.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

/// Each road's two cameras.
const ROADS: [[&str; 2]; 4] = [["N1", "N2"], ["S1", "S2"], ["H1", "H2"], ["T-IN", "T-OUT"]];
const JAM_MOVES_EVERY_MS: i64 = 45_000;

pub struct Traffic {
    chance: Rng,
    /// The sightings that are to come, by their time.
    due: BTreeMap<i64, Vec<Value>>,
}

impl Default for Traffic {
    fn default() -> Self {
        Self { chance: Rng::with_seed(1), due: BTreeMap::new() }
    }
}

impl Traffic {
    /// Starts some cars, and gives the sightings up to now.
    pub fn step(&mut self, now_ms: i64) -> Vec<Value> {
        (0..self.chance.u8(6..14)).for_each(|_| self.start_car(now_ms));
        let later = self.due.split_off(&(now_ms + 1));
        let mut sightings: Vec<_> = std::mem::replace(&mut self.due, later).into_values().flatten().collect();
        sightings.extend(
            (self.chance.u8(..40) == 0).then(|| json!({"ts": now_ms, "camera": "H2", "plate": null, "speed": 48})),
        );
        sightings
    }

    fn start_car(&mut self, now_ms: i64) {
        let (road, chance) = (self.chance.usize(..ROADS.len()), &mut self.chance);
        let plate = format!("{}{}-{}", chance.uppercase(), chance.uppercase(), chance.u32(1_000..10_000));
        let is_jammed = (now_ms / JAM_MOVES_EVERY_MS) as usize % ROADS.len() == road;
        let speed = match chance.u8(..100) {
            _ if is_jammed => chance.u8(4..20),
            0 => chance.u8(125..170),
            _ => chance.u8(55..100),
        };
        let [first, second] = ROADS[road];
        let again = (is_jammed && chance.u8(..8) == 0).then(|| (chance.i64(5_000..10_000), first));
        let leaving = (chance.u8(..200) > 0).then(|| (chance.i64(10_000..15_000), second));
        for (after_ms, camera) in [(0, first)].into_iter().chain(again).chain(leaving) {
            let ts = now_ms + after_ms;
            self.due.entry(ts).or_default().push(json!({"ts": ts, "camera": camera, "plate": plate, "speed": speed}));
        }
    }
}
