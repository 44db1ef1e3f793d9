//! The leader's duty to note which members go down, come back and restart.
//!
//! A supervisor restarts a process faster than anyone looks, and beacons tell only the present. So the leader compares
//! them with the catalog, from which the next leader goes on. That one then notes what became of this one.

use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_catalog::{Catalog, Presence, PresenceChange, Transaction};
use epzilla_common::MemberId;
use epzilla_model::{DAY, Micros, Time};
use tokio::time::sleep;

use super::Service;
use crate::state_machine::Command;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// For each member.
const MOST_CHANGES: usize = 16;
const FORGOTTEN_AFTER: Micros = 7 * DAY;
/// Of the changes that a status shows.
const MOST_SHOWN: usize = 64;

pub async fn keep(service: &Service) {
    let member = &service.member;
    // One that has just started has not heard everybody yet.
    sleep(member.settings().timing.down_after).await;
    loop {
        let live = member.directory().all().into_iter().filter(|seen| seen.is_live);
        let runs = live.map(|seen| (seen.beacon.id, seen.beacon.vitals.run)).collect();
        let catalog = service.catalog();
        let commit = compare(&catalog, runs, member.host().now()).finish();
        if !commit.writes.is_empty() {
            _ = service.append(Command::Transact(commit.into())).await;
        }
        sleep(LOOK_EVERY).await;
    }
}

/// `runs` has the members that are live.
fn compare(catalog: &Catalog, mut runs: BTreeMap<MemberId, u32>, now: Time) -> Transaction<'_> {
    let mut transaction = catalog.begin();
    for row in transaction.all::<Presence>() {
        let run = runs.remove(&row.member);
        let change = match run {
            Some(run) if run != row.run => PresenceChange::Restarted,
            Some(_) if !row.is_live => PresenceChange::Back,
            None if row.is_live => PresenceChange::Down,
            None if row.changes.iter().all(|(time, _)| time.plus(FORGOTTEN_AFTER) < now) => {
                transaction.delete::<Presence>(&row.member);
                continue;
            }
            _ => continue,
        };
        let kept = &row.changes[row.changes.len().saturating_sub(MOST_CHANGES - 1)..];
        transaction.put(Presence {
            member: row.member.clone(),
            run: run.unwrap_or(row.run),
            is_live: run.is_some(),
            changes: [kept, &[(now, change)]].concat(),
        });
    }
    for (member, run) in runs {
        transaction.put(Presence { member, run, is_live: true, changes: Vec::new() });
    }
    transaction
}

/// The last ones of all members, the oldest first.
pub fn changes(catalog: &Catalog) -> Vec<(Time, MemberId, PresenceChange)> {
    let of_row = |row: &Presence| Vec::from_iter(row.changes.iter().map(|&(time, it)| (time, row.member.clone(), it)));
    let mut all = Vec::from_iter(catalog.all().flat_map(of_row));
    all.sort_by_key(|(time, ..)| *time);
    all.split_off(all.len().saturating_sub(MOST_SHOWN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_is_noted_once_and_a_member_that_stays_away_is_forgotten() {
        let mut catalog = Catalog::default();
        let mut look = |day: i64, run: Option<u32>| {
            let runs = run.map(|run| ("node-1".into(), run)).into_iter().collect();
            let commit = compare(&catalog, runs, Time(day * DAY)).finish();
            catalog.write(&commit.writes);
            Vec::from_iter(changes(&catalog).iter().map(|(.., change)| change.word())).join(" ")
        };
        let seen = [Some(1), Some(1), Some(2), None, None, Some(2), None, Some(3), None].map(|run| look(0, run));
        assert_eq!(seen[..3], ["", "", "restarted"]);
        assert_eq!(seen[8], "restarted down back down restarted down");
        assert_eq!([look(7, None), look(8, None)], [seen[8].clone(), String::new()]);
    }
}
