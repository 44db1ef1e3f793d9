//! Keeps each sink's place in the alerts, each source's in its broker, and the place of each file that is followed.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_catalog::{Catalog, Delivery, Input, Refused, Row, Sink, Table, Write};
use epzilla_model::{Digest, Name, Time};
use epzilla_protocol::connectors::Offsets;
use epzilla_protocol::ingest::{PlaceChange, STALE_PLACE};

use super::{Content, StateMachine};

/// For one stream. Senders forget the files that have gone, so this only bounds what senders that have gone leave.
const MOST_PLACES: usize = 100_000;

/// Each with the time at which it was last written.
pub(super) type Places = BTreeMap<Digest, (Time, Bytes)>;

impl StateMachine {
    pub fn offsets(&self, input: &Name) -> Offsets {
        self.offsets.get(input).map(|(_, offsets)| offsets.clone()).unwrap_or_default()
    }

    pub fn places(&self, input: &Name) -> Vec<(Digest, Bytes)> {
        let places = self.places.get(input).into_iter().flat_map(|(_, places)| places);
        places.map(|(id, (_, place))| (*id, place.clone())).collect()
    }

    /// A batch from a broker or a followed file is taken only right after the one that it follows, whoever has read the
    /// two.
    pub(super) fn check_bookmark(&self, content: &Content) -> Result<(), String> {
        let stored = |id| self.places.get(&content.target).and_then(|(_, places)| places.get(id));
        if content.bookmark.as_ref().is_some_and(|it| it.follows != self.offsets(&content.target).digest()) {
            Err("another reader of the broker has come first".into())
        } else if content.places.iter().any(|it| it.follows != stored(&it.id).map(|(_, it)| Digest::of_bytes(it))) {
            Err(STALE_PLACE.into())
        } else {
            Ok(())
        }
    }

    pub(super) fn keep_bookmark(&mut self, content: &Content) {
        if let Some(bookmark) = &content.bookmark {
            self.offsets.insert(content.target.clone(), (content.created, bookmark.offsets.clone()));
        }
        for PlaceChange { id, place, .. } in &content.places {
            let (_, places) = self.places.entry(content.target.clone()).or_insert((content.created, Places::new()));
            match place {
                Some(place) => places.insert(*id, (self.arrival, place.clone())),
                None => places.remove(id),
            };
            if places.len() > MOST_PLACES
                && let Some((_, oldest)) = places.iter().map(|(id, (written, _))| (*written, *id)).min()
            {
                places.remove(&oldest);
            }
        }
    }

    /// A new sink starts here, and what is dropped leaves nothing.
    pub(super) fn follow_connectors(&mut self) {
        let (catalog, position) = (&self.catalog, self.position);
        keep_present(&mut self.offsets, catalog);
        keep_present(&mut self.places, catalog);
        keep_present(&mut self.coverage, catalog);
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
            settled: Vec::new(),
            silenced: 0,
        };
        let (gone, new) = (Vec::from_iter(gone.map(|row| &row.sink)), Vec::from_iter(new));
        let ended = gone.iter().copied().chain(new.iter().map(|sink| &sink.name));
        let refused = ended.flat_map(|sink| Refused::of_sink(catalog, sink));
        let mut writes =
            Vec::from_iter(refused.map(|row| Write::Delete(Table::Refused, Refused::key(&row.sink, &row.id))));
        writes.extend(gone.iter().map(|&sink| Write::Delete(Table::Delivery, sink.into())));
        writes.extend(new.iter().map(|sink| Write::Put(start(sink).into_record())));
        if !writes.is_empty() {
            self.catalog.write(&writes);
        }
    }
}

fn keep_present<T>(by_input: &mut BTreeMap<Name, (u64, T)>, catalog: &Catalog) {
    by_input.retain(|name, (created, _)| catalog.get(name).is_some_and(|input: &Input| input.created == *created));
}
