//! Keeps a row for each sink's place in the alerts.

use epzilla_catalog::{Delivery, Refused, Resent, Row, Sink, Table, Write};

use super::StateMachine;

impl StateMachine {
    /// A new sink starts here, and one that is dropped leaves nothing.
    pub(super) fn follow_sinks(&mut self) {
        let (catalog, position) = (&self.catalog, self.position);
        let gone = catalog.all::<Delivery>().filter(|row| catalog.get::<Sink>(&row.sink).is_none());
        let new = catalog
            .all::<Sink>()
            .filter(|sink| catalog.get(&sink.name).is_none_or(|row: &Delivery| row.created != sink.created));
        let start = |sink: &Sink| Delivery::new(sink.name.clone(), sink.created, position);
        let (gone, new) = (Vec::from_iter(gone.map(|row| &row.sink)), Vec::from_iter(new));
        let ended = gone.iter().copied().chain(new.iter().map(|sink| &sink.name));
        let refused = ended.clone().flat_map(|sink| Refused::of_sink(catalog, sink));
        let mut writes =
            Vec::from_iter(refused.map(|row| Write::Delete(Table::Refused, Refused::key(&row.sink, &row.id))));
        let resent = ended.filter(|sink| catalog.get::<Resent>(*sink).is_some());
        writes.extend(resent.map(|sink| Write::Delete(Table::Resent, sink.into())));
        writes.extend(gone.iter().map(|&sink| Write::Delete(Table::Delivery, sink.into())));
        writes.extend(new.iter().map(|sink| Write::Put(start(sink).into_record())));
        if !writes.is_empty() {
            self.catalog.write(&writes);
        }
    }
}
