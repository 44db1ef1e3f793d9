//! Removes old pages, by whole segments. A durable page always stays, since the merge goes on from the last.

use std::ops::Range;
use std::sync::Arc;

use epzilla_model::Time;
use epzilla_store::Result;

use super::{AlertLog, Page};

impl AlertLog {
    /// Does not block.
    pub fn bytes(&self) -> u64 {
        self.log.segments().iter().map(|segment| segment.bytes).sum()
    }

    /// The pages of the oldest segments, while those are wholly before `horizon` or there are more than `most_bytes`.
    pub fn due(&self, horizon: Time, most_bytes: u64) -> Result<Range<u64>> {
        let (durable, mut bytes, start) = (self.log.sync()?, self.bytes(), self.log.range().start);
        let mut keep_from = start;
        for pair in self.log.segments().windows(2).take_while(|pair| pair[1].first < durable) {
            if bytes <= most_bytes && self.page(pair[1].first)?.is_none_or(|next| next.time >= horizon) {
                break;
            }
            (bytes, keep_from) = (bytes.saturating_sub(pair[0].bytes), pair[1].first);
        }
        Ok(start..keep_from)
    }

    pub fn pages_of(&self, numbers: Range<u64>) -> impl Iterator<Item = Result<Page>> {
        numbers.filter_map(|number| self.page(number).transpose())
    }

    pub fn cut(&self, keep_from: u64) -> Result<()> {
        self.recent.lock().forget_before(keep_from);
        self.log.cut(keep_from)
    }

    /// Ends the last segment if it has items and was begun before `horizon`, so that a quiet log expires too.
    pub fn close_segment(&self, horizon: Time, now: Time) -> Result<()> {
        let _writing = self.writing.lock();
        let (last, number) = (self.last(), self.log.segments().last().map_or(0, |segment| segment.first));
        let is_due = match self.page(number)? {
            Some(first) => first.time < horizon && first.first < last.end(),
            // A crash or a full disk has left the new segment empty.
            None => !self.log.range().is_empty(),
        };
        if !is_due {
            return Ok(());
        }
        self.log.roll()?;
        self.push(Arc::new(last.followed_by(Vec::new(), last.progress.clone(), now)))
    }
}
