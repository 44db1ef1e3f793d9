//! The rows that wait for the watermark, in order of time and then of arrival.

use std::cmp::Ordering;

use epzilla_model::{KeyHash, Time};
use serde::{Deserialize, Serialize};

use super::queue::Queue;
use crate::row::Row;

pub type Inbox = Queue<Waiting>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub time: Time,
    pub port: usize,
    pub hash: KeyHash,
    pub row: Row,
}

impl Ord for Waiting {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let ties = || (self.row.stamp.rank, self.port).cmp(&(other.row.stamp.rank, other.port));
        self.time.cmp(&other.time).then_with(ties)
    }
}

impl PartialOrd for Waiting {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Waiting {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Waiting {}

impl Inbox {
    #[inline(always)]
    pub fn next_time(&self) -> Option<Time> {
        self.first().map(|waiting| waiting.time)
    }
}
