//! Keeps a pager's incidents right, in whatever order their alerts come.
//!
//! An incident is open if the latest of its alerts that still stand, by event time, is a firing one. A trigger without
//! state alerts at once and one with state waits for the watermark, so a resolution of 10:01 may come after an alert of
//! 10:02, and must not close the incident. Nor must the withdrawal of the second of two alerts. And a late alert of 10:07
//! must not leave one open that was resolved at 10:10.

use epzilla_model::{Digest, MINUTE, Time};
use lru::LruCache;

use super::{Outgoing, Status};

/// Of each incident. A withdrawal can uncover an earlier one.
const KEPT_ALERTS: usize = 16;
const MOST_BYTES: usize = 32 << 20;
/// An alert that is further ahead of the time of day gives way to the next, so that one wrong clock does not decide for good.
const MOST_AHEAD: i64 = 10 * MINUTE;

pub struct Incidents {
    /// By event time. Where none stands, the last withdrawal does. Those that have been quiet for longest are forgotten.
    standing: LruCache<Digest, Vec<Outgoing>>,
    bytes: usize,
}

impl Incidents {
    pub fn new() -> Self {
        Self { standing: LruCache::unbounded(), bytes: 0 }
    }

    /// What the pager is to be told of an alert that it has missed: nothing, if its incident has changed state since.
    pub fn again(&self, alert: Outgoing) -> Vec<Outgoing> {
        match alert.incident.and_then(|incident| self.standing.peek(&incident)?.last()) {
            Some(last) if (alert.status == Status::Firing) != (last.status == Status::Firing) => Vec::new(),
            _ => vec![alert],
        }
    }

    /// What the pager is to be told, in order. Anything but a firing alert closes the incident.
    pub fn take(&mut self, alert: Outgoing, now: Time) -> Vec<Outgoing> {
        let Some(incident) = alert.incident else { return vec![alert] };
        let standing = self.standing.get_or_insert_mut(incident, Vec::new);
        let (bytes, was_open) = (size(standing), standing.last().is_some_and(|last| last.status == Status::Firing));
        let is_undone = |it: &Outgoing| alert.status == Status::Withdrawn && it.id == alert.id;
        standing.retain(|it| it.status != Status::Withdrawn && !is_undone(it));
        if alert.status != Status::Withdrawn || standing.is_empty() {
            // At equal times the order of arrival counts, unless a resolution comes later only because it has waited.
            let has_waited = alert.status == Status::Resolved && alert.item.header.keeps_state;
            let is_before = |it: &Outgoing| {
                let wins_tie = has_waited && !it.item.header.keeps_state;
                it.time.zip(alert.time).is_none_or(|(its, own)| its < own || its == own && !wins_tie)
            };
            let place = standing.iter().rposition(|it| is_before(it) || it.time > Some(now.plus(MOST_AHEAD)));
            standing.insert(place.map_or(0, |place| place + 1), alert.clone());
        }
        standing.drain(..standing.len().saturating_sub(KEPT_ALERTS));
        let told = match (alert.status, standing.last()) {
            (Status::Firing, Some(last)) if last.status == Status::Resolved => vec![alert, last.clone()],
            (Status::Firing, _) => vec![alert],
            (_, Some(last)) if last.status == Status::Firing && was_open => Vec::new(),
            (_, Some(last)) if last.status == Status::Firing => vec![last.clone()],
            _ => vec![alert],
        };
        self.bytes = self.bytes + size(standing) - bytes;
        while self.bytes > MOST_BYTES
            && let Some((_, forgotten)) = self.standing.pop_lru()
        {
            self.bytes -= size(&forgotten);
        }
        told
    }
}

fn size(alerts: &[Outgoing]) -> usize {
    alerts.iter().map(Outgoing::bytes).sum()
}

#[cfg(test)]
mod tests {
    use epzilla_alerts::Header;

    use super::*;
    use crate::tests::{alert, late, withdrawal};

    fn fire(at: i64) -> Outgoing {
        alert(&[("incident_key", "key")], "a", at)
    }

    fn end(at: i64) -> Outgoing {
        alert(&[("incident_key", "key"), ("resolves", "T")], "a", at)
    }

    /// `+` and the time of a firing alert, or `-`.
    fn words(told: &[Outgoing]) -> String {
        let word = |it: &Outgoing| match it.status {
            Status::Firing => format!("+{}", it.time.unwrap().0 / epzilla_model::SECOND),
            _ => "-".into(),
        };
        told.iter().map(word).collect()
    }

    /// What the pager is told of the last.
    fn told(alerts: Vec<Outgoing>) -> String {
        let mut incidents = Incidents::new();
        words(&alerts.into_iter().fold(Vec::new(), |_, alert| incidents.take(alert, Time(0))))
    }

    #[test]
    fn an_alert_that_is_sent_again_leaves_its_incident_as_it_is_by_now() {
        let first_again = |alerts: Vec<Outgoing>| {
            let mut incidents = Incidents::new();
            alerts.iter().for_each(|alert| _ = incidents.take(alert.clone(), Time(0)));
            words(&incidents.again(alerts[0].clone()))
        };
        assert_eq!(first_again(vec![fire(1), fire(2)]), "+1");
        assert_eq!(first_again(vec![fire(1), end(2)]), "");
        assert_eq!(first_again(vec![fire(1), withdrawal(fire(1))]), "");
        assert_eq!(first_again(vec![fire(1), end(2), fire(3)]), "+1");
        assert_eq!(first_again(vec![end(1), fire(2)]), "");
        assert_eq!(first_again(vec![end(1)]), "-");
    }

    #[test]
    fn an_incident_is_as_its_latest_standing_alert_says() {
        assert_eq!(told(vec![fire(1), fire(3), end(2)]), "");
        assert_eq!(told(vec![end(2), fire(1)]), "+1-");
        let mut waiting = end(1);
        waiting.item.header = Header { keeps_state: true, ..Header::clone(&waiting.item.header) }.share();
        assert_eq!(told(vec![fire(1), waiting]), "");
        assert_eq!(told(vec![fire(1), end(1)]), "-");
        assert_eq!(told(vec![end(9_000), fire(1)]), "+1");
        assert_eq!(told(vec![fire(2), withdrawal(fire(2)), fire(1)]), "+1");
        assert_eq!(told(vec![fire(1), fire(2)]), "+2");
        assert_eq!(told(vec![fire(1), end(2)]), "-");
        assert_eq!(told(vec![fire(1), withdrawal(fire(1))]), "-");
        assert_eq!(told(vec![fire(1), fire(2), withdrawal(fire(2))]), "");
        assert_eq!(told(vec![fire(1), end(2), fire(3), withdrawal(fire(3))]), "-");
        assert_eq!(told(vec![fire(1), end(2), withdrawal(end(2))]), "+1");
        assert_eq!(told(vec![end(2), late(fire(1))]), "+1-");
        assert_eq!(told(vec![fire(3), late(end(2))]), "");
        assert_eq!(told(vec![fire(1), late(end(2))]), "-");
    }
}
