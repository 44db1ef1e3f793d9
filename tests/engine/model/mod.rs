//! A test case: a few definitions and a log. It prints itself as SQL.
//!
//! Every stream, table and query has the same six columns, so that any query can read any other.

mod expr;
mod query;

use std::fmt;
use std::rc::Rc;

use epzilla_model::{Micros, SECOND, Time, Value};
pub use expr::{Aggregate, Column, Comparison, Expr, Fold, Frame, Op, Over, TextTest, Unit, WindowFunction};
pub use query::{Bound, Definition, Grouping, Link, LinkKind, Query, Select, Shape, Source, Suppress, Windows};

pub const TABLE: &str = "facts";
pub const STREAMS: [&str; 3] = ["s0", "s1", "s2"];

/// A value for each of `Column::ALL`, and in a query's result maybe more.
pub type Cells = Rc<[Value]>;

/// What takes one position in the log.
#[derive(Clone)]
pub enum Step {
    Event {
        stream: usize,
        cells: Cells,
    },
    /// Always raises the watermark.
    Tick {
        stream: usize,
        watermark: Time,
    },
    Upsert(Vec<Cells>),
}

#[derive(Clone)]
pub struct Case {
    /// The disorder that each stream allows.
    pub delays: [Micros; STREAMS.len()],
    /// Each comes after those that it reads.
    pub definitions: Vec<Rc<Definition>>,
    pub steps: Vec<Step>,
}

impl Case {
    pub fn sql(&self) -> String {
        let columns = "n BIGINT, v BIGINT, d DOUBLE, s VARCHAR";
        let mut sql = format!("CREATE TABLE {TABLE} (ts TIMESTAMP, k VARCHAR PRIMARY KEY, {columns});\n");
        for (name, delay) in STREAMS.iter().zip(self.delays) {
            let watermark = format!("WATERMARK FOR ts AS ts{}", Offset(-delay));
            sql += &format!("CREATE STREAM {name} (ts TIMESTAMP, k VARCHAR, {columns}, {watermark});\n");
        }
        sql.extend(self.definitions.iter().map(|definition| format!("{definition};\n")));
        sql
    }

    pub fn triggers(&self) -> impl Iterator<Item = &Rc<Definition>> {
        self.definitions.iter().filter(|definition| definition.is_trigger)
    }

    /// The case with only `definition` and what it reads.
    pub fn only(&self, definition: &Definition) -> Self {
        let mut case = self.clone();
        case.definitions.retain(|other| other.name == definition.name || definition.query.reads(other));
        case
    }

    /// The case with a last tick for every stream.
    pub fn advanced_to(&self, watermark: Time) -> Self {
        let mut case = self.clone();
        case.steps.extend((0..STREAMS.len()).map(|stream| Step::Tick { stream, watermark }));
        case
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sql())?;
        self.steps.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Event { stream, cells } => writeln!(f, "-- {position}: {} ({})", STREAMS[*stream], list(&**cells)),
            Step::Tick { stream, watermark } => writeln!(f, "-- {position}: {} ticks to {watermark}", STREAMS[*stream]),
            Step::Upsert(rows) => {
                writeln!(f, "-- {position}: {TABLE} {}", list(rows.iter().map(|row| format!("({})", list(&**row)))))
            }
        })
    }
}

/// Prints whole seconds as an interval.
pub struct Length(pub Micros);

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "INTERVAL '{}' SECOND", self.0 / SECOND)
    }
}

/// Prints what follows a definition's name to give it a `state_ttl`.
pub struct Options(pub Option<Micros>);

impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|ttl| write!(f, " WITH (state_ttl = '{}s')", ttl / SECOND))
    }
}

/// Prints what follows a time to move it.
struct Offset(Micros);

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => Ok(()),
            1.. => write!(f, " + {}", Length(self.0)),
            _ => write!(f, " - {}", Length(-self.0)),
        }
    }
}

pub fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    separated(", ", items)
}

pub fn separated(separator: &str, items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
