//! Counts the work of each step of the network, and stops a step that does more than its share.
//!
//! Most steps do a bounded amount of work for a row, and are not counted. A few can multiply it: a hop makes many rows
//! of one, and a lookup or a join tries many pairs. Each such step has an account, a token bucket that fills with the
//! log's arrival time and positions. Say a lookup scans 100,000 rows for each event, at 20 units a pair, and may save up
//! 100,000,000. It gets through 50 events of a batch, and is **overdrawn** at the 51st. From then on it drops whatever
//! it is given, so its definitions and their readers are wrong from that position on, and must be taken out. Every
//! other definition is unharmed.
//!
//! Replicas must agree on that position without talking, since one of them may be cut off and still be serving alerts.
//! So the count may depend on nothing but the log. What a step spends at one position is a sum, in which the order of
//! rows does not show. An account is filled only when it is used, by all that has passed since, so it does not matter
//! where batches end. And accounts start full at each barrier, so they need not be saved.

use std::sync::Arc;

use epzilla_model::{Micros, Pace, Position, SECOND, Value};

use crate::HashMap;
use crate::network::NodeId;

/// What each further row costs that a step makes of one.
pub const ROW: u64 = 500;
/// A row's first few pairs are not counted, unless they cost more than this.
pub const NEGLIGIBLE: u64 = 1_000;
/// The watch is called after this much work.
const WATCH_EVERY: u64 = 1_000_000;

/// Gets about the bytes that the shard holds. Where no pace bounds the work of a position, it gets them in the middle of
/// that too. If it returns false, all steps that count their work stop, and the shard is of no more use.
pub type Watch = Arc<dyn Fn(u64) -> bool + Send + Sync>;

#[derive(Default)]
pub struct Meter {
    /// Without one, work is only counted.
    pub pace: Option<Pace>,
    /// If not, an overdraft is only noted in `last_overdraft`.
    pub enforces: bool,
    /// The arrival time of the log's present entry.
    pub time: Micros,
    accounts: HashMap<NodeId, Account>,
    pub overdrawn: Vec<(Position, NodeId)>,
    pub last_overdraft: Option<Position>,
    pub spent: u64,
    pub watch: Option<Watch>,
    unwatched: u64,
    pub is_cancelled: bool,
}

#[derive(Default)]
struct Account {
    /// How far it is from full, as of the last use.
    debt: u64,
    position: Position,
    time: Micros,
    recent: u64,
}

impl Meter {
    #[inline]
    pub fn has_stopped(&self, node: NodeId) -> bool {
        self.is_cancelled || self.overdrawn.iter().any(|(_, other)| *other == node)
    }

    /// Returns whether the step may go on. `held` gives what the watch is told.
    pub fn spend(&mut self, node: NodeId, position: Position, units: u64, held: impl FnOnce() -> u64) -> bool {
        if self.has_stopped(node) {
            return false;
        }
        let account = self.accounts.entry(node).or_default();
        (self.spent, account.recent) = (self.spent + units, account.recent + units);
        if let Some(pace) = self.pace {
            account.charge(pace, position, self.time, units);
            if account.debt > pace.burst {
                (account.debt, self.last_overdraft) = (pace.burst, Some(position));
                if self.enforces {
                    self.overdrawn.push((position, node));
                    return false;
                }
            }
        }
        self.unwatched += units;
        self.enforces || self.unwatched < WATCH_EVERY || self.consult_watch(held())
    }

    /// Returns whether the shard may go on.
    pub fn consult_watch(&mut self, held: u64) -> bool {
        self.unwatched = 0;
        self.is_cancelled = self.is_cancelled || self.watch.as_ref().is_some_and(|watch| !watch(held));
        !self.is_cancelled
    }

    pub fn fill_accounts(&mut self) {
        self.accounts.values_mut().for_each(|account| account.debt = 0);
    }

    /// Forgets the steps that have gone, since their ids are used again.
    pub fn keep_only(&mut self, exists: impl Fn(NodeId) -> bool) {
        self.accounts.retain(|node, _| exists(*node));
        self.overdrawn.retain(|(_, node)| exists(*node));
    }

    /// What each step has spent since `reset_recent`, in no particular order.
    pub fn recent(&self) -> impl Iterator<Item = (NodeId, u64)> {
        self.accounts.iter().map(|(node, account)| (*node, account.recent)).filter(|(_, units)| *units > 0)
    }

    pub fn reset_recent(&mut self) {
        self.accounts.values_mut().for_each(|account| account.recent = 0);
    }
}

impl Account {
    fn charge(&mut self, pace: Pace, position: Position, time: Micros, units: u64) {
        let micros = u64::try_from(time.saturating_sub(self.time)).unwrap_or(0);
        let by_time = micros.saturating_mul(pace.a_second) / SECOND as u64;
        let by_position = position.0.saturating_sub(self.position.0).saturating_mul(pace.a_position);
        self.debt = self.debt.saturating_sub(by_time.saturating_add(by_position)).saturating_add(units);
        (self.position, self.time) = (position, time);
    }
}

/// What it costs to try one pair, of which this row is one side, under a condition of that fixed cost.
#[inline]
pub fn pair_cost(condition: u64, row: &[Value]) -> u64 {
    condition + row.iter().map(Value::heap_bytes).sum::<usize>() as u64 / 8
}
