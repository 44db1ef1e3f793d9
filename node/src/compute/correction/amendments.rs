//! Where the alerts that were given are not those that a rehearsal of the log takes to have been.

use std::collections::BTreeMap;

use epzilla_model::{Alert, Digest, KeyHash, Name, Position, Time};
use serde::{Deserialize, Serialize};

/// The times and lineages of one key's rows.
pub type Reserved = Vec<(Time, Digest)>;
/// As `Passes::reserved`, by the state of the `SUPPRESS`.
pub type Reservations = BTreeMap<Digest, BTreeMap<KeyHash, Reserved>>;

/// It is kept in checkpoints, for as long as a late event can concern the rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Amendments {
    /// By the id that a row has at first.
    fates: BTreeMap<Digest, Amended<Fate>>,
    reserved: BTreeMap<(Digest, KeyHash), Amended<Reserved>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Amended<T> {
    definition: Name,
    /// Of the row, and of the amendment.
    time: Time,
    at: Position,
    what: T,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Fate {
    /// Whether it has been given, and not withdrawn since.
    stands: bool,
    withdrawals: u64,
}

impl Amendments {
    /// Of two about the same thing, the later counts.
    pub fn merge(&mut self, other: &Self) {
        fn merge<K: Ord + Copy, T: Clone>(own: &mut BTreeMap<K, Amended<T>>, other: &BTreeMap<K, Amended<T>>) {
            for (key, amended) in other {
                if own.get(key).is_none_or(|known| known.at < amended.at) {
                    own.insert(*key, amended.clone());
                }
            }
        }
        merge(&mut self.fates, &other.fates);
        merge(&mut self.reserved, &other.reserved);
    }

    pub fn forget(&mut self, is_over: impl Fn(&Name, Time) -> bool) {
        self.fates.retain(|_, it| !is_over(&it.definition, it.time));
        self.reserved.retain(|_, it| !is_over(&it.definition, it.time));
    }

    /// Whether a correction has added or withdrawn it.
    pub fn knows(&self, alert: &Alert) -> bool {
        self.fates.contains_key(&alert.id())
    }

    /// A row that holds again after it was withdrawn gets another, since a reader may drop an id that it has seen.
    pub fn id_of(&self, alert: &Alert) -> Digest {
        let id = alert.id();
        self.fates.get(&id).filter(|it| it.what.withdrawals > 0).map_or(id, |it| id.nth(it.what.withdrawals))
    }

    /// Notes whether a row has been given. `seems` is what a rehearsal would take for true.
    pub fn note(&mut self, alert: &Alert, stands: bool, seems: bool) {
        let known = self.fates.get(&alert.id()).map(|it| it.what);
        if known.is_some() || stands != seems {
            self.set(alert, Fate { stands, ..known.unwrap_or_default() });
        }
    }

    /// Of a row that no longer holds, and that a rehearsal has given at `rehearsed_at`. Gives the id to withdraw, if it stands.
    pub fn withdraw(&mut self, alert: &Alert, rehearsed_at: Position, seems_given: bool) -> Option<Digest> {
        let (known, id) = (self.fates.get(&alert.id()), self.id_of(alert));
        let withdrawals = known.map_or(0, |it| it.what.withdrawals) + 1;
        // It may have become final since it was last amended, and in any shard.
        let stands = known.filter(|it| it.at >= rehearsed_at).map_or(seems_given, |it| it.what.stands);
        stands.then(|| self.set(alert, Fate { stands: false, withdrawals }))?;
        Some(id)
    }

    fn set(&mut self, alert: &Alert, what: Fate) {
        let (definition, time) = (alert.trigger.name.clone(), alert.time.unwrap_or(Time::END));
        self.fates.insert(alert.id(), Amended { definition, time, at: alert.position, what });
    }

    pub fn reservations(&self) -> Reservations {
        let mut all = Reservations::new();
        for ((state, key), it) in &self.reserved {
            all.entry(*state).or_default().insert(*key, it.what.clone());
        }
        all
    }

    /// All that a key now has.
    pub fn reserve(&mut self, place: (Digest, KeyHash), what: Reserved, definition: Name, at: Position) {
        let known = self.reserved.get(&place).filter(|known| known.what != what).map(|known| known.time);
        if known.is_some() || !self.reserved.contains_key(&place) {
            let time = what.iter().map(|(time, _)| *time).chain(known).max().unwrap_or(Time::START);
            self.reserved.insert(place, Amended { definition, time, at, what });
        }
    }
}
