//! How an event finds the key slots that need it.

use serde::{Deserialize, Serialize};

use crate::{Batch, KeyHash, Slot, SlotRange, Stage};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Route<Column> {
    /// To the slot of its ordinal, which answers for what it gives without any state.
    Event,
    /// To the slot of the values in these columns.
    Key(Vec<Column>),
    /// To all, since its key is computed.
    Everywhere,
}

impl<Column> Route<Column> {
    /// The same in other terms. `rename` gives `None` for a column that has no equal there.
    pub fn through<Other>(&self, rename: impl Fn(&Column) -> Option<Other>) -> Route<Other> {
        match self {
            Self::Event => Route::Event,
            Self::Key(columns) => {
                columns.iter().map(rename).collect::<Option<_>>().map_or(Route::Everywhere, Route::Key)
            }
            Self::Everywhere => Route::Everywhere,
        }
    }
}

impl Batch {
    /// For each row, whether any route leads it into `slots`. `ordinal` is that of the first.
    pub fn routed(&self, routes: &[(Stage, Route<usize>)], slots: SlotRange, ordinal: u64) -> Vec<bool> {
        let (mut is_needed, mut key) = (vec![false; self.len()], Vec::new());
        for (stage, route) in routes {
            for (row, is_needed) in is_needed.iter_mut().enumerate().filter(|(_, is_needed)| !**is_needed) {
                *is_needed = match route {
                    Route::Everywhere => true,
                    Route::Event => slots.contains(stage.slot(Slot::of_event(ordinal + row as u64))),
                    Route::Key(columns) => {
                        key.clear();
                        columns.iter().filter_map(|&at| self.columns.get(at)).for_each(|it| key.push(it.get(row)));
                        slots.contains(stage.slot(KeyHash::of(&key).slot()))
                    }
                };
            }
        }
        is_needed
    }
}
