//! Keeps each sink's place in the alerts, and each stream's in its broker.

use epzilla_catalog::{Delivery, Row, Sink, Table, Write};
use epzilla_model::Name;
use epzilla_protocol::connectors::Offsets;

use super::{Content, StateMachine};

impl StateMachine {
    pub fn offsets(&self, stream: &Name) -> Offsets {
        let kept = self
            .offsets
            .get(stream)
            .filter(|(created, _)| self.streams.get(stream).is_some_and(|it| it.created == *created));
        kept.map(|(_, offsets)| offsets.clone()).unwrap_or_default()
    }

    /// A batch from a broker is taken only right after the one that it follows, whoever has read the two.
    pub(super) fn check_bookmark(&self, content: &Content) -> Result<(), String> {
        let is_stale = content.bookmark.as_ref().is_some_and(|it| it.follows != self.offsets(&content.target).digest());
        if is_stale { Err("another reader of the broker has come first".into()) } else { Ok(()) }
    }

    pub(super) fn keep_bookmark(&mut self, content: &Content) {
        if let Some(bookmark) = &content.bookmark {
            self.offsets.insert(content.target.clone(), (content.created, bookmark.offsets.clone()));
        }
    }

    /// A new sink starts here, and what is dropped leaves nothing.
    pub(super) fn follow_connectors(&mut self) {
        self.offsets.retain(|stream, _| self.streams.contains_key(stream));
        let (catalog, position) = (&self.catalog, self.position);
        let gone = catalog.all::<Delivery>().filter(|row| catalog.get::<Sink>(&row.sink).is_none());
        let new = catalog
            .all::<Sink>()
            .filter(|sink| catalog.get(&sink.name).is_none_or(|row: &Delivery| row.created != sink.created));
        let start = |sink: &Sink| Delivery {
            sink: sink.name.clone(),
            created: sink.created,
            position,
            cursor: None,
            delivered: 0,
        };
        let deletes = gone.map(|row| Write::Delete(Table::Delivery, (&row.sink).into()));
        let writes: Vec<_> = deletes.chain(new.map(|sink| Write::Put(start(sink).into_record()))).collect();
        if !writes.is_empty() {
            self.catalog.write(&writes);
        }
    }
}
