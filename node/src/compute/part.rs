//! A shard's part of a checkpoint: the engine's pieces, and what the node knows of its definitions besides.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use bytes::Bytes;
use epzilla_catalog::{Counts, Quarantine, Versions};
use epzilla_common::LogIndex;
use epzilla_engine::{Saving, StateLayer, StatePiece, TextGauge};
use epzilla_model::codec::{self, Envelope, tagged};
use epzilla_model::{Digest, Name, Position, Slot, SlotRange, Time};
use serde::{Deserialize, Serialize};

use super::Error;
use super::assignment::Routes;
use super::correction::Amendments;

const PART: Envelope = Envelope { what: "a shard's part of a checkpoint", magic: *b"EPZP", version: 2 };

/// Room that is set aside when a part is sealed, so that its bytes need not double.
const PIECE_FRAME_BYTES: usize = 16;
const NOTES_BYTES: usize = 4 << 10;

/// What a part has besides the engine's state.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    /// By folded name, without those that have given nothing.
    pub counts: BTreeMap<Name, Counts>,
    /// The definitions that could not be restored, until the log says so too. The part has no state for them.
    pub stopped: Vec<Quarantine>,
    /// The definitions whose state is with a background run.
    pub absent: Versions,
    /// In a background run's part, those whose state it has.
    pub supplies: Versions,
    /// With these two, an instance that starts from here counts bytes and work as one that has gone on.
    pub gauges: BTreeMap<Digest, TextGauge>,
    pub routes: Routes,
    /// The latest time of a backfilled event.
    pub backfilled: Option<Time>,
    #[serde(default)]
    pub amendments: Amendments,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    position: Position,
    slots: SlotRange,
    pieces: Vec<(Option<Slot>, Bytes)>,
    carried: BTreeSet<Digest>,
    notes: Notes,
}

impl Stored {
    fn open(part: &[u8]) -> Result<Self, codec::Error> {
        match PART.unseal(part)? {
            (1, content) => {
                let (position, (first, last), pieces, counts): (_, _, _, BTreeMap<Name, (u64, u64)>) =
                    codec::decode(content)?;
                let counts = counts.into_iter().map(|(name, (alerts, rejects))| (name, Counts { alerts, rejects }));
                Ok(Self {
                    position,
                    slots: SlotRange::of_keys(first, last),
                    pieces,
                    carried: BTreeSet::new(),
                    notes: Notes { counts: counts.collect(), ..Notes::default() },
                })
            }
            (_, content) => tagged::decode(content),
        }
    }
}

/// Sealing takes long, and any thread can do it.
pub enum Unsealed {
    Sealed(Bytes),
    Draft { saving: Box<Saving>, slots: SlotRange, notes: Box<Notes>, base: Option<LogIndex> },
}

pub struct SavedLayer {
    pub bytes: Bytes,
    /// It goes on top of the part at this barrier or at a later one. Without one it is whole.
    pub base: Option<LogIndex>,
}

impl Unsealed {
    pub fn seal(self) -> SavedLayer {
        match self {
            Self::Sealed(bytes) => SavedLayer { bytes, base: None },
            Self::Draft { saving, slots, notes, base } => {
                SavedLayer { bytes: seal(saving.position(), slots, saving.layer(), *notes), base }
            }
        }
    }
}

pub fn seal(position: Position, slots: SlotRange, StateLayer { pieces, carried }: StateLayer, notes: Notes) -> Bytes {
    let size: usize = pieces.iter().map(|piece| piece.bytes.len() + PIECE_FRAME_BYTES).sum();
    let pieces = pieces.into_iter().map(|piece| (piece.slot, piece.bytes.into())).collect();
    let write = |bytes: &mut Vec<u8>| {
        bytes.reserve(size + size / 64 + NOTES_BYTES);
        tagged::encode_into(bytes, &Stored { position, slots, pieces, carried, notes });
    };
    PART.seal_with(write).into()
}

/// The contents of some parts of one checkpoint.
#[derive(Default)]
pub struct Parts {
    /// The layers of each, the lowest first.
    pub saves: Vec<Vec<StateLayer>>,
    pub counts: BTreeMap<Name, Counts>,
    pub stopped: Vec<Quarantine>,
    pub gauges: BTreeMap<Digest, TextGauge>,
    pub backfilled: Option<Time>,
    pub amendments: Amendments,
    absent: BTreeMap<Name, Vec<(u64, SlotRange)>>,
    supplied: BTreeMap<Name, Vec<(u64, SlotRange)>>,
    routes: Vec<(SlotRange, Routes)>,
}

