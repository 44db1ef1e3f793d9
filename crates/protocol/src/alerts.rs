//! From a subscriber to any accumulator.

use epzilla_alerts::Item;
use epzilla_model::{Name, Position};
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
    pub sink: Option<Name>,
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
