//! Runs a `Logic` over keys and time: what every operator with state has in common.
//!
//! Events come out of order, and an operator must give the rows that it would give on sorted input. So a row first
//! waits in an inbox. When the watermark has passed its time, no earlier row can come, and the logic gets it together
//! with its key's state. A logic can also ask to be called at a time, as an absence does for its deadline. Each key has
//! one such timer.
//!
//! Rows and timers take turns in one order: by time, and a timer after the rows of its time. Say rows wait at 10 and
//! 12, a timer is set for 10, and the watermark goes to 13. The order is the row at 10, the timer, and the row at 12,
//! whether the watermark gets there in one step or in three. That is why batch sizes change no alert.
//!
//! Two more things could make results depend on how the work is divided, and must not. The cap on rows is counted for
//! each key slot, and keys of equal time take their turns in the order of their hashes, so the cap refuses the same
//! rows whichever other slots share the operator. And a save that runs beside the work writes a key just before it
//! first changes, so the saved state is that of one position.

mod aside;
mod exchange;

use std::cmp::Ordering;
use std::sync::Arc;

use aside::Aside;
use epzilla_model::{KeyHash, Micros, Slot, SlotRange, Time, Value, codec};
use epzilla_sql::plan::{self, Port};
use smallvec::SmallVec;

use super::footprint::{self, Footprint, TextGauge, listed};
use super::hot_key::HotKeyVote;
use super::inbox::{Inbox, Waiting};
use super::keys::{Key, KeyId, Keys};
use super::{Draft, Due, Emitted, KeySet, Layering, Logic, Operator, Steering, Turn, unreadable};
use crate::network::{BatchInput, BatchRun, Prefilter, places};
use crate::prefetch::prefetch;
use crate::row::{Row, Spares};
use crate::schedule::Tally;
use crate::{Epoch, Pending, StateSize};

/// Enough to even out the coming and going of keys.
const MOST_SPARE_STATES: usize = 64;
/// The state of fewer stays in the cache.
const FEWEST_PREFETCHED_KEYS: usize = 256;

pub struct Keyed<L: Logic> {
    logic: L,
    footprint: Footprint,
    width: usize,
    gauge: TextGauge,
    ports: Vec<Port>,
    ttl: Option<Micros>,
    takes_rows_at_once: bool,
    slots: SlotRange,
    /// If it has only these of its slots' keys.
    only: Option<Arc<KeySet>>,
    cap: usize,
    /// The rows of the present position. They come in an order that depends on the network's other triggers.
    arrivals: Vec<Waiting>,
    inbox: Inbox,
    keys: Keys<L::State>,
    spare_states: Vec<L::State>,
    /// By slot, once there has been a row.
    counts: Vec<Counts>,
    /// Scratch space: the rows of one time, and those of one key among them.
    peers: Vec<Waiting>,
    rows: [Vec<Row>; 2],
    /// With the id below which the keys are still to be looked at.
    draft: Option<(Draft, KeyId)>,
    vote: HotKeyVote,
    /// The real state, while it works on a copy.
    aside: Option<Box<Aside<L::State>>>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    waiting: u32,
    held: u32,
}

fn rows_in(slots: &[Counts]) -> usize {
    slots.iter().map(|counts| counts.waiting as usize + counts.held as usize).sum()
}

/// One slot's stored state: its waiting rows, and its keys with the time of their last row.
pub type Saved<S> = (Vec<Waiting>, Vec<(Key, Time, S)>);

/// All of an operator but its logic.
pub struct Setup<'a> {
    pub plan: &'a plan::Operator,
    pub width: usize,
    pub slots: SlotRange,
    pub cap: usize,
}

impl Setup<'_> {
    pub fn with<L: Logic>(self, logic: L) -> Keyed<L> {
        let Self { plan, width, slots, cap } = self;
        Keyed {
            footprint: logic.footprint(width),
            logic,
            width,
            gauge: TextGauge::default(),
            ports: plan.ports.clone(),
            ttl: plan.ttl,
            takes_rows_at_once: plan.frontier.is_unbounded(),
            slots,
            only: None,
            cap: cap.min(i32::MAX as usize),
            arrivals: Vec::new(),
            inbox: Inbox::default(),
            keys: Keys::default(),
            spare_states: Vec::new(),
            counts: Vec::new(),
            peers: Vec::new(),
            rows: Default::default(),
            draft: None,
            vote: HotKeyVote::default(),
            aside: None,
        }
    }
}

