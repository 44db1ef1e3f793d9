//! Finds a key that has most of an operator's rows, by a majority vote among a sample of them.

use epzilla_model::{KeyHash, Value};

/// A prime, so that no regular pattern of keys falls in step with it.
const SAMPLE_EVERY: u32 = 17;
const VOTERS: u32 = 32;

#[derive(Default)]
pub struct HotKeyVote {
    skipped: u32,
    voters: u32,
    leader: Option<(KeyHash, Vec<Value>)>,
    lead: u32,
    /// Of the last full vote, if it was clear.
    pub winner: Option<Vec<Value>>,
}

impl HotKeyVote {
    #[inline]
    pub fn cast<'a>(&mut self, hash: KeyHash, key: impl Iterator<Item = &'a Value>) {
        self.skipped += 1;
        if self.skipped == SAMPLE_EVERY {
            self.count(hash, &mut { key });
        }
    }

    #[cold]
    fn count(&mut self, hash: KeyHash, key: &mut dyn Iterator<Item = &Value>) {
        (self.skipped, self.voters) = (0, self.voters + 1);
        match &self.leader {
            Some((leader, _)) if *leader == hash => self.lead += 1,
            Some(_) if self.lead > 0 => self.lead -= 1,
            _ => (self.leader, self.lead) = (Some((hash, key.cloned().collect())), 1),
        }
        if self.voters == VOTERS {
            let winner = self.leader.take().filter(|_| self.lead >= VOTERS / 3).map(|(_, key)| key);
            *self = Self { winner, ..Self::default() };
        }
    }
}
