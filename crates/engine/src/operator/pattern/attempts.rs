//! The attempts that are under way for one key: one for each row at which a match may start.
//!
//! Attempts whose threads are in the same state have the same future, so they travel as one group and a row costs one
//! step for all of them. Each keeps its own start, and so its own `WITHIN`, and the best match that it has so far.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;

use epzilla_model::Time;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::history::History;
use super::machine::{Halt, MAX_THREADS, Machine, Scratch, Threads};
use crate::HashMap;

#[derive(Default, Serialize, Deserialize)]
pub struct Attempts {
    groups: SmallVec<[Group; 1]>,
    /// The first row that has had no attempt yet.
    pub next_start: u64,
    /// The matches of attempts that have ended, by their first row. An earlier match may yet skip them.
    pub found: VecDeque<Range<u64>>,
}

#[derive(Serialize, Deserialize)]
struct Group {
    /// The next row to take. Groups wait apart for the rows that `NEXT` needs.
    at: u64,
    threads: Threads,
    /// The last time that a thread accepted.
    accepted: Option<Accepted>,
    /// The earliest member, and the others by their start.
    first: Member,
    others: VecDeque<Member>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Accepted {
    end: u64,
    /// It counts for the members that had joined by this row.
    by: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Member {
    start: u64,
    /// The row before which it joined the group, and the end of the best match that it had then.
    joined: u64,
    end: Option<u64>,
}

/// What moves attempts on.
pub struct Search<'a> {
    pub machine: &'a Machine,
    pub history: &'a mut History,
    pub scratch: &'a mut Scratch,
    pub match_number: u64,
    /// No more rows will come up to this time.
    pub complete_to: Time,
    /// For each of the scratch space's faults, the start of the earliest attempt that met it.
    pub blamed: Vec<u64>,
    /// How many rows groups have taken.
    pub steps: u64,
}

/// Why a key's open matches are given up.
pub enum Overload {
    Threads,
    Starts,
}

impl Group {
    fn end_of(&self, member: Member) -> Option<u64> {
        self.accepted.filter(|accepted| member.joined <= accepted.by).map(|accepted| accepted.end).or(member.end)
    }

    /// Returns whether any member is left.
    fn drop_first(&mut self) -> bool {
        self.others.pop_front().map(|next| self.first = next).is_some()
    }

    /// Ends the first members, for as long as `is_over` says so. Returns whether any is left.
    #[inline(always)]
    fn settle(&mut self, found: &mut VecDeque<Range<u64>>, is_over: impl Fn(u64) -> bool) -> bool {
        while is_over(self.first.start) {
            if let Some(end) = self.end_of(self.first) {
                found.insert(found.partition_point(|other| other.start < self.first.start), self.first.start..end);
            }
            if !self.drop_first() {
                return false;
            }
        }
        true
    }

    /// Whether time alone can end its members.
    fn can_expire(&self, machine: &Machine, history: &History) -> bool {
        self.at == history.end() && !machine.waits_for_end(&self.threads)
    }

    /// Takes all the rows that it can. Returns whether it is still under way.
    #[inline(always)]
    fn run(&mut self, search: &mut Search, found: &mut VecDeque<Range<u64>>) -> Result<bool, Overload> {
        let Search { machine, history, scratch, .. } = search;
        let limit = |history: &History, start| {
            machine.pattern.within.map_or(Time::END, |within| history.at(start).time.plus(within))
        };
        while !self.threads.is_empty() && (self.at < history.end() || history.has_ended) {
            let at = self.at;
            search.steps += 1;
            let outcome = if at == history.end() {
                machine.finish(&mut self.threads, self.at, scratch).map(|accepts| (accepts, self.at))
            } else if self.settle(found, |start| limit(history, start) < history.at(at).time) {
                machine
                    .step(&mut self.threads, history, self.at, search.match_number, scratch)
                    .map(|accepts| (accepts, self.at + 1))
            } else {
                return Ok(false);
            };
            if !scratch.faults.is_empty() {
                search.blamed.resize(scratch.faults.len(), self.first.start);
            }
            match outcome {
                Ok((accepts, end)) => self.took_rows(end, accepts),
                Err(Halt::NotYet) => return Ok(true),
                Err(Halt::TooMany) => return Err(Overload::Threads),
            }
        }
        let is_dead = self.threads.is_empty();
        let can_expire = machine.pattern.within.is_some() && self.can_expire(machine, history);
        Ok(self.settle(found, |start| is_dead || can_expire && limit(history, start) <= search.complete_to))
    }

    #[inline(always)]
    fn took_rows(&mut self, end: u64, accepts: bool) {
        if accepts {
            self.accepted = Some(Accepted { end, by: self.at });
        }
        self.at = end;
    }

    fn is_twin_of(&self, other: &Self) -> bool {
        self.at == other.at && self.threads == other.threads
    }