impl<L: Logic> Keyed<L> {
    #[inline(always)]
    fn counts(&mut self, hash: KeyHash) -> &mut Counts {
        if self.counts.is_empty() {
            self.counts.resize(Slot::COUNT, Counts::default());
        }
        &mut self.counts[usize::from(hash.slot().0)]
    }

    #[inline(always)]
    fn is_own(&self, hash: KeyHash) -> bool {
        self.slots.contains(hash.slot()) && self.only.as_ref().is_none_or(|keys| keys.contains(&hash))
    }

    /// Hashes the candidates' keys, if that needs no rows, drops those of other slots, and prefetches the others.
    #[inline(never)]
    fn look_ahead(&self, run: &BatchRun, port: usize, feed: &mut BatchInput) -> Option<[KeyHash; Prefilter::ROWS]> {
        let hashes = run.hashes(feed, &self.ports[port].key)?;
        if self.slots != SlotRange::ALL || self.only.is_some() {
            let own = |bits, at: usize| bits | u64::from(self.is_own(hashes[at])) << at;
            feed.candidates = places(feed.candidates).fold(0, own);
        }
        if L::PREFETCH_STEPS > 0 && self.keys.iter().len() >= FEWEST_PREFETCHED_KEYS {
            let mut entries = [None; Prefilter::ROWS];
            for at in places(feed.candidates) {
                entries[at] = self.keys.guess(hashes[at]).inspect(|entry| prefetch(*entry));
            }
            for step in 0..L::PREFETCH_STEPS {
                entries.iter().flatten().for_each(|entry| self.logic.prefetch(&entry.state, step));
            }
        }
        Some(hashes)
    }

    /// `None` if the row is of no concern here.
    #[inline(always)]
    fn receive(&mut self, port: usize, row: Row, hash: Option<KeyHash>, spares: &mut Spares) -> Option<Waiting> {
        let Port { order, key } = &self.ports[port];
        let key = key.iter().map(|&column| &row.values[column]);
        let hash = hash.unwrap_or_else(|| KeyHash::of(key.clone()));
        if !self.is_own(hash) || self.logic.ignores_null_keys(port) && key.clone().any(Value::is_null) {
            spares.give(row);
            return None;
        }
        self.vote.cast(hash, key);
        Some(Waiting { time: order.map_or(row.stamp.time, |column| row.time_in(column)), port, hash, row })
    }

    #[inline(always)]
    fn admit_arrivals(&mut self, watermark: Time, emitted: &mut Emitted) {
        if self.takes_rows_at_once {
            self.arrivals.iter_mut().for_each(|waiting| waiting.time = Time(watermark.0.saturating_sub(1)));
        }
        if self.arrivals.len() > 1 {
            self.arrivals.sort_unstable_by(|a, b| b.cmp(a));
        }
        while let Some(waiting) = self.arrivals.pop() {
            self.admit(waiting, emitted);
        }
    }

    #[inline(always)]
    fn admit(&mut self, waiting: Waiting, emitted: &mut Emitted) {
        let held = || self.keys.iter().len().max(rows_in(&self.counts));
        self.gauge.see(&waiting, &self.ports[waiting.port].key, held);
        let (cap, counts) = (self.cap, self.counts(waiting.hash));
        if (counts.waiting as usize) < cap {
            counts.waiting += 1;
            self.inbox.push(waiting);
        } else {
            let help = "a stream may be silent, or its delay too long";
            emitted.refuse(
                waiting.port,
                waiting.row,
                format!("{cap} rows of this key slot wait for the watermark: {help}"),
            );
        }
    }

    /// Returns the time of the next row or timer.
    #[inline(always)]
    fn work_before(&mut self, watermark: Time, turn: &mut Turn) -> Time {
        turn.is_ending = watermark == Time::END;
        loop {
            let (rows, timer) =
                (self.inbox.next_time().unwrap_or(Time::END), self.keys.next_timer().unwrap_or(Time::END));
            turn.now = rows.min(timer);
            if turn.now >= watermark {
                return turn.now;
            } else if turn.is_stopped() {
                return Time::END;
            }
            if rows <= timer { self.release(turn) } else { self.ring(turn) }
        }
    }

