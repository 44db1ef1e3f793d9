//! What a definition must give, worked out the slow way: the whole history at once, nested loops and no index.
//!
//! It shares nothing with the planner, the expressions or the engine but `Value` and `Time`.

mod history;
mod link;
mod scalar;
mod select;
mod window;

use std::collections::BTreeSet;

use epzilla_model::{Micros, Time, Value};
pub use history::{History, time_of};
pub use scalar::apply;
pub use window::fold;

use crate::model::{Cells, Column, Definition, Query, Source, Suppress};

/// Why there is no result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// An expression failed, so its row is a reject.
    Failed,
    /// The language allows more than one result.
    Undetermined,
}

#[derive(Clone)]
pub struct Row {
    /// By alias. A row of a result has just one.
    pub tables: Vec<Cells>,
    /// The alert's time.
    pub time: Time,
    /// The position that makes the row final. Known for rows behind at most one step with state.
    pub release: Option<usize>,
    /// The position of its last source event, unless it is open what counts as one.
    arrival: Option<usize>,
    late: bool,
    /// The time that the watermark must pass before the select at hand can emit the row.
    due: Time,
    /// By link, in the select at hand: what `EXISTS` or `IN` found.
    answers: Vec<Value>,
}

impl Row {
    fn cell(&self, table: usize, column: Column) -> &Value {
        &self.tables[table][column as usize]
    }

    fn ts(&self, table: usize) -> Time {
        self.cell(table, Column::Ts).as_time().expect("a time column is never NULL")
    }

    /// Of two rows of equal time: whether it is open which comes first, and could matter.
    fn is_unordered_with(&self, other: &Self) -> bool {
        let ordered = self.arrival.zip(other.arrival).is_some_and(|(own, others)| own != others);
        !ordered && (&self.tables, self.time) != (&other.tables, other.time)
    }
}

#[derive(Default)]
pub struct Relation {
    pub rows: Vec<Row>,
    /// The positions of the events that its outermost select rejected.
    pub rejects: Vec<usize>,
    /// The streams beneath it.
    streams: BTreeSet<usize>,
    /// Whether some step beneath it keeps state or moves the time column.
    derived: bool,
}

pub fn evaluate(definition: &Definition, history: &History) -> Result<Relation, Stop> {
    let evaluator = Evaluator { history, sees_late: !definition.keeps_state(), state_ttl: definition.state_ttl };
    let relation = evaluator.query(&definition.query)?;
    match &definition.suppress {
        Some(suppress) => evaluator.suppress(suppress, relation),
        None => Ok(relation),
    }
}

struct Evaluator<'a> {
    history: &'a History<'a>,
    sees_late: bool,
    state_ttl: Option<Micros>,
}

impl Evaluator<'_> {
    fn query(&self, query: &Query) -> Result<Relation, Stop> {
        let mut union = Relation::default();
        for select in &query.0 {
            let branch = self.select(select)?;
            union.rows.extend(branch.rows);
            union.rejects.extend(branch.rejects);
            union.streams.extend(branch.streams);
            union.derived |= branch.derived;
        }
        Ok(union)
    }

    fn source(&self, source: &Source) -> Result<Relation, Stop> {
        let mut relation = match source {
            Source::Stream(stream) => {
                Relation { rows: self.history.events(*stream), streams: [*stream].into(), ..Relation::default() }
            }
            // Its rows depend on who asks, and when.
            Source::Table => Relation::default(),
            Source::Definition(definition) => evaluate(definition, self.history)?,
            Source::Subquery(query) | Source::With(_, query) => self.query(query)?,
        };
        relation.rows.retain(|row| self.sees_late || !row.late);
        Ok(relation)
    }

    fn suppress(&self, Suppress { by, quiet }: &Suppress, mut input: Relation) -> Result<Relation, Stop> {
        input.rows.sort_by_key(|row| (row.time, row.arrival));
        let mut emitted: Vec<Row> = Vec::new();
        for row in &input.rows {
            let same_key = |other: &&Row| by.iter().all(|&column| row.cell(0, column) == other.cell(0, column));
            if emitted.iter().rfind(same_key).is_some_and(|last| row.time < last.time.plus(*quiet)) {
                continue;
            }
            if input.rows.iter().filter(same_key).any(|other| other.time == row.time && row.is_unordered_with(other)) {
                return Err(Stop::Undetermined);
            }
            let release = (!input.derived).then(|| self.history.passes(&input.streams, row.time));
            emitted.push(Row { release, ..row.clone() });
        }
        Ok(Relation { rows: emitted, derived: true, ..input })
    }
}
