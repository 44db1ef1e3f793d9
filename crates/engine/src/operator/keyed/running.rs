//! Takes an operator through a round: rows enter the inbox, and rows and timers take their turns.

use std::mem::ManuallyDrop;
use std::ops::Range;

use epzilla_model::{KeyHash, Put, Time, Value};
use smallvec::SmallVec;

use super::{Keyed, rows_in};
use crate::network::{Arrival, Flow, Maker};
use crate::operator::inbox::Waiting;
use crate::operator::keys::{Entry, Key, KeyId, Place};
use crate::operator::queue::FEW;
use crate::operator::{Due, Logic, Operator, Round, Turn};
use crate::prefetch::{prefetch, prefetch_all};
use crate::row::{Contents, Row};
use crate::schedule::Tally;

/// Enough to even out the coming and going of keys.
const MOST_SPARE_STATES: usize = 64;
/// The state of fewer keys, and fewer waiting rows, stay in the cache.
const FEWEST_PREFETCHED: usize = 512;

/// How far an operator has come in a round.
struct Progress<'a> {
    round: Round<'a>,
    /// How many of the next timers have their keys fetched.
    fetched_timers: usize,
}

impl<L: Logic> Keyed<L> {
    /// As `Operator::run`.
    pub(super) fn run_round(
        &mut self,
        round: Round,
        arrived: &mut Vec<Arrival>,
        flow: &mut Flow,
        tally: &mut Tally,
    ) -> Option<Time> {
        let (mut arrivals, mut leaving) = (std::mem::take(&mut self.arrivals), Vec::new());
        let takes_sums = flow.share.has_sums_stage && flow.network.staging(round.node).takes_sums();
        for arrival in arrived.drain(..) {
            let (maker, (at, waiting)) = (arrival.maker, self.receive(round, arrival));
            // Whether no other shard takes care of it.
            let is_charge = maker == Maker::Operator || takes_sums && maker == Maker::Summer;
            if takes_sums && !is_charge || self.matches_nothing(&waiting) {
                flow.scratch.spares.give(waiting.row);
            } else if self.is_own(waiting.hash) {
                self.vote.cast(waiting.hash, self.ports[waiting.port].key.iter().map(|&at| &waiting.row.values[at]));
                tally.count(self.slot(waiting.hash));
                arrivals.put((at, waiting));
            } else if is_charge && flow.share.is_linked {
                tally.recent_summed += u64::from(maker == Maker::Summer);
                leaving.push((at, waiting));
            } else {
                flow.scratch.spares.give(waiting.row);
            }
        }
        if !leaving.is_empty() {
            tally.crossed += leaving.len() as u64;
            self.send_across(round, &mut leaving, flow);
        }
        let mut sums = Self::sums(round, flow);
        // Within a position they come in an order that depends on the network's other triggers.
        arrivals.chunk_by_mut(|a, b| a.0 == b.0).filter(|peers| peers.len() > 1).for_each(sort_arrivals);
        self.prefetch_rows(&arrivals, *round.watermarks.last()?);
        let (node, emitted) = (flow.network.node(round.node), std::mem::take(&mut self.emitted));
        let mut turn = Turn {
            now: Time::START,
            watermark: Time::START,
            room: 0,
            cap: self.cap,
            id: round.node,
            node,
            flow,
            emitted,
        };
        let (mut progress, mut done, mut rest) = (Progress { round, fetched_timers: 0 }, 0, arrivals.drain(..));
        loop {
            let next_row = rest.as_slice().first().map_or(round.watermarks.len(), |(at, _)| *at);
            let next_sum = sums.last().map_or(usize::MAX, |sum| (sum.position.0 - round.first.0) as usize);
            let at = next_row.min(next_sum);
            self.work(std::mem::replace(&mut done, at)..at, &mut progress, &mut turn);
            turn.flow.stand_at(round.first.plus(at));
            if let Some(sum) = sums.pop_if(|_| next_sum == at) {
                let hash = self.add_sum(sum, &mut turn);
                tally.count(self.slot(hash));
            } else if let Some((_, waiting)) = rest.next() {
                self.admit(waiting, &mut turn);
            } else {
                break;
            }
        }
        drop(rest);
        let next =
            self.inbox.next_time().into_iter().chain(self.keys.next_timer()).min().filter(|_| !turn.is_stopped());
        (self.arrivals, self.emitted) = (arrivals, turn.emitted);
        next
    }

    /// With the number of its position in the round.
    #[inline(always)]
    fn receive(&self, round: Round, Arrival { position, port, row, .. }: Arrival) -> (usize, Waiting) {
        let (at, port) = ((position.0 - round.first.0) as usize, port as usize);
        let time = self.time_of(port, &row).unwrap_or_else(|| Time(round.watermarks[at].0.saturating_sub(1)));
        (at, Waiting { time, port, hash: self.key_hash(port, &row), row })
    }

