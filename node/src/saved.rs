//! The parts that this node has saved, until their checkpoints are complete.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_common::LogIndex;
use epzilla_common::host::Host;
use epzilla_engine::TableRows;
use epzilla_protocol::checkpoint::{Held, Part};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::watch;

use crate::compute::{SavedLayer, SavedTable};

/// Twice as many barriers as can be pending, since this node may hear late of a complete checkpoint.
const MOST_BARRIERS: usize = 8;

/// It is made when it is first awaited.
type Lazy = Shared<BoxFuture<'static, Bytes>>;

#[derive(Default)]
pub struct SavedParts(watch::Sender<BTreeMap<LogIndex, BTreeMap<Part, Arc<SavedPart>>>>);

pub struct SavedPart {
    whole: Option<Lazy>,
    /// With the checkpoint that it goes on top of.
    on_top: Option<(LogIndex, Lazy)>,
    pub rows: Option<TableRows>,
}

impl SavedPart {
    /// For a reader that has the part as of `held`, and whether it goes on top of that. `None` if it has only a layer
    /// that needs a later one.
    pub async fn layer(&self, held: Option<Held>) -> Option<(Bytes, bool)> {
        // Layers that are larger than a table is in memory consist mostly of rows that have gone.
        let held = held.filter(|held| self.rows.as_ref().is_none_or(|rows| held.bytes <= rows.bytes() as u64));
        match &self.on_top {
            Some((base, layer)) if held.is_some_and(|held| held.barrier >= *base) => Some((layer.clone().await, true)),
            _ => Some((self.whole.clone()?.await, false)),
        }
    }
}

impl SavedParts {
    /// Waits until it has it.
    pub async fn get(&self, barrier: LogIndex, part: Part) -> Arc<SavedPart> {
        let mut saved = self.0.subscribe();
        loop {
            if let Some(found) = saved.borrow_and_update().get(&barrier).and_then(|parts| parts.get(&part)) {
                return found.clone();
            }
            if saved.changed().await.is_err() {
                return pending().await;
            }
        }
    }

    pub fn keep(&self, barrier: LogIndex, part: Part, SavedLayer { bytes, base }: SavedLayer) {
        let layer = std::future::ready(bytes).boxed().shared();
        let (whole, on_top) = (Some(layer.clone()).filter(|_| base.is_none()), base.map(|base| (base, layer)));
        self.insert(barrier, part, SavedPart { whole, on_top, rows: None });
    }

    pub fn keep_table(&self, host: &Host, SavedTable { barrier, version, rows, base }: SavedTable) {
        let encoded = |since| {
            let (host, rows) = (host.clone(), rows.clone());
            async move { host.work(move || Bytes::from(rows.seal(since))).await }.boxed().shared()
        };
        let (whole, on_top) = (Some(encoded(0)), base.map(|(base, written)| (base, encoded(written))));
        self.insert(barrier, Part::Table(version.table_id()), SavedPart { whole, on_top, rows: Some(rows) });
    }

    /// One that is there already may be being read.
    fn insert(&self, barrier: LogIndex, part: Part, saved: SavedPart) {
        self.0.send_modify(|all| {
            all.entry(barrier).or_default().entry(part).or_insert_with(|| Arc::new(saved));
            if all.len() > MOST_BARRIERS {
                all.pop_first();
            }
        });
    }

    /// The checkpoint at this barrier is complete.
    pub fn forget(&self, complete: LogIndex) {
        self.0.send_modify(|saved| saved.retain(|barrier, _| *barrier > complete));
    }
}
