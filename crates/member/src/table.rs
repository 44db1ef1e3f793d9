//! Decides which announcements to believe, and who is down. Owns no socket and no clock.
//!
//! A late or repeated announcement changes nothing. A live process keeps its id against a second one, and gives it up
//! at once to its own next run.

use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_config::Timing;
use tokio::time::Instant;

use super::Sighting;
use epzilla_common::MemberId;
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::beacon::datagram::{Announcement, Run};

/// When it is full, the member that has been down longest is forgotten.
const MAX_MEMBERS: usize = 4_096;

pub struct MemberTable {
    entries: BTreeMap<MemberId, Entry>,
    timing: Timing,
    swept: Instant,
}

struct Entry {
    sighting: Sighting,
    run: Run,
    sequence: u64,
    /// Since it was last heard, without the time in which this process did not run.
    silence: Duration,
}

/// What an announcement has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// Nothing that anyone waits for.
    None,
    Changed,
    /// A process that was not live here before, and may not know this one.
    Arrived,
    Left,
}

impl MemberTable {
    pub fn new(now: Instant, timing: &Timing) -> Self {
        Self { entries: BTreeMap::new(), timing: timing.clone(), swept: now }
    }

    pub fn get(&self, id: &MemberId) -> Option<&Sighting> {
        self.entries.get(id).map(|entry| &entry.sighting)
    }

    pub fn all(&self) -> impl Iterator<Item = &Sighting> {
        self.entries.values().map(|entry| &entry.sighting)
    }

    pub fn retain(&mut self, keeps: impl Fn(&Beacon) -> bool) {
        self.entries.retain(|_, entry| keeps(&entry.sighting.beacon));
    }

    pub fn hear(&mut self, now: Instant, announcement: &Announcement) -> News {
        let Announcement { beacon, run, sequence, age, is_goodbye, .. } = announcement;
        let is_taken = match self.entries.get(&beacon.id) {
            Some(known) => known.gives_way(announcement, &self.timing),
            None => self.make_room(),
        };
        if !is_taken {
            return News::None;
        }
        let known = self.entries.get(&beacon.id).filter(|_| *age < Sighting::STEADY_AFTER);
        let restarts = known.map_or(0, |known| known.sighting.restarts + u32::from(known.run != *run));
        let sighting = Sighting { beacon: beacon.clone(), heard: now, is_live: !is_goodbye, restarts };
        let entry = Entry { sighting, run: *run, sequence: *sequence, silence: Duration::ZERO };
        match self.entries.insert(beacon.id.clone(), entry) {
            _ if *is_goodbye => News::Left,
            Some(old) if old.run == *run && old.sighting.is_live => {
                if is_news(&old.sighting.beacon, beacon) {
                    News::Changed
                } else {
                    News::None
                }
            }
            _ => News::Arrived,
        }
    }

    /// To be called every `beacon_every`. Returns those that have gone down.
    pub fn sweep(&mut self, now: Instant) -> Vec<MemberId> {
        // After a longer gap it was this process that stood still, and the others' beacons are still in its socket.
        let most = self.timing.beacon_every * 3 / 2;
        let mut lost = Vec::new();
        for (id, Entry { sighting, silence, .. }) in &mut self.entries {
            *silence += now.duration_since(self.swept.max(sighting.heard)).min(most);
            if sighting.is_live && *silence >= self.timing.down_after {
                sighting.is_live = false;
                lost.push(id.clone());
            }
        }
        self.swept = now;
        lost
    }

    fn make_room(&mut self) -> bool {
        if self.entries.len() < MAX_MEMBERS {
            return true;
        }
        let oldest = self.all().filter(|it| !it.is_live).min_by_key(|it| it.heard).map(|it| it.beacon.id.clone());
        oldest.is_some_and(|id| self.entries.remove(&id).is_some())
    }
}

impl Entry {
    fn gives_way(&self, to: &Announcement, timing: &Timing) -> bool {
        if to.run == self.run {
            return to.sequence > self.sequence;
        }
        if to.run < self.run {
            // Either a late datagram, which does not take this long, or a clock that has been set back.
            return self.silence >= timing.down_after;
        }
        let (old, new) = (&self.sighting.beacon, &to.beacon);
        // No two processes hold one port or one folder's lock. A copy of a folder has its number, in another place.
        let is_same_folder = old.folder == new.folder && old.data == new.data && old.address.ip() == new.address.ip();
        let has_ended = !self.sighting.is_live || old.address == new.address || is_same_folder;
        has_ended || self.silence >= timing.quiet_after()
    }
}

