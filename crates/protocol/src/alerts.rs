//! From a subscriber to any accumulator.

use epzilla_alerts::{Item, Selector};
use epzilla_model::{Name, Position, Time};
use serde::{Deserialize, Serialize};

use epzilla_common::Cursor;

/// A long poll. `Gone` for a cursor that has expired here, `Invalid` for one of another system or past the log's end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadAlerts {
    pub from: Start,
    /// Rejects in place of alerts.
    pub rejects: bool,
    /// Only these, unless there are none.
    pub names: Vec<Name>,
    pub owner: Option<Name>,
    /// Only that sink's alerts and withdrawals.
    pub sink: Option<Selector>,
    pub criteria: Criteria,
    /// Answers without waiting if the page's frontier is at least this.
    pub enough: Option<Position>,
    /// Goes on with the next that is kept, in place of `Gone`.
    pub skips_gaps: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Start {
    /// The first that is still kept.
    #[default]
    Oldest,
    /// The first at or after this position.
    Position(Position),
    After(Cursor),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AlertPage {
    /// Each with the `count` of the cursor that resumes after it.
    #[serde(with = "epzilla_alerts::page")]
    pub items: Vec<(u64, Item)>,
    /// Where to go on, also past what the filter left out.
    pub next: Cursor,
    /// Everything before this position is before `next`.
    pub frontier: Position,
}

/// What an alert must meet, all of it. A reject meets only the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Criteria {
    /// Of its event time. `until` is not included.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub labels: Vec<(Name, String)>,
    /// Its first digits, in lower case.
    pub id: Option<String>,
}

impl Criteria {
    pub fn admit(&self, item: &Item) -> bool {
        let Self { since, until, labels, id } = self;
        let Some(alert) = item.as_alert() else { return *self == Self::default() };
        since.is_none_or(|since| alert.time.is_some_and(|time| time >= since))
            && until.is_none_or(|until| alert.time.is_some_and(|time| time < until))
            && labels.iter().all(|label| item.header.labels.contains(label))
            && id.as_ref().is_none_or(|id| alert.id.hex().starts_with(id.as_bytes()))
    }
}

/// Reads the alert log backwards for a moment. Of `filter`, only what chooses items counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindAlerts {
    /// The cursor of the oldest that has been seen. Without one, it begins with the newest once it has `filter.enough`.
    pub before: Option<Cursor>,
    pub filter: ReadAlerts,
    pub limit: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundAlerts {
    /// The newest first, each with the `count` of its cursor.
    #[serde(with = "epzilla_alerts::page")]
    pub items: Vec<(u64, Item)>,
    /// Where to go on, if there `is_more`.
    pub next: Cursor,
    pub is_more: bool,
}
