//! The words that every other part of epzilla shares: values, schemas, batches, the log and what comes out of it.
//!
//! Internal to epzilla: this crate has no stable API. Nothing here does I/O or reads a clock.

mod array;
mod batch;
mod clock;
pub mod codec;
pub mod decimal;
mod derivation;
mod explanation;
mod formula;
mod hash;
mod inet;
mod interval;
mod log;
pub mod merge;
mod name;
mod output;
mod pace;
mod put;
pub mod read;
mod route;
mod schema;
mod sequencer;
pub mod silence;
mod slots;
mod text;
mod time;
mod types;
mod value;
pub mod words;

pub use array::Array;
pub use batch::{Batch, Column, Layout, Origin};
pub use clock::{Admitted, Clock, Terms};
pub use derivation::Derivation;
pub use explanation::{Explanation, Moment};
pub use formula::{Compiled, Formula};
pub use hash::{Digest, KeyHash};
pub use inet::Inet;
pub use interval::Interval;
pub use log::{Chunk, Entry, Position, TableChange};
pub use name::Name;
pub use output::{Alert, Failure, Rank, Reason, Signature};
pub use pace::Pace;
pub use put::Put;
pub use route::Route;
pub use schema::{ColumnDef, ColumnSource, MessagePart, Schema, SchemaKind, Watermark};
pub use sequencer::{Late, Sequencer, SequencerState};
pub use slots::{Slot, SlotRange, Stage, StageSlot};
pub use text::Text;
pub use time::{DAY, Date, HOUR, MINUTE, Micros, SECOND, Time};
pub use types::Type;
pub use value::Value;