    #[inline(always)]
    fn matches_nothing(&self, waiting: &Waiting) -> bool {
        self.logic.ignores_null_keys(waiting.port) && self.key_of(waiting).any(Value::is_null)
    }

    /// Fetches the first rows before the watermark, and their keys.
    fn prefetch_rows(&mut self, arrivals: &[(usize, Waiting)], watermark: Time) {
        if self.keys.len().max(self.inbox.len()) < FEWEST_PREFETCHED {
            return;
        }
        let (mut hashes, mut rows) = (SmallVec::<[KeyHash; 2 * FEW]>::new(), SmallVec::<[&Contents; FEW]>::new());
        self.inbox.order_first(watermark);
        for waiting in self.inbox.first_few(watermark) {
            hashes.push(waiting.hash);
            prefetch::<Contents>(&*waiting.row);
            rows.push(&*waiting.row);
        }
        hashes.extend(arrivals.iter().take(FEW).filter(|(_, it)| it.time < watermark).map(|(_, it)| it.hash));
        let places: SmallVec<[_; 2 * FEW]> = self.keys.prefetch(&hashes).collect();
        rows.iter().for_each(|row| prefetch_all(&row.values));
        prefetch_states(&self.logic, &places);
    }

    /// Gives for how many timers it has fetched the keys.
    #[inline(never)]
    fn prefetch_timers(&mut self, watermark: Time) -> usize {
        if self.keys.len() < FEWEST_PREFETCHED {
            return usize::MAX;
        }
        self.keys.order_timers(watermark);
        let places: SmallVec<[_; FEW]> = self.keys.prefetch_ringing(watermark).collect();
        places.iter().copied().flatten().for_each(|entry| self.keys.prefetch_removal(entry));
        prefetch_states(&self.logic, &places);
        places.len()
    }

    #[inline(always)]
    fn admit(&mut self, waiting: Waiting, turn: &mut Turn) {
        let waiting = ManuallyDrop::new(waiting);
        let held = || self.keys.len().max(rows_in(&self.counts));
        self.gauge.see(waiting.hash, &waiting.row, &self.ports[waiting.port].key, held);
        let (cap, counts) = (self.cap, self.counts(waiting.hash));
        let waiting = ManuallyDrop::into_inner(waiting);
        if (counts.waiting as usize) < cap {
            counts.waiting += 1;
            self.inbox.push(waiting);
        } else {
            turn.flow.speak_for(self.slot(waiting.hash));
            let help = "a stream may be silent, or its delay too long";
            turn.refuse_because(
                waiting.port,
                waiting.row,
                &format!("{cap} rows of this key slot wait for the watermark: {help}"),
            );
        }
    }

    /// Gives its turn to each row and timer that the watermark passes at these positions of the round.
    #[inline(always)]
    fn work(&mut self, Range { start: mut at, end }: Range<usize>, progress: &mut Progress, turn: &mut Turn) {
        let Round { first, watermarks, .. } = progress.round;
        let Some(&reached) = watermarks[at..end].last() else { return };
        loop {
            let (rows, timer) =
                (self.inbox.next_time().unwrap_or(Time::END), self.keys.next_timer().unwrap_or(Time::END));
            turn.now = rows.min(timer);
            if turn.now >= reached || turn.is_stopped() {
                return;
            }
            while watermarks[at] <= turn.now {
                at += 1;
            }
            turn.watermark = watermarks[at];
            turn.flow.stand_at(first.plus(at));
            if rows <= timer {
                self.release(turn);
            } else {
                if progress.fetched_timers == 0 {
                    progress.fetched_timers = self.prefetch_timers(watermarks[watermarks.len() - 1]);
                }
                progress.fetched_timers -= 1;
                self.ring(turn);
            }
        }
    }

    /// Hands the rows of the time `turn.now` to the logic, key by key.
    #[inline(always)]
    fn release(&mut self, turn: &mut Turn) {
        let Some(first) = self.inbox.pop() else { return };
        if L::TAKES_ROWS_SINGLY || self.inbox.next_time() != Some(turn.now) {
            self.rows[first.port].put(first.row);
            return self.take_rows(first.hash, turn);
        }
        self.release_peers(first, turn);
    }

    #[inline(never)]
    fn release_peers(&mut self, first: Waiting, turn: &mut Turn) {
        let mut peers = std::mem::take(&mut self.peers);
        peers.push(first);
        while self.inbox.next_time() == Some(turn.now) {
            peers.extend(self.inbox.pop());
        }
        peers.sort_by_key(|waiting| waiting.hash);
        let collide = |[a, b]: &[Waiting; 2]| a.hash == b.hash && !self.have_one_key(a, b);
        let has_collision = peers.array_windows().any(collide);
        if has_collision {
            peers.sort_by(|a, b| a.hash.cmp(&b.hash).then_with(|| self.key_of(a).cmp(self.key_of(b))));
        }
        let mut sorted = peers.drain(..).peekable();
        while let Some(waiting) = sorted.next() {
            let has_more = sorted
                .peek()
                .is_some_and(|next| next.hash == waiting.hash && (!has_collision || self.have_one_key(next, &waiting)));
            self.rows[waiting.port].put(waiting.row);
            if !has_more {
                self.take_rows(waiting.hash, turn);
            }
        }
        drop(sorted);
        self.peers = peers;
    }

