//! Estimates how many different values there are, from the least of their hashes.
//!
//! Hashes are spread evenly. So if the 4,096th least lies at a hundredth of their range, there are about 409,600.

use std::collections::BTreeSet;

use epzilla_model::{KeyHash, Value};
use serde::{Deserialize, Serialize};

/// Below this the count is exact. Above, its standard error is 1.6%.
const KEPT: usize = 4_096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sketch(BTreeSet<u64>);

impl Sketch {
    pub fn add(&mut self, value: &Value) {
        if self.0.insert(KeyHash::of([value]).0) && self.0.len() > KEPT {
            self.0.pop_last();
        }
    }

    pub fn estimate(&self) -> i64 {
        match self.0.last().filter(|_| self.0.len() == KEPT) {
            Some(&last) => (((KEPT as u128 - 1) << 64) / u128::from(last)).max(KEPT as u128) as i64,
            None => self.0.len() as i64,
        }
    }

    /// In values of the usual size, of which one takes as much room as eight hashes.
    pub fn held(&self) -> usize {
        self.0.len().div_ceil(8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_values_are_counted_exactly_and_many_closely_in_bounded_room() {
        let mut sketch = Sketch::default();
        (0..8_000).for_each(|number| sketch.add(&Value::BigInt(number / 2)));
        assert_eq!(sketch.estimate(), 4_000);
        (0..200_000).for_each(|number| sketch.add(&Value::BigInt(number)));
        assert!((190_000..210_000).contains(&sketch.estimate()) && sketch.0.len() == KEPT, "{}", sketch.estimate());
    }
}
