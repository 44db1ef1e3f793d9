//! From a subscriber to any accumulator.

use epzilla_alerts::{Item, Selector, Tally};
use epzilla_model::{Micros, Name, Position, Time};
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

/// What an alert must meet, all of it. A reject has no time and no label, and only a withdrawal has an id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Criteria {
    /// Of its event time. `until` is not included.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub labels: Vec<(Name, String)>,
    /// Its first digits, in lower case.
    pub id: Option<String>,
    /// In lower case. Each must be somewhere in its `searched_text`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<String>,
}

impl Criteria {
    pub fn words_of(text: &str) -> Vec<String> {
        text.split_whitespace().map(str::to_lowercase).collect()
    }

    pub fn check(&self, is_for_rejects: bool) -> Result<(), &'static str> {
        if is_for_rejects && (self.since.or(self.until).is_some() || !self.labels.is_empty()) {
            return Err("rejects have no time or label to search by");
        }
        Ok(())
    }

    pub fn admit(&self, item: &Item) -> bool {
        let (Self { since, until, labels, id, words }, alert) = (self, item.as_alert());
        let time = alert.and_then(|alert| alert.time);
        let own_id = || alert.map(|alert| alert.id).or_else(|| Some(item.withdrawn()?.id));
        let has_words = |text: String| words.iter().all(|word| text.contains(word));
        since.is_none_or(|since| time.is_some_and(|time| time >= since))
            && until.is_none_or(|until| time.is_some_and(|time| time < until))
            && labels.iter().all(|label| alert.is_some() && item.header.labels.contains(label))
            && id.as_ref().is_none_or(|id| own_id().is_some_and(|own| own.hex().starts_with(id.as_bytes())))
            && (words.is_empty() || has_words(item.searched_text()))
    }
}

/// Counts for a moment, from the start that `filter` gives towards the end of the alert log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CountAlerts {
    pub filter: ReadAlerts,
    pub least_step: Micros,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counted {
    pub tally: Tally,
    /// Where to go on: at once if there `is_more`, and else for what comes later.
    pub next: Cursor,
    pub is_more: bool,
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