    #[inline(always)]
    fn have_one_key(&self, a: &Waiting, b: &Waiting) -> bool {
        self.key_of(a).zip(self.key_of(b)).all(|(a, b)| a == b)
    }

    #[inline(always)]
    fn key_of<'a>(&'a self, waiting: &'a Waiting) -> impl Iterator<Item = &'a Value> {
        self.ports[waiting.port].key.iter().map(|&column| &waiting.row.values[column])
    }

    #[inline(always)]
    fn take_rows(&mut self, hash: KeyHash, turn: &mut Turn) {
        turn.flow.speak_for(self.slot(hash));
        self.counts(hash).waiting -= (self.rows[0].len() + self.rows[1].len()) as u32;
        let port = usize::from(self.rows[0].is_empty());
        let (columns, values) = (&self.ports[port].key, &self.rows[port][0].values);
        if let Some(id) = self.keys.find(hash, columns, values) {
            self.before_changing(id);
            self.keys.get(id).last_seen = turn.now;
            return self.take_turn(id, turn, |logic, state, _, rows, turn| logic.rows(state, rows, turn));
        }
        if port == 1 && self.logic.is_second_port_passive() {
            return self.rows[1].drain(..).for_each(|row| turn.discard(row));
        }
        // Many rows leave no state, so a key enters the table only once it has some.
        let key = Key::of(columns, values);
        let mut state = self.spare_states.pop().unwrap_or_else(|| self.logic.start());
        turn.room = self.cap.saturating_sub(self.counts(hash).held as usize);
        self.logic.rows(&mut state, &mut self.rows, turn);
        turn.send_on();
        if self.logic.due(&state) == Due::Finished {
            self.retire(state);
        } else {
            self.keep(key, hash, state, turn.now);
        }
    }

    #[inline]
    fn retire(&mut self, state: L::State) {
        if self.spare_states.len() < MOST_SPARE_STATES {
            self.spare_states.extend(self.logic.reuse(state));
        }
    }

    /// Lets the logic change a key's state, and keeps the slot's count and the key's timer in step.
    #[inline(always)]
    pub(super) fn take_turn(
        &mut self,
        id: KeyId,
        turn: &mut Turn,
        change: impl FnOnce(&L, &mut L::State, &[Value], &mut [Vec<Row>; 2], &mut Turn),
    ) {
        let entry = self.keys.get(id);
        let held = &mut self.counts[usize::from(entry.slot().0)].held;
        *held -= self.logic.held(&entry.state) as u32;
        turn.room = self.cap.saturating_sub(*held as usize);
        change(&self.logic, &mut entry.state, &entry.key, &mut self.rows, turn);
        turn.send_on();
        if self.logic.due(&entry.state) == Due::Finished {
            let state = self.keys.remove(id);
            self.retire(state);
        } else {
            *held += self.logic.held(&entry.state) as u32;
            self.set_timer(id);
        }
    }

    #[inline(never)]
    fn ring(&mut self, turn: &mut Turn) {
        let Some(id) = self.keys.ring() else { return };
        self.before_changing(id);
        let last_seen = self.keys.get(id).last_seen;
        turn.flow.speak_for(self.stage.slot(self.keys.get(id).slot()));
        let is_forgotten = self.remembered_until(last_seen) <= turn.now;
        self.take_turn(id, turn, |logic, state, key, _, turn| {
            if matches!(logic.due(state), Due::At(due) if due <= turn.now) {
                logic.timer(state, key, turn);
            }
            if is_forgotten {
                logic.before_forgetting(state, turn);
                *state = logic.start();
            }
        });
    }
}

#[inline(always)]
fn prefetch_states<L: Logic>(logic: &L, places: &[&Place<Entry<L::State>>]) {
    for step in 0..L::PREFETCH_STEPS {
        for place in places {
            let Ok(entry) = place else { continue };
            logic.prefetch(&entry.state, step);
        }
    }
}

/// Comparing two rows of one time means fetching both. So many are first sorted by what decides nearly always.
#[inline(never)]
fn sort_arrivals(arrivals: &mut [(usize, Waiting)]) {
    if arrivals.len() > FEW {
        arrivals.sort_by_cached_key(|(_, waiting)| (waiting.time, waiting.row.stamp.rank.arrival));
    }
    arrivals.sort();
}