/// Whether the difference is one that others act on at once.
pub fn is_news(old: &Beacon, new: &Beacon) -> bool {
    let essence =
        |it: &Beacon| (it.address, it.system, it.vitals.is_serving, it.vitals.leads, it.vitals.holds, it.vitals.disk);
    essence(old) != essence(new)
}

#[cfg(test)]
mod tests {
    use epzilla_config::Settings;
    use epzilla_model::Time;

    use super::*;
    use epzilla_common::Role;

    /// A table, and the clock of its process.
    struct Listener(MemberTable, Instant);

    impl Listener {
        fn new() -> Self {
            let now = Instant::now();
            Self(MemberTable::new(now, &Settings::default().timing), now)
        }

        fn hear(&mut self, announcement: &Announcement) -> News {
            self.0.hear(self.1, announcement)
        }

        /// Returns how many have gone down.
        fn sweep(&mut self, times: u32, every_ms: u64) -> usize {
            let mut sweep = || {
                self.1 += Duration::from_millis(every_ms);
                self.0.sweep(self.1).len()
            };
            (0..times).map(|_| sweep()).sum()
        }
    }

    /// Each run has its own port.
    fn said(folder: u64, run: u16, sequence: u64) -> Announcement {
        let beacon = Beacon {
            system: None,
            id: "node-1".into(),
            role: Role::Node,
            cluster: None,
            address: ([127, 0, 0, 1], run).into(),
            folder,
            pid: 1,
            data: "data".into(),
            release: String::new(),
            vitals: Default::default(),
        };
        let run = Run { started: Time(run.into()), nonce: 0 };
        Announcement { beacon, run, sequence, age: Duration::ZERO, is_goodbye: false, echo: None, addresses: vec![] }
    }

    #[test]
    fn late_announcements_neither_revive_nor_roll_back() {
        let mut listener = Listener::new();
        let mut leading = said(1, 2, 3);
        leading.beacon.vitals.leads = true;
        assert_eq!(listener.hear(&said(1, 2, 1)), News::Arrived);
        assert_eq!(listener.hear(&leading), News::Changed);
        assert_eq!(listener.hear(&said(1, 2, 2)), News::None);
        assert_eq!(listener.hear(&Announcement { is_goodbye: true, ..said(1, 2, 5) }), News::Left);
        assert_eq!(listener.hear(&said(1, 2, 4)), News::None);
        assert_eq!(listener.hear(&said(1, 1, 99)), News::None);
        assert!(listener.0.all().all(|it| !it.is_live));
    }

    #[test]
    fn a_restart_takes_over_at_once_and_a_second_process_only_after_silence() {
        let mut listener = Listener::new();
        listener.hear(&said(1, 1, 50));
        assert_eq!(listener.hear(&said(1, 2, 1)), News::Arrived);
        assert_eq!(listener.hear(&said(2, 3, 1)), News::None);
        listener.sweep(3, 250);
        assert_eq!(listener.hear(&said(2, 3, 2)), News::Arrived);
    }

    #[test]
    fn a_restart_with_an_earlier_clock_is_believed_once_the_old_run_is_down() {
        let mut listener = Listener::new();
        listener.hear(&said(1, 9, 1));
        assert_eq!(listener.sweep(8, 250), 1);
        assert_eq!(listener.hear(&said(1, 1, 1)), News::Arrived);
    }

    #[test]
    fn restarts_are_counted_until_a_run_lasts() {
        let mut listener = Listener::new();
        let lasting = Announcement { age: Sighting::STEADY_AFTER, ..said(1, 3, 2) };
        let restarts = [said(1, 1, 1), said(1, 2, 1), said(1, 2, 2), said(1, 3, 1), lasting].map(|announcement| {
            listener.hear(&announcement);
            listener.0.all().next().unwrap().restarts
        });
        assert_eq!(restarts, [0, 1, 1, 2, 0]);
    }

    #[test]
    fn standing_still_takes_nobody_down() {
        let mut listener = Listener::new();
        listener.hear(&said(1, 1, 1));
        assert_eq!(listener.sweep(1, 60_000), 0);
        assert_eq!(listener.sweep(8, 250), 1);
    }

    #[test]
    fn a_full_table_forgets_only_those_that_are_down() {
        let mut listener = Listener::new();
        let named = |number: usize| {
            let mut announcement = said(1, 1, 1);
            announcement.beacon.id = MemberId(number.to_string());
            announcement
        };
        assert!((0..MAX_MEMBERS).all(|number| listener.hear(&named(number)) == News::Arrived));
        assert_eq!(listener.hear(&named(MAX_MEMBERS)), News::None);
        listener.sweep(8, 250);
        assert_eq!(listener.hear(&named(MAX_MEMBERS)), News::Arrived);
        assert_eq!(listener.0.all().count(), MAX_MEMBERS);
    }
}
