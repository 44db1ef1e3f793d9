//! Operators that keep state.
//!
//! A `Logic` says what one key's rows mean. `Keyed` does the rest for all of them: it holds rows until the watermark
//! has passed, finds each key's state, runs timers, enforces the cap, and saves and restores by slot.

mod aggregated;
mod asof;
mod draft;
mod fill;
mod footprint;
mod framed;
mod grouping;
mod hopping;
mod hot_key;
mod inbox;
mod join;
mod keyed;
mod keys;
mod packed;
mod pattern;
mod queue;
mod sliding;
mod suppress;
#[cfg(test)]
mod tests;
mod turn;

use std::any::Any;
use std::cmp::Ordering;
use std::sync::Arc;

pub use aggregated::Aggregated;
pub use draft::{Draft, SlotState};
use epzilla_model::{KeyHash, Position, Rank, SlotRange, Time, Value, codec};
use epzilla_sql::plan::{self, SortKey};
use footprint::Footprint;
pub use footprint::TextGauge;
pub use hopping::Windows;
use join::{HasMatched, IntervalJoin, Summarised};
use keyed::Saved;
pub use keyed::Setup;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use suppress::{Passes, Steering};
pub use turn::Shape;
use turn::Turn;

use crate::network::{Arrival, Flow, NodeId};
use crate::row::Row;
use crate::schedule::Tally;
use crate::{Epoch, Pending, StateSize};

pub type KeySet = crate::HashSet<KeyHash>;

/// Consecutive positions, as one operator sees them.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub node: NodeId,
    pub first: Position,
    /// Its own, at each position.
    pub watermarks: &'a [Time],
}

pub trait Operator: Any + Send {
    /// Takes all the arrivals, and handles each row and timer at the position at which the watermark passes it. Returns
    /// the time of the next.
    fn run(&mut self, round: Round, arrivals: &mut Vec<Arrival>, flow: &mut Flow, tally: &mut Tally) -> Option<Time>;

    fn save(&self) -> Draft;

    /// Starts to save the present state. Until that ends, a key is saved before it changes. Returns whether it saves
    /// only what has changed `since`, which it can if it was there when that epoch began.
    fn begin_saving(&mut self, since: Option<Epoch>) -> bool;

    /// About how many of its `bytes` are of keys that have changed since that epoch began, or of waiting rows.
    fn changed_bytes(&self, since: Epoch) -> u64;

    /// It may forget what has changed before `oldest`.
    fn begin_epoch(&mut self, epoch: Epoch, oldest: Epoch);

    /// Saves keys until they have used up `budget_bytes`. Gives the draft once it has them all.
    fn go_on_saving(&mut self, budget_bytes: &mut usize) -> Option<Draft>;

    fn key_hash(&self, port: usize, row: &Row) -> KeyHash;

    /// The time at which a row has its turn. `None` if it takes rows as they come.
    fn time_of(&self, port: usize, row: &Row) -> Option<Time>;

    /// Puts its state aside, unless it has, and goes on with a copy of one key's, or of all keys that have work before
    /// `watermark`. Returns how many keys and rows that takes, or `None` if it has them already. If they are more than
    /// `most`, it copies nothing.
    fn copy_state(&mut self, key: Option<KeyHash>, watermark: Time, most: usize) -> Option<usize>;

    /// Drops the copy.
    fn take_state_back(&mut self);

    fn confine(&mut self, keys: Arc<KeySet>);

    /// Forgets the keys of all other slots.
    fn narrow(&mut self, slots: SlotRange);

    /// The ports and ranks of its waiting rows.
    fn waiting(&self) -> crate::HashSet<(usize, Rank)>;

    /// With their waiting rows. `None` stands for all.
    fn forget_keys(&mut self, keys: Option<&KeySet>);

    /// Moves over the state of an operator with the same plan, which has none of its own keys.
    fn take_state(&mut self, from: &mut dyn Operator);

    /// Of each key's state and waiting rows.
    fn digests(&self) -> crate::HashMap<KeyHash, u64>;

    fn steer(&mut self, steering: Steering);

    fn pending(&self) -> Pending;

    /// Of its first waiting row or deadline.
    fn next_due(&self) -> Option<Time>;

    fn hot_key(&self) -> Option<Vec<Value>>;

    /// The format version of the state that it saves.
    fn format(&self) -> u16;

    /// Adds one slot's state, which was saved in that format version. On an error it adds nothing.
    fn load(&mut self, format: u16, bytes: &[u8], layering: Layering) -> Result<(), codec::Error>;

    fn size(&self) -> StateSize;

    /// An estimate, which follows from its state and its gauge.
    fn bytes(&self) -> u64;

    fn gauge(&self) -> TextGauge;

    fn set_gauge(&mut self, gauge: TextGauge);
}

/// How a slot's stored state stands to the layers that are loaded before and after it.
#[derive(Clone, Copy)]
pub struct Layering<'a> {
    /// The keys that have gone, if the state has only changes.
    pub removed: Option<&'a [u8]>,
    /// Only the top layer's waiting rows count.
    pub is_top: bool,
}

impl Layering<'_> {
    pub const ALONE: Self = Self { removed: None, is_top: true };
}

