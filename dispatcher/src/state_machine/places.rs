//! Keeps the place of each file that is followed.

use std::collections::BTreeMap;

use bytes::Bytes;
use epzilla_model::{Digest, Name, Time};
use epzilla_protocol::ingest::{PlaceChange, STALE_PLACE};

use super::{Content, StateMachine};

/// For one stream. Senders forget the files that have gone, so this only bounds what senders that have gone leave.
const MOST_PLACES: usize = 100_000;

/// Each with the time at which it was last written.
pub(super) type Places = BTreeMap<Digest, (Time, Bytes)>;

impl StateMachine {
    pub fn places(&self, input: &Name) -> Vec<(Digest, Bytes)> {
        let places = self.places.get(input).into_iter().flat_map(|(_, places)| places);
        places.map(|(id, (_, place))| (*id, place.clone())).collect()
    }

    /// A batch from a followed file is taken only right after the one that it follows, whoever has read the two.
    pub(super) fn check_places(&self, content: &Content) -> Result<(), String> {
        let stored = |id| self.places.get(&content.target).and_then(|(_, places)| places.get(id));
        if content.places.iter().any(|it| it.follows != stored(&it.id).map(|(_, it)| Digest::of_bytes(it))) {
            return Err(STALE_PLACE.into());
        }
        Ok(())
    }

    pub(super) fn keep_places(&mut self, content: &Content) {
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
}
