//! A run of items of the alert log, as it is stored and copied. Accumulators agree on the items, not on where pages
//! end.

use epzilla_alerts::Item;
use epzilla_model::{Position, Time};
use serde::{Deserialize, Serialize};

use crate::merge::{Progress, weight};

/// A page ends once its items weigh this much.
pub const PAGE_BYTES: usize = 256 << 10;

/// One without items only moves the progress. The default is what precedes all others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// The items before it, since the system began.
    pub first: u64,
    /// Those are all before this position, and the last of them just before it.
    pub since: Position,
    /// When it was first written.
    pub time: Time,
    #[serde(with = "epzilla_alerts::page")]
    pub items: Vec<(Position, Item)>,
    /// After its items.
    pub progress: Progress,
}

impl Default for Page {
    fn default() -> Self {
        Self { first: 0, since: Position(0), time: Time(0), items: Vec::new(), progress: Progress::default() }
    }
}

impl Page {
    pub fn end(&self) -> u64 {
        self.first + self.items.len() as u64
    }

    pub fn followed_by(&self, items: Vec<(Position, Item)>, progress: Progress, time: Time) -> Self {
        let since = self.items.last().map_or(self.since, |(position, _)| position.plus(1));
        Self { first: self.end(), since, time, items, progress }
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.items.iter().map(|(_, item)| weight(item)).sum::<usize>()
    }
}

/// Where a reader starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seek {
    /// After this many items.
    Count(u64),
    Position(Position),
}

impl Seek {
    /// Whether none of the wanted items is before the page. The last such page has the first of them, if any page has.
    pub fn may_start_at(self, page: &Page) -> bool {
        match self {
            Self::Count(count) => page.first <= count,
            Self::Position(position) => page.since <= position,
        }
    }

    /// The page's items from here on, each with the count after it.
    pub fn items(self, page: &Page) -> impl Iterator<Item = (u64, &Item)> {
        let skipped = match self {
            Self::Count(count) => count.saturating_sub(page.first) as usize,
            Self::Position(position) => page.items.partition_point(|(own, _)| *own < position),
        };
        (page.first + 1..).zip(page.items.iter().map(|(_, item)| item)).skip(skipped)
    }
}