impl Parts {
    /// A part's counts go to the shard that has its first slot, so that a shard group's sums stay right.
    ///
    /// Each layer is freed as soon as it has been read.
    pub fn open(sealed: Vec<Vec<Bytes>>, position: Position, slots: SlotRange) -> Result<Self, Error> {
        let mut all = Self::default();
        // After a restore, every shard has the same part.
        let mut distinct = Vec::new();
        for part in sealed {
            if !distinct.contains(&part) {
                distinct.push(part);
            }
        }
        let mut absences = Vec::new();
        for part in distinct {
            let (mut layers, mut top) = (Vec::new(), None);
            for layer in part {
                let mut stored = Stored::open(&layer).map_err(unfit)?;
                let pieces =
                    stored.pieces.drain(..).map(|(slot, bytes)| StatePiece { slot, bytes: bytes.into() }).collect();
                layers.push(StateLayer { pieces, carried: std::mem::take(&mut stored.carried) });
                // A lower layer may be from a replica that had stopped one, and so lack its state.
                all.stopped.append(&mut stored.notes.stopped);
                top = Some(stored);
            }
            let stored =
                top.filter(|_| layers[0].carried.is_empty()).ok_or_else(|| unfit("it lacks its lowest layer"))?;
            if stored.position != position {
                return Err(unfit(format!("it was saved at position {}, not {}", stored.position.0, position.0)));
            }
            all.saves.push(layers);
            let Notes { counts, absent, supplies, gauges, routes, backfilled, amendments, .. } = stored.notes;
            all.amendments.merge(&amendments);
            all.backfilled = all.backfilled.max(backfilled);
            for (name, counts) in counts.into_iter().filter(|_| slots.contains(stored.slots.first)) {
                *all.counts.entry(name).or_default() += counts;
            }
            for (identity, gauge) in gauges {
                all.gauges.entry(identity).and_modify(|known| *known = gauge.max(*known)).or_insert(gauge);
            }
            absences.push((!supplies.is_empty(), absent, stored.slots));
            list(&mut all.supplied, supplies, stored.slots);
            all.routes.push((stored.slots, routes));
        }
        // What a run lacks, its shard may have all the same.
        let has_only_runs = absences.iter().all(|(is_run, ..)| *is_run);
        for (_, absent, slots) in absences.into_iter().filter(|(is_run, ..)| has_only_runs || !is_run) {
            list(&mut all.absent, absent, slots);
        }
        Ok(all)
    }

    pub fn starts_with_slots(&self, slots: SlotRange) -> bool {
        self.routes.first().is_some_and(|(own, _)| *own == slots)
    }

    /// Those of the first part, if that had the same slots. A shard that starts anew forgets the old ones.
    pub fn routes(&self, slots: SlotRange) -> Routes {
        if self.starts_with_slots(slots) { self.routes[0].1.clone() } else { Routes::default() }
    }

    pub fn lacks_any_of(&self, name: &Name) -> bool {
        self.absent.contains_key(name)
    }

    /// The ranges of `slots` for which they have the state of a definition.
    pub fn slots_with(&self, name: &Name, created: u64, slots: SlotRange) -> Vec<SlotRange> {
        let lists = |all: &BTreeMap<Name, Vec<(u64, SlotRange)>>, slot| {
            all.get(name).into_iter().flatten().any(|(version, slots)| *version == created && slots.contains(slot))
        };
        SlotRange::runs(slots.iter().filter(|slot| !lists(&self.absent, *slot) || lists(&self.supplied, *slot)), |_| {
            false
        })
    }
}

fn list(all: &mut BTreeMap<Name, Vec<(u64, SlotRange)>>, versions: Versions, slots: SlotRange) {
    versions.into_iter().for_each(|(name, created)| all.entry(name).or_default().push((created, slots)));
}

pub fn unfit(cause: impl Display) -> Error {
    Error::new(format!("a checkpoint part does not load: {cause}"))
}
