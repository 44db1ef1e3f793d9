//! How the streams' watermarks move within one round.

use epzilla_model::Time;
use smallvec::SmallVec;

use super::StreamId;
use crate::network::Prefilter;

#[derive(Default)]
pub struct Steps {
    /// For each position, that of its stream.
    watermarks: SmallVec<[Time; Prefilter::ROWS]>,
    pub(super) moves: SmallVec<[Move; 2]>,
}

/// One stream's part in the round.
pub(super) struct Move {
    pub stream: StreamId,
    /// One bit for each of its positions, the lowest for the round's first.
    positions: u64,
    /// Its watermark before the round, once that has ended, and after it.
    pub before: Time,
    pub after: Time,
}

impl Steps {
    /// One position, at which nothing moves.
    pub fn standing() -> Self {
        Self { watermarks: SmallVec::from_slice(&[Time::END]), moves: SmallVec::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.watermarks.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.watermarks.is_empty()
    }

    pub fn clear(&mut self) {
        self.watermarks.clear();
        self.moves.clear();
    }

    /// Adds positions of one stream.
    #[inline]
    pub fn extend(&mut self, stream: StreamId, watermarks: &[Time]) {
        let Some(&after) = watermarks.last() else { return };
        let positions = u64::MAX >> (64 - watermarks.len()) << self.len();
        match self.moves.iter_mut().find(|it| it.stream == stream) {
            Some(known) => (known.positions, known.after) = (known.positions | positions, after),
            None => self.moves.push(Move { stream, positions, before: Time::START, after }),
        }
        self.watermarks.extend_from_slice(watermarks);
    }

    /// The watermarks, if all positions are of this stream.
    #[inline]
    pub(super) fn all_of(&self, stream: StreamId) -> Option<&[Time]> {
        matches!(&self.moves[..], [only] if only.stream == stream).then_some(&self.watermarks)
    }

    /// Lowers each position's time to the stream's watermark there. `after` is the one that it has after the round.
    pub(super) fn lower(&self, times: &mut [Time], stream: StreamId, after: Time) {
        let own = self.moves.iter().find(|it| it.stream == stream);
        let (mut positions, mut current) = own.map_or((0, after), |own| (own.positions, own.before));
        for (time, &watermark) in times.iter_mut().zip(&self.watermarks) {
            current = if positions & 1 == 1 { watermark } else { current };
            (*time, positions) = (current.min(*time), positions >> 1);
        }
    }
}
