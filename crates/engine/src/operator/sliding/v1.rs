//! Format 1, in which every key had a full history, with one count of rows for all functions.

use std::collections::VecDeque;

use epzilla_model::{Time, Value, codec};
use epzilla_sql::plan::{Frame, WindowFunction};
use serde::Deserialize;

use crate::aggregate::Moving;
use crate::operator::keyed::Saved;

#[derive(Deserialize)]
struct History {
    memories: Vec<Memory>,
    rows: u64,
    last: Option<Time>,
}

#[derive(Deserialize)]
enum Memory {
    Frame(Moving),
    Lag(VecDeque<Value>),
}

pub fn migrate(functions: &[WindowFunction], bytes: &[u8]) -> Result<Saved<super::History>, codec::Error> {
    let (waiting, keys): Saved<History> = codec::decode(bytes)?;
    let history = |History { memories, rows, last }| {
        let memory = |(memory, function): (_, &_)| match (memory, function) {
            (Memory::Frame(moving), &WindowFunction::Aggregate(_, Frame::Rows { .. })) => {
                super::Memory::Rows(moving, rows)
            }
            (Memory::Frame(moving), _) => super::Memory::Range(moving),
            (Memory::Lag(recent), _) => super::Memory::Lag(recent),
        };
        last.map_or(super::History::Empty, |last| {
            super::History::full(memories.into_iter().zip(functions).map(memory).collect(), last)
        })
    };
    Ok((waiting, keys.into_iter().map(|(key, seen, state)| (key, seen, history(state))).collect()))
}
