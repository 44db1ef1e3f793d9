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
//! each key slot, and keys of equal time take their turns in an order of their own, by hash or by arrival, so the cap refuses the same
//! rows whichever other slots share the operator. And a save that runs beside the work writes a key just before it
//! first changes, so the saved state is that of one position.

mod aside;
mod crossings;
mod exchange;
mod running;

use std::cmp::Ordering;
use std::sync::Arc;

use aside::Aside;
use epzilla_model::{KeyHash, Micros, Rank, Slot, SlotRange, Stage, StageSlot, Time, Value, codec};
use epzilla_sql::plan::{self, Port};
use smallvec::SmallVec;

use super::footprint::{self, Footprint, TextGauge, listed};
use super::hot_key::HotKeyVote;
use super::inbox::{Inbox, Waiting};
use super::keys::{Key, KeyId, Keys};
use super::{Draft, Due, KeySet, Layering, Logic, Operator, Round, Steering, unreadable};
use crate::network::{Arrival, Flow};
use crate::row::Row;
use crate::schedule::Tally;
use crate::{Epoch, Pending, StateSize};

pub(super) struct Keyed<L: Logic> {
    logic: L,
    footprint: Footprint,
    width: usize,
    gauge: TextGauge,
    ports: Vec<Port>,
    ttl: Option<Micros>,
    takes_rows_at_once: bool,
    stage: Stage,
    slots: SlotRange,
    /// If it has only these of its slots' keys.
    only: Option<Arc<KeySet>>,
    cap: usize,
    /// The rows of the present round, each with the number of its position there.
    arrivals: Vec<(usize, Waiting)>,
    inbox: Inbox,
    keys: Keys<L::State>,
    spare_states: Vec<L::State>,
    /// By slot, once there has been a row.
    counts: Vec<Counts>,
    /// Scratch space: the rows of one time, and those of one key among them.
    peers: Vec<Waiting>,
    rows: [Vec<Row>; 2],
    emitted: Vec<Row>,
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
    /// Its rows have up to so many columns.
    pub width: usize,
    pub stage: Stage,
    pub slots: SlotRange,
    /// It limits, for each slot, both the rows that wait and the rows that are kept.
    pub cap: usize,
}

impl Setup<'_> {
    pub(super) fn with<L: Logic>(self, logic: L) -> Keyed<L> {
        let Self { plan, width, stage, slots, cap } = self;
        Keyed {
            footprint: logic.footprint(width),
            logic,
            width,
            gauge: TextGauge::default(),
            ports: plan.ports.clone(),
            ttl: plan.ttl,
            takes_rows_at_once: plan.frontier.is_unbounded(),
            stage,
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
            emitted: Vec::new(),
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
    fn slot(&self, hash: KeyHash) -> StageSlot {
        self.stage.slot(hash.slot())
    }

    #[inline(always)]
    fn is_own(&self, hash: KeyHash) -> bool {
        self.slots.contains(self.slot(hash)) && self.only.as_ref().is_none_or(|keys| keys.contains(&hash))
    }

    #[inline(always)]
    fn before_changing(&mut self, id: KeyId) {
        if let Some((draft, _)) = &mut self.draft {
            self.keys.take_unsaved(id).map(|entry| draft.add(entry));
        }
        self.keys.mark_changed(id);
    }

    #[inline(always)]
    fn keep(&mut self, key: Key, hash: KeyHash, state: L::State, last_seen: Time) {
        self.counts(hash).held += self.logic.held(&state) as u32;
        let id = self.keys.insert(key, hash, state, last_seen);
        self.set_timer(id);
    }

    fn forget(&mut self, key: &Key) {
        let (hash, columns) = (KeyHash::of(&**key), SmallVec::<[usize; 4]>::from_iter(0..key.len()));
        if let Some(id) = self.keys.find(hash, &columns, key) {
            let state = self.keys.remove(id);
            self.counts(hash).held -= self.logic.held(&state) as u32;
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
}

impl<L: Logic> Operator for Keyed<L> {
    fn run(&mut self, round: Round, arrivals: &mut Vec<Arrival>, flow: &mut Flow, tally: &mut Tally) -> Option<Time> {
        self.run_round(round, arrivals, flow, tally)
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
        let (changed, all) = (self.keys.count_changed(since), self.keys.len());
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

    #[inline(always)]
    fn key_hash(&self, port: usize, row: &Row) -> KeyHash {
        KeyHash::of(self.ports[port].key.iter().map(|&column| &row.values[column]))
    }

    #[inline(always)]
    fn time_of(&self, port: usize, row: &Row) -> Option<Time> {
        (!self.takes_rows_at_once).then(|| self.ports[port].order.map_or(row.stamp.time, |column| row.time_in(column)))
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

    fn narrow(&mut self, slots: SlotRange) {
        if std::mem::replace(&mut self.slots, slots) != slots {
            let all = self.keys.iter().map(|entry| entry.hash()).chain(self.inbox.iter().map(|waiting| waiting.hash));
            self.forget_all(Some(&all.filter(|hash| !slots.contains(self.slot(*hash))).collect()));
        }
    }

    fn waiting(&self) -> crate::HashSet<(usize, Rank)> {
        self.inbox.iter().map(|waiting| (waiting.port, waiting.row.stamp.rank)).collect()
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
            keys.retain(|(key, ..)| only.contains(&KeyHash::of(&**key)));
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
            let hash = KeyHash::of(&*key);
            self.keep(key, hash, state, last_seen);
        }
        Ok(())
    }

    fn size(&self) -> StateSize {
        StateSize { keys: self.keys.len(), rows: rows_in(&self.counts) }
    }

    fn bytes(&self) -> u64 {
        let Self { footprint, gauge, .. } = self;
        // Unlike the rest, text takes as much again in a save.
        let (row_text, key_text) = (2 * gauge.of_row(), 2 * gauge.of_key());
        let held: usize = self.counts.iter().map(|counts| counts.held as usize).sum();
        let waiting = listed(size_of::<Waiting>()) + footprint::row(self.width) + row_text;
        let key = Keys::<L::State>::bytes(self.ports[0].key.len()) + footprint.key + key_text;
        let each_held = footprint.held + if footprint.keeps_text { row_text } else { 0 };
        (self.inbox.len() * waiting + self.keys.len() * key + held * each_held) as u64
    }

    fn gauge(&self) -> TextGauge {
        self.gauge
    }

    fn set_gauge(&mut self, gauge: TextGauge) {
        self.gauge = gauge;
    }
}