    /// Hands the rows of the time `turn.now` to the logic, key by key.
    #[inline(always)]
    fn release(&mut self, turn: &mut Turn) {
        let Some(first) = self.inbox.pop() else { return };
        if self.inbox.next_time() != Some(turn.now) {
            self.rows[first.port].push(first.row);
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
        peers.sort_by(|a, b| a.hash.cmp(&b.hash).then_with(|| self.key_of(a).cmp(self.key_of(b))));
        let mut sorted = peers.drain(..).peekable();
        while let Some(waiting) = sorted.next() {
            let has_more = sorted
                .peek()
                .is_some_and(|next| next.hash == waiting.hash && self.key_of(next).eq(self.key_of(&waiting)));
            self.rows[waiting.port].push(waiting.row);
            if !has_more {
                self.take_rows(waiting.hash, turn);
            }
        }
        drop(sorted);
        self.peers = peers;
    }

    fn key_of<'a>(&'a self, waiting: &'a Waiting) -> impl Iterator<Item = &'a Value> {
        self.ports[waiting.port].key.iter().map(|&column| &waiting.row.values[column])
    }

    #[inline(always)]
    fn take_rows(&mut self, hash: KeyHash, turn: &mut Turn) {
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
        let key: Key = columns.iter().map(|&column| values[column].clone()).collect();
        let mut state = self.spare_states.pop().unwrap_or_else(|| self.logic.start());
        turn.room = self.cap.saturating_sub(self.counts(hash).held as usize);
        self.logic.rows(&mut state, &mut self.rows, turn);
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

    #[inline(always)]
    fn before_changing(&mut self, id: KeyId) {
        if let Some((draft, _)) = &mut self.draft {
            self.keys.take_unsaved(id).map(|entry| draft.add(entry));
        }
        self.keys.mark_changed(id);
    }

    fn keep(&mut self, key: Key, hash: KeyHash, state: L::State, last_seen: Time) {
        self.counts(hash).held += self.logic.held(&state) as u32;
        let id = self.keys.insert(key, hash, state, last_seen);
        self.set_timer(id);
    }

    fn forget(&mut self, key: &Key) {
        let (hash, columns) = (KeyHash::of(key), SmallVec::<[usize; 4]>::from_iter(0..key.len()));
        if let Some(id) = self.keys.find(hash, &columns, key) {
            let state = self.keys.remove(id);
            self.counts(hash).held -= self.logic.held(&state) as u32;
        }
    }

    /// Lets the logic change a key's state, and keeps the slot's count and the key's timer in step.
    #[inline(always)]
    fn take_turn(
        &mut self,
        id: KeyId,
        turn: &mut Turn,
        change: impl FnOnce(&L, &mut L::State, &[Value], &mut [Vec<Row>; 2], &mut Turn),
    ) {
        let entry = self.keys.get(id);
        let held = &mut self.counts[usize::from(entry.hash.slot().0)].held;
        *held -= self.logic.held(&entry.state) as u32;
        turn.room = self.cap.saturating_sub(*held as usize);
        change(&self.logic, &mut entry.state, &entry.key, &mut self.rows, turn);
        if self.logic.due(&entry.state) == Due::Finished {
            let state = self.keys.remove(id);
            self.retire(state);
        } else {
            *held += self.logic.held(&entry.state) as u32;
            self.set_timer(id);
        }
    }

    /// The last time at which a key that stays quiet is still remembered.
    #[inline(always)]
    fn remembered_until(&self, last_seen: Time) -> Time {
        self.ttl.map_or(Time::END, |ttl| last_seen.plus((ttl - 1).max(0)))
    }

    #[inline(always)]
    fn set_timer(&mut self, id: KeyId) {
        let entry = self.keys.get(id);
        let (due, last_seen) = (self.logic.due(&entry.state), entry.last_seen);
        let forgotten = self.remembered_until(last_seen);
        self.keys.ring_by(id, if let Due::At(due) = due { due.min(forgotten) } else { forgotten });
    }

    fn ring(&mut self, turn: &mut Turn) {
        let Some(id) = self.keys.ring() else { return };
        self.before_changing(id);
        let last_seen = self.keys.get(id).last_seen;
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

impl<L: Logic> Operator for Keyed<L> {
    fn arrive(&mut self, port: usize, row: Row, spares: &mut Spares) -> Option<Slot> {
        let waiting = self.receive(port, row, None, spares)?;
        Some(self.arrivals.push_mut(waiting).hash.slot())
    }

    fn run(&mut self, watermark: Time, emitted: &mut Emitted, spares: &mut Spares) -> Option<Time> {
        self.admit_arrivals(watermark, emitted);
        let turn = &mut Turn { now: Time::START, is_ending: false, room: 0, cap: self.cap, emitted, spares };
        Some(self.work_before(watermark, turn)).filter(|next| *next != Time::END)
    }

    fn run_through(&mut self, run: &mut BatchRun, emitted: &mut Emitted, spares: &mut Spares, tally: &mut Tally) {
        let turn = &mut Turn { now: Time::START, is_ending: false, room: 0, cap: self.cap, emitted, spares };
        let (mut feeds, mut next) = (std::mem::take(&mut run.feeds), Time::START);
        let mut hashes = [None, None];
        for (port, feed) in feeds.iter_mut().enumerate() {
            hashes[port] = self.look_ahead(run, port, feed);
        }
        let (feeds, candidates) = (&feeds[..], feeds.iter().fold(0, |any, feed| any | feed.candidates));
        for (at, watermark) in run.events.watermarks.iter().enumerate() {
            let watermark = if run.lag == 0 { *watermark } else { watermark.plus(-run.lag) };
            if candidates >> at & 1 == 1 {
                for (port, feed) in feeds.iter().enumerate().filter(|(_, feed)| feed.candidates >> at & 1 == 1) {
                    let (row, hash) = (run.row(feed, at, turn.spares), hashes[port].as_ref().map(|all| all[at]));
                    let Some(waiting) = row.and_then(|row| self.receive(port, row, hash, turn.spares)) else {
                        continue;
                    };
                    tally.count(waiting.hash.slot());
                    if feeds.len() == 1 && !self.takes_rows_at_once {
                        self.admit(waiting, turn.emitted)
                    } else {
                        self.arrivals.push(waiting)
                    }
                    next = Time::START;
                }
                self.admit_arrivals(watermark, turn.emitted);
            }
            if next < watermark || next == Time::START {
                turn.emitted.position = run.events.position.plus(at);
                next = self.work_before(watermark, turn);
                run.release(at, turn.emitted, turn.spares);
            }
        }
    }

    fn save(&self) -> Draft {
        let mut draft = Draft::of(&self.inbox);
        self.keys.iter().for_each(|entry| _ = draft.add(entry));
        draft
    }

    fn begin_saving(&mut self, since: Option<Epoch>) -> bool {
        let (since, mut draft) = (since.filter(|since| self.keys.knows_changes_since(*since)), Draft::of(&self.inbox));
        self.keys.mark_unsaved(since.unwrap_or(0));
        since.into_iter().flat_map(|since| self.keys.removed_since(since)).for_each(|key| draft.add_removed(key));
        self.draft = Some((draft, self.keys.id_limit()));
        since.is_some()
    }

    fn changed_bytes(&self, since: Epoch) -> u64 {
        let (changed, all) = (self.keys.count_changed(since), self.keys.iter().len());
        let share = (changed + self.inbox.len()) as f64 / (all + self.inbox.len()).max(1) as f64;
        (self.bytes() as f64 * share) as u64
    }

    fn begin_epoch(&mut self, epoch: Epoch, oldest: Epoch) {
        self.keys.begin_epoch(epoch, oldest);
    }

    fn go_on_saving(&mut self, budget_bytes: &mut usize) -> Option<Draft> {
        let (draft, limit) = self.draft.as_mut()?;
        while *limit > 0 && *budget_bytes > 0 {
            *limit -= 1;
            *budget_bytes = budget_bytes.saturating_sub(self.keys.take_unsaved(*limit).map_or(0, |it| draft.add(it)));
        }
        self.draft.take_if(|(_, limit)| *limit == 0).map(|(draft, _)| draft)
    }

    fn key_hash(&self, port: usize, row: &Row) -> KeyHash {
        KeyHash::of(self.ports[port].key.iter().map(|&column| &row.values[column]))
    }

    fn copy_state(&mut self, key: Option<KeyHash>, watermark: Time, most: usize) -> Option<usize> {
        self.copy(key, watermark, most)
    }

    fn take_state_back(&mut self) {
        self.end_copy();
    }

    fn confine(&mut self, keys: Arc<KeySet>) {
        self.only = Some(keys);
    }

    fn forget_keys(&mut self, keys: Option<&KeySet>) {
        self.forget_all(keys);
    }

    fn take_state(&mut self, from: &mut dyn Operator) {
        self.take_all(from);
    }

    fn digests(&self) -> crate::HashMap<KeyHash, u64> {
        self.digest_all()
    }

    fn steer(&mut self, steering: Steering) {
        self.logic.steer(steering);
    }

    fn next_due(&self) -> Option<Time> {
        let has_deadlines = |state| self.logic.opens_deadline(0) || self.logic.deadlines(state) > 0;
        let timer =
            self.keys.next_timer().filter(|_| self.keys.iter().next().is_some_and(|it| has_deadlines(&it.state)));
        self.inbox.next_time().into_iter().chain(timer.filter(|time| *time < super::END_OF_INPUT)).min()
    }

    fn pending(&self) -> Pending {
        let opening = self.inbox.iter().filter(|waiting| self.logic.opens_deadline(waiting.port)).count();
        let open: usize = self.keys.iter().map(|entry| self.logic.deadlines(&entry.state)).sum();
        Pending { deadlines: (open + opening) as u64, waiting_rows: (self.inbox.len() - opening) as u64 }
    }

    fn hot_key(&self) -> Option<Vec<Value>> {
        self.vote.winner.clone()
    }

    fn format(&self) -> u16 {
        L::FORMAT
    }

    fn load(&mut self, format: u16, bytes: &[u8], layering: Layering) -> Result<(), codec::Error> {
        let (mut waiting, mut keys): Saved<L::State> = match format.cmp(&L::FORMAT) {
            Ordering::Equal => codec::decode(bytes)?,
            Ordering::Less => self.logic.migrate(format, bytes)?,
            Ordering::Greater => return Err(unreadable::<L>(format)),
        };
        if let Some(only) = &self.only {
            waiting.retain(|waiting| only.contains(&waiting.hash));
            keys.retain(|(key, ..)| only.contains(&KeyHash::of(key)));
        }
        if let Some(removed) = layering.removed {
            let removed: Vec<Key> = codec::decode(removed)?;
            removed.iter().chain(keys.iter().map(|(key, ..)| key)).for_each(|key| self.forget(key));
        }
        for waiting in waiting.into_iter().filter(|_| layering.is_top) {
            self.counts(waiting.hash).waiting += 1;
            self.inbox.push(waiting);
        }
        for (key, last_seen, state) in keys {
            let hash = KeyHash::of(&key);
            self.keep(key, hash, state, last_seen);
        }
        Ok(())
    }

    fn size(&self) -> StateSize {
        StateSize { keys: self.keys.iter().len(), rows: rows_in(&self.counts) }
    }

    fn bytes(&self) -> u64 {
        let Self { footprint, gauge, .. } = self;
        // Unlike the rest, text takes as much again in a save.
        let (row_text, key_text) = (2 * gauge.of_row(), 2 * gauge.of_key());
        let held: usize = self.counts.iter().map(|counts| counts.held as usize).sum();
        let waiting = listed(size_of::<Waiting>()) + footprint::row(self.width) + row_text;
        let key = Keys::<L::State>::bytes(self.ports[0].key.len()) + footprint.key + key_text;
        let each_held = footprint.held + if footprint.keeps_text { row_text } else { 0 };
        ((self.inbox.len() + self.arrivals.len()) * waiting + self.keys.iter().len() * key + held * each_held) as u64
    }

    fn gauge(&self) -> TextGauge {
        self.gauge
    }

    fn set_gauge(&mut self, gauge: TextGauge) {
        self.gauge = gauge;
    }
}