    fn absorb(&mut self, mut other: Self) {
        if other.others.len() > self.others.len() {
            std::mem::swap(self, &mut other);
        }
        for member in [other.first].into_iter().chain(other.others.iter().copied()) {
            let mut member = Member { start: member.start, joined: self.at, end: other.end_of(member) };
            if member.start < self.first.start {
                std::mem::swap(&mut member, &mut self.first);
            }
            self.others.insert(self.others.partition_point(|known| known.start < member.start), member);
        }
    }
}

impl Attempts {
    pub fn starting_at(next_start: u64) -> Self {
        Self { next_start, ..Self::default() }
    }

    /// Makes them as new, but keeps their storage.
    pub fn clear(&mut self) {
        self.groups.clear();
        self.found.clear();
        self.next_start = 0;
    }

    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    /// The first row at which a match that is not yet found can start.
    #[inline]
    pub fn front(&self) -> u64 {
        self.groups.iter().map(|group| group.first.start).fold(self.next_start, u64::min)
    }

    /// Moves all attempts on as far as the rows allow.
    #[inline]
    pub fn run(&mut self, search: &mut Search) -> Result<(), Overload> {
        let mut has_too_many = false;
        self.groups.retain_mut(|group| {
            !has_too_many && group.run(search, &mut self.found).inspect_err(|_| has_too_many = true).unwrap_or(false)
        });
        if self.groups.len() > 1 {
            self.merge();
        }
        if has_too_many { Err(Overload::Threads) } else { self.check_threads() }
    }

    /// What most rows do: a sole group takes the newest row, and nothing ends. Otherwise it does nothing and says so.
    #[inline(always)]
    pub fn only_go_on(&mut self, machine: &Machine, history: &mut History) -> bool {
        let [group] = &mut self.groups[..] else { return false };
        let is_next = group.at + 1 == history.end() && self.found.is_empty() && !history.has_ended;
        let is_within = |within| history.at(group.at).time <= history.at(group.first.start).time.plus(within);
        if is_next
            && machine.pattern.within.is_none_or(is_within)
            && let Some(accepts) = machine.survive(&mut group.threads, history, group.at)
        {
            group.took_rows(group.at + 1, accepts);
            return true;
        }
        false
    }

    /// Starts the attempt at `next_start`.
    #[inline]
    pub fn start(&mut self, search: &mut Search) -> Result<(), Overload> {
        let (start, mut threads) = (self.next_start, Threads::default());
        self.next_start += 1;
        let accepts = search.machine.begin(&mut threads, start, search.scratch).map_err(|_| Overload::Threads)?;
        let first = Member { start, joined: start, end: accepts.then_some(start) };
        let mut group = Group { at: start, threads, accepted: None, first, others: VecDeque::new() };
        if group.run(search, &mut self.found)? {
            match self.groups.iter_mut().find(|known| known.is_twin_of(&group)) {
                Some(twin) => twin.absorb(group),
                None => self.groups.push(group),
            }
        }
        self.check_threads()
    }

    fn check_threads(&self) -> Result<(), Overload> {
        if self.groups.iter().map(|group| group.threads.len()).sum::<usize>() > MAX_THREADS {
            Err(Overload::Threads)
        } else {
            Ok(())
        }
    }

    fn merge(&mut self) {
        /// Up to this many groups are compared pair by pair.
        const FEW: usize = 8;
        let is_few = self.groups.len() <= FEW;
        let (mut by_hash, mut at) = (HashMap::default(), 0);
        while at < self.groups.len() {
            let group = &self.groups[at];
            let twin = if is_few {
                self.groups[..at].iter().position(|known| known.is_twin_of(group))
            } else {
                let hash = foldhash::fast::FixedState::default().hash_one((group.at, &group.threads));
                Some(*by_hash.entry(hash).or_insert(at))
                    .filter(|&known| known != at && self.groups[known].is_twin_of(group))
            };
            match twin {
                Some(twin) => {
                    let group = self.groups.swap_remove(at);
                    self.groups[twin].absorb(group);
                }
                None => at += 1,
            }
        }
    }

    /// Gives up every attempt and match that starts before `row`.
    pub fn skip_to(&mut self, row: u64) {
        self.next_start = self.next_start.max(row);
        while self.found.pop_front_if(|found| found.start < row).is_some() {}
        self.groups.retain_mut(|group| {
            while group.first.start < row {
                if !group.drop_first() {
                    return false;
                }
            }
            true
        });
    }

    /// When `WITHIN` next ends an attempt.
    pub fn next_limit(&self, machine: &Machine, history: &History) -> Option<Time> {
        let within = machine.pattern.within?;
        let expiring = self.groups.iter().filter(|group| group.can_expire(machine, history));
        expiring.map(|group| group.first.start).min().map(|start| history.at(start).time.plus(within))
    }
}
