//! One member's part in LCR elections, on the virtual ring of its group's members by id. Owns no socket and no clock.
//!
//! A token only ever moves on toward its candidate and never past it, so it makes one lap at most, whatever each
//! member takes the ring to be. Lost tokens and differing views can leave a round with no winner, or with two: the
//! first costs another round, and epochs make the second harmless.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use epzilla_catalog::Group;
use epzilla_common::MemberId;

/// A round that has brought no leader by then is followed by another.
pub const ROUND: Duration = Duration::from_millis(200);

pub type Rank = (u64, u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub group: Group,
    pub round: u64,
    pub rank: Rank,
    pub candidate: MemberId,
}

/// What a member without a leader sees.
#[derive(Clone, Debug, PartialEq)]
pub struct Vacancy {
    pub group: Group,
    pub ring: Vec<MemberId>,
}

#[derive(Debug)]
pub enum Input {
    /// `None` while it has a leader, or no group. Also tells the time.
    Sees(Option<Vacancy>),
    Token(Token),
    /// Answers `Effect::AskRank`.
    Ranked(Option<Rank>),
    /// The member that a token was sent to has not taken it.
    Missed(MemberId, Token),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// There is one such question at a time.
    AskRank,
    Send(MemberId, Token),
    Won {
        round: u64,
    },
    Leaderless {
        rounds: u32,
    },
}

pub struct Election {
    id: MemberId,
    /// The greatest that it has seen.
    round: u64,
    is_ranking: bool,
    /// While there is none it swallows every token, and so helps nobody to depose its leader.
    contest: Option<Contest>,
}

struct Contest {
    vacancy: Vacancy,
    began: Instant,
    round_ends: Instant,
    failed_rounds: u32,
    rank: Option<Rank>,
    /// Its own tokens count from this round on. A lap with members to skip may outlast a round.
    wins_from: u64,
    /// The greatest that came while the rank was being asked for.
    held: Option<Token>,
}

impl Election {
    pub fn new(id: MemberId) -> Self {
        Self { id, round: 0, is_ranking: false, contest: None }
    }

    /// When it wants to be told the time.
    pub fn deadline(&self) -> Option<Instant> {
        self.contest.as_ref().map(|contest| contest.round_ends)
    }

    pub fn step(&mut self, now: Instant, input: Input) -> Vec<Effect> {
        match input {
            Input::Sees(vacancy) => self.see(now, vacancy),
            Input::Token(token) => self.receive(now, token),
            Input::Ranked(rank) => self.stand(rank),
            Input::Missed(to, token) if to == token.candidate => Vec::new(),
            Input::Missed(to, token) => self.pass(&to, token).into_iter().collect(),
        }
    }

    fn see(&mut self, now: Instant, vacancy: Option<Vacancy>) -> Vec<Effect> {
        let next = self.round.saturating_add(1);
        self.contest = vacancy.map(|vacancy| match self.contest.take() {
            Some(contest) if contest.vacancy.group == vacancy.group => Contest { vacancy, ..contest },
            _ => Contest {
                vacancy,
                began: now,
                round_ends: now,
                failed_rounds: 0,
                rank: None,
                wins_from: next,
                held: None,
            },
        });
        if self.deadline().is_some_and(|deadline| deadline <= now) { self.enter(now, next) } else { Vec::new() }
    }

    fn enter(&mut self, now: Instant, round: u64) -> Vec<Effect> {
        self.round = round;
        let Some(contest) = &mut self.contest else { return Vec::new() };
        contest.round_ends = now + ROUND;
        let mut effects = Vec::new();
        // Counted by time, since members that notice the vacancy one after another each open a round.
        let rounds = (now - contest.began).div_duration_f64(ROUND) as u32;
        if rounds > std::mem::replace(&mut contest.failed_rounds, rounds) {
            effects.push(Effect::Leaderless { rounds });
        }
        if !std::mem::replace(&mut self.is_ranking, true) {
            effects.push(Effect::AskRank);
        }
        effects
    }

    fn receive(&mut self, now: Instant, token: Token) -> Vec<Effect> {
        let mut effects = if token.round > self.round { self.enter(now, token.round) } else { Vec::new() };
        let Some(contest) = self.contest.as_mut().filter(|it| it.vacancy.group == token.group) else { return effects };
        if token.candidate == self.id {
            effects.extend(self.welcome(&token));
        } else if !self.is_ranking {
            effects.extend(self.judge(token));
        } else if contest.held.as_ref().is_none_or(|held| held.bid() <= token.bid()) {
            contest.held = Some(token);
        }
        effects
    }

    fn stand(&mut self, rank: Option<Rank>) -> Vec<Effect> {
        self.is_ranking = false;
        let Some(contest) = &mut self.contest else { return Vec::new() };
        contest.rank = rank;
        let (group, held) = (contest.vacancy.group.clone(), contest.held.take());
        let own = rank.map(|rank| Token { group, round: self.round, rank, candidate: self.id.clone() });
        let own = own.and_then(|token| self.pass(&self.id.clone(), token));
        own.into_iter().chain(held.and_then(|token| self.judge(token))).collect()
    }

    /// Passes on another's token if it is greater than its own.
    fn judge(&mut self, token: Token) -> Option<Effect> {
        let is_smaller = self.contest.as_ref()?.rank.is_some_and(|own| token.bid() < (own, &self.id));
        if is_smaller { None } else { self.pass(&self.id.clone(), token) }
    }

    /// Sends a token to the first member after `after`.
    fn pass(&mut self, after: &MemberId, token: Token) -> Option<Effect> {
        let contest = self.contest.as_ref().filter(|contest| contest.vacancy.group == token.group)?;
        let stops = contest.vacancy.ring.iter().chain([&token.candidate]);
        match stops.min_by_key(|&stop| (stop <= after, stop))?.clone() {
            next if next == self.id => self.welcome(&token),
            next => Some(Effect::Send(next, token)),
        }
    }

    fn welcome(&mut self, token: &Token) -> Option<Effect> {
        let contest = self.contest.as_mut()?;
        (token.round >= contest.wins_from && Some(token.rank) == contest.rank).then(|| {
            contest.wins_from = self.round.saturating_add(1);
            Effect::Won { round: token.round }
        })
    }
}

impl Token {
    fn bid(&self) -> (Rank, &MemberId) {
        (self.rank, &self.candidate)
    }
}
