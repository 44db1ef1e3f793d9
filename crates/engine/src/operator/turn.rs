//! What a logic may do while it has a key's turn.

use epzilla_model::{Put, Reason, Time, Value};

use crate::network::{Flow, Node, NodeId};
use crate::row::{Row, Spares, Stamp};
use crate::trace::{Note, Tracer};

/// Which columns a rejected row has.
#[derive(Clone, Copy)]
pub enum Shape {
    /// Those of the first input, which those of the second may follow.
    Inputs,
    SecondInput,
    Output,
}

/// One call of a `Logic` for one key.
pub(super) struct Turn<'a, 'f> {
    pub now: Time,
    /// At the present position.
    pub watermark: Time,
    /// How much this key may hold: the cap, less what the slot's other keys hold.
    pub room: usize,
    pub cap: usize,
    pub id: NodeId,
    pub node: &'f Node,
    pub flow: &'a mut Flow<'f>,
    /// They go on when the turn is over.
    pub emitted: Vec<Row>,
}

impl Turn<'_, '_> {
    /// Whether the input has ended, so that time passes though no watermark has.
    pub fn is_ending(&self) -> bool {
        self.watermark == Time::END
    }

    #[inline]
    pub fn emit(&mut self, row: Row) {
        self.emitted.put(row);
    }

    /// As `emit`, but at once, in the way of `Flow::offer`. What the readers evaluate
    /// would count as the logic's own work, so this must not be called while that is `measured`.
    #[inline(always)]
    pub fn offer(&mut self, values: &[Value], stamp: impl FnOnce() -> Stamp) -> bool {
        self.flow.offer(self.node, values, stamp)
    }

    #[inline(always)]
    pub fn send_on(&mut self) {
        self.flow.trace(self.node, |_| {});
        while let Some(row) = self.emitted.pop() {
            self.flow.emit(self.node, row);
        }
    }

    #[inline(always)]
    pub fn spares(&mut self) -> &mut Spares {
        &mut self.flow.scratch.spares
    }

    #[inline(always)]
    pub fn discard(&mut self, row: Row) {
        self.spares().give(row);
    }

    /// Counts work that is out of proportion to the rows that have come. Returns whether the operator may go on.
    /// If not, its state no longer matters.
    pub fn spend(&mut self, units: u64) -> bool {
        self.flow.spend(self.id, units)
    }

    #[inline(always)]
    pub fn is_stopped(&self) -> bool {
        self.flow.scratch.meter.has_stopped(self.id)
    }

    #[inline(always)]
    pub fn is_traced(&self) -> bool {
        self.flow.scratch.tracer.is_some()
    }

    /// Calls `report` only while rows are traced.
    #[inline]
    pub fn trace(&mut self, report: impl FnOnce(&mut Tracer)) {
        if let Some(tracer) = &mut self.flow.scratch.tracer {
            report(tracer);
        }
    }

    /// Names the rows, each with an optional label, behind the row that is about to be emitted or to fail. With two
    /// inputs, the first source is the row of the first input, and the others are rows of the second.
    #[inline]
    pub fn cite<'s>(&mut self, made: &Stamp, sources: impl IntoIterator<Item = (&'s Stamp, Option<&'s str>)>) {
        self.trace(|tracer| tracer.cite(made, sources));
    }

    /// Says why a row of the first input gives nothing, in words that can follow "it": "has no partner".
    #[inline]
    pub fn note_unused(&mut self, row: &Row, reason: &'static str) {
        self.note(row, || Note::Unused(reason.into()));
    }

    #[inline]
    pub fn note(&mut self, row: &Row, note: impl FnOnce() -> Note) {
        self.trace(|tracer| tracer.note(&row.stamp, note));
    }

    pub fn fail(&mut self, row: Row, shape: Shape, error: impl ToString) {
        self.flow.reject(self.node, &row.stamp, &row.values, shape, Reason::Error, &error.to_string());
        self.discard(row);
    }

    /// Rejects a row for which there is no room.
    pub fn refuse(&mut self, port: usize, row: Row) {
        let (cap, help) = (self.cap, "shorten the time bounds, set state_ttl, or raise the limit");
        self.refuse_because(
            port,
            row,
            &format!("the state for this row's key slot is at its limit of {cap} rows: {help}"),
        );
    }

    pub fn refuse_because(&mut self, port: usize, row: Row, message: &str) {
        let shape = if port == 0 { Shape::Inputs } else { Shape::SecondInput };
        self.flow.reject(self.node, &row.stamp, &row.values, shape, Reason::Limit, message);
        self.discard(row);
    }
}
