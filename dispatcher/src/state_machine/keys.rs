//! What batches that stand alone were told, by their ids. Unlike producers they are many, so the oldest make room.

use std::collections::{BTreeMap, VecDeque};

use epzilla_common::ProducerId;
use serde::{Deserialize, Serialize};

use super::{Receipt, StateMachine};

const MOST_KEYS: usize = 131_072;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Keys {
    receipts: BTreeMap<ProducerId, Receipt>,
    oldest_first: VecDeque<ProducerId>,
}

impl StateMachine {
    /// Whether it remembers having taken the batch that stands alone under this id.
    pub fn has_taken(&self, id: ProducerId) -> bool {
        self.keys.get(id).is_some()
    }
}

impl Keys {
    pub fn get(&self, id: ProducerId) -> Option<&Receipt> {
        self.receipts.get(&id)
    }

    /// A refused batch has had no effect, so it may be tried again.
    pub fn record(&mut self, id: ProducerId, receipt: Receipt) {
        if matches!(receipt, Receipt::Taken { .. }) {
            self.receipts.insert(id, receipt);
            self.oldest_first.push_back(id);
        }
        if self.oldest_first.len() > MOST_KEYS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.receipts.remove(&oldest);
        }
    }
}
