//! Keeps a pager's incidents right when alerts come late or are withdrawn.
//!
//! An incident is open if the latest of its alerts that still stand, by event time, is a firing one. Punctual alerts
//! come in that order, and are simply passed on. But say `hot` fires at 10:00 and 10:05, and a late event disproves the
//! second: the incident must stay open. Or it has been resolved at 10:10, and a late alert of 10:07 comes: that must not
//! leave it open. Such an alert needs the incident's earlier ones, which are read from the alert log when the first
//! comes, and kept from then on.

use epzilla_model::Digest;
use lru::LruCache;

use super::{Outgoing, Status};

/// Of each incident. A withdrawal can uncover an earlier one.
const KEPT_ALERTS: usize = 16;
const MOST_BYTES: usize = 32 << 20;

pub struct Incidents {
    /// By event time. The incidents that have been quiet for longest are forgotten.
    standing: LruCache<Digest, Vec<Outgoing>>,
    bytes: usize,
}

impl Incidents {
    pub fn new() -> Self {
        Self { standing: LruCache::unbounded(), bytes: 0 }
    }

    pub fn are_needed_for(alert: &Outgoing) -> bool {
        alert.incident.is_some() && (alert.item.header.is_late || alert.status == Status::Withdrawn)
    }

    /// What the pager is to be told, in order. Anything but a firing alert closes the incident.
    pub fn take(&mut self, alert: Outgoing) -> Vec<Outgoing> {
        let Some(incident) = alert.incident else { return vec![alert] };
        let standing = self.standing.get_or_insert_mut(incident, Vec::new);
        let (bytes, was_open) = (size(standing), standing.last().map(|last| last.status == Status::Firing));
        match alert.status {
            Status::Withdrawn => standing.retain(|it| it.id != alert.id),
            _ if !alert.item.header.is_late => standing.push(alert.clone()),
            _ => standing.insert(standing.partition_point(|it| it.time <= alert.time), alert.clone()),
        }
        standing.drain(..standing.len().saturating_sub(KEPT_ALERTS));
        let told = match (alert.status, standing.last()) {
            (Status::Firing, Some(last)) if last.status == Status::Resolved => vec![alert, last.clone()],
            (Status::Firing, _) => vec![alert],
            (_, Some(last)) if last.status == Status::Firing && was_open == Some(true) => Vec::new(),
            (_, Some(last)) if last.status == Status::Firing => vec![last.clone()],
            _ => vec![alert],
        };
        self.bytes = self.bytes + size(standing) - bytes;
        if standing.is_empty() {
            self.standing.pop(&incident);
        }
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
    use super::*;
    use crate::tests::{alert, late, withdrawal};

    /// What the pager is told of the last: `+` and the time of a firing alert, or `-`.
    fn told(alerts: Vec<Outgoing>) -> String {
        let mut incidents = Incidents::new();
        let told = alerts.into_iter().fold(Vec::new(), |_, alert| incidents.take(alert));
        let word = |it: &Outgoing| match it.status {
            Status::Firing => format!("+{}", it.time.unwrap().0 / epzilla_model::SECOND),
            _ => "-".into(),
        };
        told.iter().map(word).collect()
    }

    #[test]
    fn an_incident_is_as_its_latest_standing_alert_says() {
        let fire = |at| alert(&[("incident_key", "key")], "a", at);
        let end = |at| alert(&[("incident_key", "key"), ("resolves", "T")], "a", at);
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
