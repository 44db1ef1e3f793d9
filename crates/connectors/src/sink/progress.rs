//! How far a sink has come, while its alerts are settled out of order.
//!
//! Say it has read the alerts with the counts 5, 8, 9 and 12, and has delivered 8 and 9. Its cursor is then 4, and the
//! stretch from 6 to 11 is *settled*. After a failover the next leader sends 5 and 12, and nothing twice.

use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_catalog::{Catalog, Delivery, Group, Leader, Table, Withheld};
use epzilla_common::Cursor;
use epzilla_model::Position;
use epzilla_protocol::catalog::{Latest, Transact};
use tokio::time::Instant;

use crate::failure::Result;
use crate::supervisor::Job;

pub struct Progress {
    /// Its cursor and position are those after all that has been read. Its stretches are those that it was loaded with.
    pub read: Delivery,
    open: BTreeMap<u64, Open>,
    /// Whether an alert after the last open one is settled.
    ends_settled: bool,
    /// The count of the last alert that has been read.
    last: u64,
}

struct Open {
    since: Instant,
    /// All before this was read before it.
    position: Position,
    follows_settled: bool,
    /// The count of the alert before it.
    previous: u64,
}

impl Progress {
    pub fn new(loaded: Delivery) -> Self {
        Self { read: loaded, open: BTreeMap::new(), ends_settled: false, last: 0 }
    }

    /// Notes the next alert. Returns false if an earlier leader has settled it.
    pub fn open(&mut self, count: u64, since: Instant) -> bool {
        let stretch = self.read.settled.get(self.read.settled.partition_point(|(_, last)| *last < count));
        let is_settled = stretch.is_some_and(|(first, _)| *first <= count);
        let follows_settled = std::mem::replace(&mut self.ends_settled, is_settled);
        let previous = std::mem::replace(&mut self.last, count);
        if !is_settled {
            self.open.insert(count, Open { since, position: self.read.position, follows_settled, previous });
        }
        !is_settled
    }

    /// After the alerts of a page.
    pub fn pass(&mut self, next: Cursor, frontier: Position) {
        (self.read.cursor, self.read.position) = (Some(next), frontier.max(self.read.position));
        self.read.settled.retain(|(_, last)| *last > next.count);
    }

    /// Notes that an open alert will not be delivered.
    pub fn withhold(&mut self, count: u64, cause: Withheld) {
        if let (Some(exceptions), Some(open)) = (&mut self.read.exceptions, self.open.get(&count)) {
            exceptions.add(open.previous, count, cause);
        }
    }

    pub fn settle(&mut self, count: u64) {
        self.open.remove(&count);
        *self.open.range_mut(count..).next().map_or(&mut self.ends_settled, |(_, next)| &mut next.follows_settled) =
            true;
    }

    /// How many alerts are open, and how long the first has been.
    pub fn waiting(&self) -> Option<(u64, Duration)> {
        self.open.first_key_value().map(|(_, first)| (self.open.len() as u64, first.since.elapsed()))
    }

    pub fn to_save(&self) -> Delivery {
        let (Some((first, Open { position, .. })), Some(end)) = (self.open.first_key_value(), self.read.cursor) else {
            return self.read.clone();
        };
        let after = self.open.iter().skip(1).map(|(count, open)| (*count, open.follows_settled));
        let pairs = self.open.keys().zip(after.chain([(end.count + 1, self.ends_settled)]));
        let stretches = pairs.filter(|(_, (_, is_settled))| *is_settled).map(|(open, (next, _))| (open + 1, next - 1));
        let unread = self.read.settled.iter().map(|&(first, last)| (first.max(end.count + 1), last));
        let (cursor, settled) = (Some(Cursor { count: first - 1, ..end }), stretches.chain(unread).collect());
        Delivery { cursor, position: *position, settled, ..self.read.clone() }
    }
}

/// Fails once another has written the row, or another leads. Returns the row, and a catalog with the silences.
pub async fn save(job: &Job, saved: Delivery, now: Delivery) -> Result<(Delivery, Catalog)> {
    let catalog =
        job.dispatchers.call(&Latest { tables: vec![Table::Delivery, Table::Leader, Table::Silence] }).await?;
    let mut transaction = catalog.begin();
    let leads = transaction.get::<Leader>(&Group::Accumulators).is_some_and(|it| it.member == *job.member.id());
    if !leads || transaction.get(&now.sink) != Some(&saved) {
        return Err("another member has fed it meanwhile".into());
    } else if now != saved {
        transaction.put(now.clone());
        job.dispatchers.call(&Transact { commit: transaction.finish() }).await?;
    }
    Ok((now, catalog))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use epzilla_catalog::Exceptions;
    use epzilla_common::SystemId;
    use epzilla_model::Digest;

    use super::*;

    #[test]
    fn in_whatever_order_alerts_are_settled_each_is_known_to_be_withheld_or_not() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let exceptions = Some(Exceptions { selector: Digest([0; 2]), known_after: 0, stretches: Vec::new() });
            let mut progress = Progress::new(Delivery { exceptions, ..Delivery::new("s".into(), 1, Position(0)) });
            let fates = [None, Some(Withheld::Silenced), Some(Withheld::Silenced), Some(Withheld::Refused)];
            let mut all = Vec::from_iter((1..=20 * seed).map(|nth| (3 * nth, fates[random.usize(..4)])));
            all.iter().for_each(|(count, _)| assert!(progress.open(*count, Instant::now())));
            all.chunks_mut(5).for_each(|together| random.shuffle(together));
            for &(count, fate) in &all {
                fate.into_iter().for_each(|cause| progress.withhold(count, cause));
                progress.settle(count);
            }
            let exceptions = progress.read.exceptions.unwrap();
            let known = Vec::from_iter(all.iter().filter(|(count, _)| *count > exceptions.known_after));
            assert!(known.len() >= all.len().min(256) && exceptions.stretches.len() <= 256, "seed {seed}");
            assert!(known.iter().all(|(count, fate)| exceptions.of(*count) == *fate), "seed {seed}");
        }
    }

    #[test]
    fn whatever_is_settled_when_it_is_saved_the_next_leader_opens_exactly_the_rest() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let all = Vec::from_iter((1..=60).filter(|_| random.bool()));
            let mut saved = Delivery::new("s".into(), 1, Position(0));
            let mut done = BTreeSet::new();
            for _leader in 0..6 {
                let mut read = saved.cursor.map_or(0, |cursor| cursor.count);
                assert!(all.iter().all(|count| *count > read || done.contains(count)), "seed {seed}");
                assert!(all.iter().all(|count| *count >= saved.position.0 || done.contains(count)), "seed {seed}");
                let (mut progress, mut open) = (Progress::new(saved), Vec::new());
                for _page in 0..random.usize(..5) {
                    let end = 60.min(read + random.u64(..20));
                    for &count in all.iter().filter(|count| (read + 1..=end).contains(count)) {
                        assert_eq!(progress.open(count, Instant::now()), !done.contains(&count), "seed {seed}");
                        open.extend((!done.contains(&count)).then_some(count));
                    }
                    progress.pass(Cursor { system: SystemId(1), count: end }, Position(end + 1));
                    read = end;
                    for count in open.extract_if(.., |_| random.bool()) {
                        progress.settle(count);
                        done.insert(count);
                    }
                }
                saved = progress.to_save();
            }
        }
    }
}
