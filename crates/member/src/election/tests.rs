//! The LCR state machine, in a seeded world of delay, loss and dead members.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::SKIP_AFTER;
use super::lcr::{Effect, Election, Input, ROUND, Rank, Token, Vacancy};
use epzilla_catalog::Group;
use epzilla_common::MemberId;

const SEEDS: u64 = 200;

struct Peer {
    election: Election,
    ring: Vec<MemberId>,
    rank: Option<Rank>,
    has_leader: bool,
}

#[derive(Default)]
struct World {
    /// The live ones.
    peers: BTreeMap<MemberId, Peer>,
    /// By time, and then in the order of their making.
    events: BTreeMap<(Duration, usize), (MemberId, Option<Input>)>,
    made: usize,
    now: Duration,
    loss: f64,
    sent: usize,
    winners: Vec<MemberId>,
    most_leaderless: u32,
}

impl World {
    /// All start at once, and each has all in its ring.
    fn new(size: usize, rng: &mut Rng) -> Self {
        let ring: Vec<_> = (0..size).map(|number| MemberId(format!("m{number}"))).collect();
        let mut world = Self::default();
        for id in &ring {
            let (election, rank) = (Election::new(id.clone()), Some((rng.u64(..2), rng.u64(..3))));
            world.peers.insert(id.clone(), Peer { election, ring: ring.clone(), rank, has_leader: false });
            world.after(Duration::ZERO, id, None);
        }
        world
    }

    fn best(&self) -> Option<MemberId> {
        self.peers.iter().filter_map(|(id, peer)| Some((peer.rank?, id))).max().map(|(_, id)| id.clone())
    }

    fn after(&mut self, delay: Duration, id: &MemberId, input: Option<Input>) {
        self.made += 1;
        self.events.insert((self.now + delay, self.made), (id.clone(), input));
    }

    /// No win ends the vacancy, so rounds go on until `end`.
    fn run(&mut self, end: Duration, rng: &mut Rng) {
        let origin = Instant::now();
        while let Some(((now, _), (id, input))) = self.events.pop_first().filter(|((time, _), _)| *time < end) {
            self.now = now;
            let Some(peer) = self.peers.get_mut(&id) else { continue };
            let vacancy = (!peer.has_leader).then(|| Vacancy { group: Group::Accumulators, ring: peer.ring.clone() });
            let inputs = [Input::Sees(vacancy)].into_iter().chain(input);
            let effects: Vec<_> = inputs.flat_map(|input| peer.election.step(origin + now, input)).collect();
            if let Some(deadline) = peer.election.deadline().filter(|_| !effects.is_empty()) {
                self.after(deadline - origin - now, &id, None);
            }
            effects.into_iter().for_each(|effect| self.perform(&id, effect, rng));
        }
    }

    fn perform(&mut self, id: &MemberId, effect: Effect, rng: &mut Rng) {
        let delay = Duration::from_micros(rng.u64(50..2_000));
        match effect {
            Effect::AskRank => self.after(delay, id, Some(Input::Ranked(self.peers[id].rank))),
            Effect::Send(to, token) => {
                self.sent += 1;
                let arrives = self.peers.contains_key(&to) && rng.f64() >= self.loss;
                if arrives {
                    self.after(delay, &to, Some(Input::Token(token.clone())));
                }
                if !arrives || rng.f64() < self.loss {
                    self.after(SKIP_AFTER, id, Some(Input::Missed(to, token)));
                }
            }
            Effect::Won { .. } => self.winners.push(id.clone()),
            Effect::Leaderless { rounds } => self.most_leaderless = self.most_leaderless.max(rounds),
        }
    }
}

fn for_each_world(check: impl Fn(World, &mut Rng, u64)) {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        check(World::new(rng.usize(1..=8), rng), rng, seed);
    }
}

#[test]
fn simultaneous_starts_elect_the_greatest_once_in_the_first_round() {
    for_each_world(|mut world, rng, seed| {
        world.run(ROUND, rng);
        assert_eq!(world.winners, Vec::from_iter(world.best()), "seed {seed}");
        assert!(world.sent <= world.peers.len().pow(2), "seed {seed}");
    });
}

#[test]
fn dead_members_are_skipped_and_those_who_do_not_stand_pass_tokens_on() {
    for_each_world(|mut world, rng, seed| {
        world.peers.retain(|_, _| rng.bool());
        world.peers.values_mut().for_each(|peer| peer.rank = peer.rank.filter(|_| rng.u8(..4) > 0));
        world.run(ROUND * 5, rng);
        world.winners.dedup();
        assert_eq!(world.winners, Vec::from_iter(world.best()), "seed {seed}");
    });
}

#[test]
fn loss_and_differing_views_only_cost_rounds() {
    for_each_world(|mut world, rng, seed| {
        world.loss = 0.2;
        world.peers.values_mut().for_each(|peer| peer.ring.retain(|_| rng.u8(..4) > 0));
        world.run(ROUND * 20, rng);
        assert!(world.winners.contains(&world.best().unwrap()), "seed {seed}");
    });
}

#[test]
fn a_member_with_a_leader_lets_nobody_win() {
    for_each_world(|mut world, rng, seed| {
        let content = rng.usize(..world.peers.len());
        world.peers.values_mut().nth(content).unwrap().has_leader = true;
        world.run(ROUND * 5, rng);
        assert_eq!(world.winners, [], "seed {seed}");
        assert!(world.most_leaderless >= 3 || world.peers.len() == 1, "seed {seed}");
    });
}

#[test]
fn the_token_of_a_candidate_that_nobody_knows_ends_within_a_lap() {
    for_each_world(|mut world, rng, seed| {
        world.peers.values_mut().for_each(|peer| peer.rank = None);
        let token = Token { group: Group::Accumulators, round: u64::MAX, rank: (9, 9), candidate: "m3x".into() };
        world.after(Duration::ZERO, &"m0".into(), Some(Input::Token(token)));
        world.run(ROUND * 5, rng);
        assert!((1..=world.peers.len()).contains(&world.sent), "seed {seed}");
    });
}
