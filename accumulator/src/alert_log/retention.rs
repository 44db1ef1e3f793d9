//! Removes old pages, by whole segments. A durable page always stays, since the merge goes on from the last.

use std::sync::Arc;

use epzilla_model::Time;
use epzilla_store::Result;

use super::AlertLog;

impl AlertLog {
    /// Does not block.
    pub fn bytes(&self) -> u64 {
        self.log.segments().iter().map(|segment| segment.bytes).sum()
    }

    /// Removes the oldest segments while they are wholly before `horizon`, or there are more than `most_bytes`.
    pub fn expire(&self, horizon: Time, most_bytes: u64) -> Result<()> {
        let (durable, mut bytes, mut keep_from) = (self.log.sync()?, self.bytes(), 0);
        for pair in self.log.segments().windows(2).take_while(|pair| pair[1].first < durable) {
            if bytes <= most_bytes && self.page(pair[1].first)?.is_none_or(|next| next.time >= horizon) {
                break;
            }
            (bytes, keep_from) = (bytes.saturating_sub(pair[0].bytes), pair[1].first);
        }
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
