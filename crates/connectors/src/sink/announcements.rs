//! Keeps from a chat the end of an incident whose beginning a silence has kept from it.
//!
//! Say a boiler is too hot at 10:00, during a silence, and has cooled at 10:30, after it. "Resolved" would then be the
//! first that the chat hears of it. But if the chat has had an alert of 09:50 too, it is waiting for that message.
//!
//! What a chat has been told is saved with its progress. Of an incident that is forgotten, it gets every message.

use epzilla_catalog::Delivery;

use super::{Outgoing, Status};

/// Of each of the two lists, which are written with every save.
const MOST_INCIDENTS: usize = 2_000;

pub fn note_silenced(row: &mut Delivery, alert: &Outgoing) {
    // Without a key, only a withdrawal can follow, and a trigger without state has none.
    if alert.status == Status::Firing && (alert.incident.is_some() || alert.item.header.keeps_state) {
        remember(&mut row.unannounced, hash(alert));
    }
}

pub fn note_delivered(row: &mut Delivery, alert: &Outgoing) {
    let incident = hash(alert);
    match alert.status {
        Status::Firing if alert.incident.is_some() => {
            row.unannounced.retain(|it| *it != incident);
            remember(&mut row.announced, incident);
        }
        Status::Resolved => row.announced.retain(|it| *it != incident),
        // After a withdrawal, another alert may still hold the incident open.
        Status::Firing | Status::Withdrawn => {}
    }
}

/// Whether it resolves or withdraws what the chat has not been told. All earlier alerts must be settled.
pub fn ends_unannounced(row: &Delivery, alert: &Outgoing) -> bool {
    let incident = hash(alert);
    alert.status != Status::Firing && row.unannounced.contains(&incident) && !row.announced.contains(&incident)
}

fn hash(alert: &Outgoing) -> u64 {
    alert.incident.unwrap_or(alert.id).0[0]
}

fn remember(incidents: &mut Vec<u64>, incident: u64) {
    incidents.retain(|it| *it != incident);
    incidents.push(incident);
    incidents.drain(..incidents.len().saturating_sub(MOST_INCIDENTS));
}

#[cfg(test)]
mod tests {
    use epzilla_model::Position;

    use super::*;
    use crate::tests::{alert, withdrawal};

    /// `+` fires, `s` fires during a silence, `-` resolves and `w` withdraws. Gives those that the chat gets.
    fn told(story: &str) -> String {
        let (mut row, mut told) = (Delivery::new("chat".into(), 1, Position(0)), String::new());
        note_silenced(&mut row, &alert(&[("incident_key", "key")], "another", 1));
        for step in story.chars() {
            let alert = match step {
                '-' => alert(&[("incident_key", "key"), ("resolves", "t")], "a", 2),
                'w' => withdrawal(alert(&[("incident_key", "key")], "a", 1)),
                _ => alert(&[("incident_key", "key")], "a", 1),
            };
            if step == 's' {
                note_silenced(&mut row, &alert);
            } else if !ends_unannounced(&row, &alert) {
                note_delivered(&mut row, &alert);
                told.push(step);
            }
        }
        told
    }

    #[test]
    fn a_chat_is_told_the_end_of_an_incident_unless_all_its_alerts_were_silenced() {
        assert_eq!(["s-", "sw", "s--"].map(told), [""; 3]);
        assert_eq!(["+-", "+s-", "s+-", "+-s-", "s-+-"].map(told), ["+-"; 5]);
        assert_eq!(["-", "+sw-"].map(told), ["-", "+w-"]);
    }

    #[test]
    fn the_oldest_incident_is_forgotten() {
        let mut incidents = Vec::from_iter(0..MOST_INCIDENTS as u64);
        remember(&mut incidents, 0);
        remember(&mut incidents, u64::MAX);
        assert_eq!((incidents[0], &incidents[MOST_INCIDENTS - 2..]), (2, &[0, u64::MAX][..]));
    }
}