/// With `windows`, it is a grouping in which each row stands for several.
pub fn new(setup: Setup, windows: Option<Windows>) -> Box<dyn Operator> {
    let Setup { plan, width, .. } = setup;
    match &plan.logic {
        plan::Logic::Pattern(pattern) => Box::new(setup.with(pattern::Recognizer::new(pattern, &plan.ports[0].key))),
        plan::Logic::AsOf(join) => Box::new(setup.with(join.clone())),
        plan::Logic::Join(join) if join.summary.is_some() => {
            Box::new(setup.with(IntervalJoin::<Summarised>::new(join)))
        }
        plan::Logic::Join(join) => Box::new(setup.with(IntervalJoin::<HasMatched>::new(join))),
        plan::Logic::Framed(framed) => Box::new(setup.with(framed::Framer::new(framed))),
        plan::Logic::Fill(fill) => Box::new(setup.with(fill::Filler::new(fill, &plan.ports[0].key))),
        plan::Logic::Sliding(window) => Box::new(setup.with(sliding::Sliding::new(window, width))),
        plan::Logic::Grouping(grouping) if let Some(windows) = windows => {
            Box::new(setup.with(hopping::Hopping::new(grouping, windows)))
        }
        plan::Logic::Grouping(grouping) => Box::new(setup.with(grouping.clone())),
        &plan::Logic::Suppress(length) => Box::new(setup.with(suppress::Suppress::new(plan, length))),
    }
}

/// The time of a timer that rings when the input has ended.
const END_OF_INPUT: Time = Time(Time::END.0 - 1);

/// A finished state with room for more rows is freed, so that one key's burst is not handed on.
const REUSED_ROWS: usize = 16;

trait Logic: Send + 'static {
    /// One key's state.
    type State: Serialize + DeserializeOwned + Send;

    /// The version of `State` as it is stored. Raise it with any change to its encoding or its meaning, such as another
    /// numbering of a pattern's states, and have `migrate` read the earlier one. A change to `Row` changes all
    /// operators'.
    const FORMAT: u16;

    /// Reads one slot's state of a version before `FORMAT`.
    fn migrate(&self, format: u16, _bytes: &[u8]) -> Result<Saved<Self::State>, codec::Error> {
        Err(unreadable::<Self>(format))
    }

    /// Whether `rows` does the same if it gets a key's rows of one time one by one. They are then not sorted by key.
    const TAKES_ROWS_SINGLY: bool = false;

    /// How many pointers `prefetch` follows, one after the other.
    const PREFETCH_STEPS: usize = 0;

    /// Fetches what the next row will touch, as far as the earlier steps have made that known.
    fn prefetch(&self, _state: &Self::State, _step: usize) {}

    /// Whether a row with a NULL in its key can be dropped unseen, because it can match nothing.
    fn ignores_null_keys(&self, _port: usize) -> bool {
        false
    }

    /// Whether a row of the second port can only affect a key that has state already.
    fn is_second_port_passive(&self) -> bool {
        false
    }

    fn steer(&mut self, _steering: Steering) {}

    fn start(&self) -> Self::State;

    /// As `start`, but with the storage of a finished state. `None` if that is not worth keeping.
    fn reuse(&self, _finished: Self::State) -> Option<Self::State> {
        None
    }

    /// Takes all of one key's rows of the time `turn.now`, by port and in order of arrival. Leaves `rows` empty.
    fn rows(&self, state: &mut Self::State, rows: &mut [Vec<Row>; 2], turn: &mut Turn);

    /// Takes the sum of some rows of the group of `first`, ahead of their time.
    fn add_sum(&self, _state: &mut Self::State, _first: &Row, _sum: &Aggregated, _turn: &mut Turn) {
        unreachable!("only groupings have two steps")
    }

    /// Does what is due at `turn.now`, when all rows up to that time have been seen.
    fn timer(&self, state: &mut Self::State, key: &[Value], turn: &mut Turn);

    /// Comes before a key's state is dropped, because the key has been quiet for its `ttl`.
    fn before_forgetting(&self, _state: &mut Self::State, _turn: &mut Turn) {}

    fn due(&self, state: &Self::State) -> Due;

    /// How many rows the state may still give because time passes.
    fn deadlines(&self, _state: &Self::State) -> usize {
        0
    }

    /// Whether each row of the port starts one of those.
    fn opens_deadline(&self, _port: usize) -> bool {
        false
    }

    /// What the state counts against the cap.
    fn held(&self, state: &Self::State) -> usize;

    /// `width` is the number of columns in its rows.
    fn footprint(&self, width: usize) -> Footprint;
}

fn unreadable<L: Logic + ?Sized>(found: u16) -> codec::Error {
    codec::Error::Version { what: "an operator's state", found, known: L::FORMAT }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Due {
    /// The state says nothing that a new key's would not: remove it.
    Finished,
    At(Time),
    Never,
}

/// The order of two rows by the further keys of an `ORDER BY`.
fn compare_by(keys: &[SortKey], a: &Row, b: &Row) -> Ordering {
    let by_key = |key: &SortKey| crate::row::compare(key, &a.values[key.column], &b.values[key.column]);
    keys.iter().map(by_key).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}
