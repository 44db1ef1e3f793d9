//! Puts a role's members in the order in which a client should try them. Owns no socket and no clock.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use epzilla_common::{MemberId, Role};
use epzilla_protocol::beacon::Beacon;
use epzilla_protocol::lookup::Lookup;
use tokio::time::Instant;

/// This many events a second weigh as much as one more client.
const EVENTS_A_CLIENT: u64 = 50_000;
/// By then a client that was sent to a member shows in its beacons.
const REFERRAL_COUNTS_FOR: Duration = Duration::from_secs(2);
const MAX_REFERRALS: usize = 1_024;

#[derive(Default)]
pub struct Balancer {
    /// Oldest first. Without them a burst of clients would all go to the member whose last beacon was lightest.
    referrals: VecDeque<Referral>,
    turns: BTreeMap<Role, usize>,
}

struct Referral {
    time: Instant,
    member: MemberId,
    /// As the member's beacon had it then.
    clients: u32,
}

impl Balancer {
    /// `seat` is this name server's number among the live ones, so that each starts its round at another member.
    pub fn order(&mut self, now: Instant, seat: usize, lookup: &Lookup, members: &mut [Beacon]) {
        self.referrals.retain(|referral| now.duration_since(referral.time) < REFERRAL_COUNTS_FOR);
        members.sort_by_cached_key(|member| self.burden(member));
        let Some(least) = members.first().map(|member| self.burden(member)) else { return };
        let equals = members.partition_point(|member| self.burden(member) == least);
        let turn = self.turns.entry(lookup.role).or_default();
        members[..equals].rotate_left(turn.wrapping_add(seat) % equals);
        *turn = turn.wrapping_add(1);
        if lookup.settles {
            if self.referrals.len() == MAX_REFERRALS {
                self.referrals.pop_front();
            }
            self.referrals.push_back(Referral {
                time: now,
                member: members[0].id.clone(),
                clients: members[0].vitals.clients,
            });
        }
    }

    fn burden(&self, member: &Beacon) -> ((bool, bool), u64) {
        // A client must not count again once a beacon shows it, or the member with the oldest beacon would seem
        // lightest.
        let referrals = self.referrals.iter().filter(|referral| referral.member == member.id);
        let expected = referrals.fold(0, |expected: u64, referral| expected.max(referral.clients.into()) + 1);
        let vitals = &member.vitals;
        (
            (!vitals.is_serving, vitals.is_draining),
            expected.max(vitals.clients.into()) + vitals.events_a_second / EVENTS_A_CLIENT,
        )
    }
}

#[cfg(test)]
mod tests {
    use epzilla_protocol::beacon::Vitals;

    use super::*;

    fn dispatcher(id: &str, clients: u32, events_a_second: u64) -> Beacon {
        Beacon {
            system: None,
            id: id.into(),
            role: Role::Dispatcher,
            cluster: None,
            address: ([127, 0, 0, 1], 1).into(),
            folder: 0,
            pid: 0,
            data: String::new(),
            release: String::new(),
            vitals: Vitals { is_serving: true, clients, events_a_second, ..Vitals::default() },
        }
    }

    fn idle() -> [Beacon; 3] {
        ["a", "b", "c"].map(|id| dispatcher(id, 0, 0))
    }

    /// The ids in order, as one word.
    fn ask(balancer: &mut Balancer, now: Instant, seat: usize, settles: bool, members: &[Beacon]) -> String {
        let mut members = members.to_vec();
        balancer.order(now, seat, &Lookup { role: Role::Dispatcher, settles }, &mut members);
        members.into_iter().map(|member| member.id.0).collect()
    }

    #[test]
    fn those_that_serve_come_first_and_the_least_loaded_of_them() {
        let mut members =
            [dispatcher("a", 0, 0), dispatcher("b", 1, 900_000), dispatcher("c", 5, 0), dispatcher("d", 2, 0)];
        members[0].vitals.is_serving = false;
        assert_eq!(ask(&mut Balancer::default(), Instant::now(), 0, true, &members), "dcba");
        assert_eq!(ask(&mut Balancer::default(), Instant::now(), 0, true, &[]), "");
    }

    #[test]
    fn equals_take_turns_and_each_name_server_starts_elsewhere() {
        let (mut balancer, now) = (Balancer::default(), Instant::now());
        assert_eq!([(); 4].map(|()| ask(&mut balancer, now, 0, false, &idle())), ["abc", "bca", "cab", "abc"]);
        assert_eq!(
            [0, 1, 2].map(|seat| ask(&mut Balancer::default(), now, seat, true, &idle())),
            ["abc", "bca", "cab"]
        );
    }

    #[test]
    fn a_member_whose_beacon_is_late_gets_no_more_than_its_share() {
        let (mut balancer, now) = (Balancer::default(), Instant::now());
        let mut firsts: String = (0..15).map(|_| ask(&mut balancer, now, 0, true, &idle()).remove(0)).collect();
        let members = [dispatcher("a", 5, 0), dispatcher("b", 0, 0), dispatcher("c", 5, 0)];
        firsts.extend((0..15).map(|_| ask(&mut balancer, now, 0, true, &members).remove(0)));
        assert_eq!(["a", "b", "c"].map(|id| firsts.matches(id).count()), [10; 3]);
    }

    #[test]
    fn referrals_count_on_top_of_the_clients_that_another_name_server_has_sent() {
        let (mut balancer, now) = (Balancer::default(), Instant::now());
        (0..3).for_each(|_| _ = ask(&mut balancer, now, 0, true, &idle()));
        let members = [dispatcher("a", 8, 0), dispatcher("b", 7, 0), dispatcher("c", 8, 0)];
        let firsts: String = (0..7).map(|_| ask(&mut balancer, now, 0, true, &members).remove(0)).collect();
        assert_eq!(["a", "b", "c"].map(|id| firsts.matches(id).count()), [2, 3, 2]);
    }

    #[test]
    fn a_burst_levels_the_load_before_any_beacon_shows_it() {
        let (mut balancer, now) = (Balancer::default(), Instant::now());
        let members = [dispatcher("a", 6, 0), dispatcher("b", 0, 0), dispatcher("c", 3, 0)];
        let firsts: String = (0..30).map(|_| ask(&mut balancer, now, 0, true, &members).remove(0)).collect();
        assert_eq!(["a", "b", "c"].map(|id| firsts.matches(id).count()), [7, 13, 10]);
        assert_eq!(ask(&mut balancer, now + REFERRAL_COUNTS_FOR, 0, true, &members), "bca");
    }
}
