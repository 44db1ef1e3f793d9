//! What to subscribe to.

use epzilla_model::Name;

use super::Cursor;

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

    fn new(from: Beginning) -> Self {
        Self { from, names: Vec::new(), owner: None }
    }
}
