//! Why an event was rejected.

use std::fmt;

use epzilla_model as model;

/// Why an event or a row was rejected. It is shown as in a reject's JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It could not be read as its stream or table declares.
    Malformed,
    /// It is before its stream's watermark, and too old to be evaluated or of a stream that has `late = 'reject'`. Only
    /// triggers without state see it.
    Late,
    /// It is further ahead than its stream's `max_future`. Only triggers without state see it.
    Future,
    /// An expression failed on it, in one trigger or view.
    Error,
    /// An operator's state is full.
    Limit,
    /// A late event has disproved an alert. The reject's JSON has that alert's `id`.
    Withdrawn,
}

impl Reason {
    pub(crate) fn of(reason: model::Reason) -> Self {
        match reason {
            model::Reason::Malformed => Self::Malformed,
            model::Reason::Late => Self::Late,
            model::Reason::Future => Self::Future,
            model::Reason::Error => Self::Error,
            model::Reason::Limit => Self::Limit,
            model::Reason::Withdrawn => Self::Withdrawn,
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::Malformed, Self::Late, Self::Future, Self::Error, Self::Limit, Self::Withdrawn];
        all.into_iter().find(|reason| reason.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::Late => "late",
            Self::Future => "future",
            Self::Error => "error",
            Self::Limit => "limit",
            Self::Withdrawn => "withdrawn",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
