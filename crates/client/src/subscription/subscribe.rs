//! What to subscribe to.

use std::time::SystemTime;

use epzilla_model::{Name, words};
use epzilla_protocol::alerts::{Criteria, ReadAlerts, Start};

use super::Cursor;
use crate::error::{ErrorKind, Result};
use crate::time;

/// Where a [`Subscription`](super::Subscription) starts, and what it leaves out.
///
/// ```
/// use epzilla_client::Subscribe;
///
/// let two_triggers = Subscribe::from_now().trigger("bag_lost").trigger("bag_late");
/// let one_team = Subscribe::from_start().owner("baggage");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Subscribe {
    pub(super) from: Beginning,
    pub(super) names: Vec<Name>,
    pub(super) owner: Option<Name>,
    pub(crate) criteria: Criteria,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Beginning {
    Start,
    Now,
    After(Cursor),
}

impl Subscribe {
    /// From the oldest that the system still keeps.
    pub fn from_start() -> Self {
        Self::new(Beginning::Start)
    }

    /// From what happens after all that has been acknowledged when the subscription is made.
    pub fn from_now() -> Self {
        Self::new(Beginning::Now)
    }

    /// From right after the alert or reject that had this cursor.
    pub fn after(cursor: Cursor) -> Self {
        Self::new(Beginning::After(cursor))
    }

    /// Only this trigger, and others that are named so. For rejects it may also be a view, a stream or a table.
    pub fn trigger(mut self, name: &str) -> Self {
        self.names.push(name.into());
        self
    }

    /// Only the definitions of this owner.
    pub fn owner(self, owner: &str) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    /// Only the alerts from this event time on.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.criteria.since = Some(time::clamped(time));
        self
    }

    /// Only the alerts before this event time.
    pub fn until(mut self, time: SystemTime) -> Self {
        self.criteria.until = Some(time::clamped(time));
        self
    }

    /// Only the alerts that have this label, and all others that are named so.
    pub fn label(mut self, name: &str, value: &str) -> Self {
        self.criteria.labels.push((name.into(), value.into()));
        self
    }

    /// Only the alerts whose id starts with these digits.
    pub fn id(mut self, prefix: &str) -> Self {
        self.criteria.id = Some(prefix.into());
        self
    }

    /// Only those that have each of these words, in any letter case, in their trigger's name, a label or a value.
    pub fn text(mut self, words: &str) -> Self {
        self.criteria.words.extend(Criteria::words_of(words));
        self
    }

    pub(super) fn request(&self, from: Start, rejects: bool) -> Result<ReadAlerts> {
        let Self { names, owner, mut criteria, .. } = self.clone();
        criteria.check(rejects).map_err(|why| ErrorKind::Invalid.because(why))?;
        criteria.id =
            criteria.id.as_deref().map(words::id_prefix).transpose().map_err(|why| ErrorKind::Invalid.because(why))?;
        Ok(ReadAlerts { from, rejects, names, owner, criteria, ..ReadAlerts::default() })
    }

    fn new(from: Beginning) -> Self {
        Self { from, names: Vec::new(), owner: None, criteria: Criteria::default() }
    }
}
