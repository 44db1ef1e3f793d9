//! The steps that keep state. Each sees its rows in order of time once the watermark has passed them, key by key.

use epzilla_expr::Expr;
use epzilla_model::{Micros, Name};
use serde::{Deserialize, Serialize};

use super::{Aggregate, Framed, JoinKind, Pattern, Summary};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Operator {
    pub frontier: Frontier,
    /// One for each input.
    pub ports: Vec<Port>,
    pub logic: Logic,
    /// A key that has had no row for this long is forgotten. Only set where it would else be kept for ever.
    pub ttl: Option<Micros>,
}

/// A derived watermark: the least of the streams' watermarks, minus `lag`. No later row is before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frontier {
    pub streams: Vec<Name>,
    pub lag: Micros,
}

impl Frontier {
    /// The lag of rows that may have any time, as a pattern's matches without `WITHIN` may. Sums of these do not
    /// overflow.
    pub const UNBOUNDED: Micros = i64::MAX / 4;

    /// An operator then takes its rows as they come.
    pub fn is_unbounded(&self) -> bool {
        self.lag >= Self::UNBOUNDED
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    /// The column that orders the rows, if not the row's own time.
    pub order: Option<usize>,
    pub key: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Logic {
    Join(Join),
    Sliding(Sliding),
    Grouping(Grouping),
    /// Drops a row less than this long after the last that passed with its key.
    Suppress(Micros),
    Pattern(Box<Pattern>),
    AsOf(AsOf),
    Framed(Framed),
    Fill(Fill),
}

/// A join of two streams. It emits the left row's columns, then the right row's or the `Exists` flag.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    /// In any match, the right row's time is at least this much after the left row's. Negative if it looks back.
    pub earliest: Micros,
    /// A left row's deadline is the first of them. An inner join may have a `ttl` instead.
    pub deadlines: Vec<Deadline>,
    /// Over the left row followed by the right row. It includes the time bounds.
    pub condition: Expr,
    pub right_width: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loose: Option<Loose>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
}

/// What stands in for a constant bound that a join's condition lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Loose {
    /// The `state_ttl`: rows that are further apart do not meet.
    pub ttl: Option<Micros>,
    /// Whether each left row brings its deadline in a column, which may be any time.
    pub has_own_deadline: bool,
}

/// Passes the rows of a `GROUP BY`, and follows each with rows for its key's empty windows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fill {
    /// The columns in which an empty window's row differs from the row before it, over that row. They cannot fail.
    pub changes: Vec<(usize, Expr)>,
    /// The column of the window's end.
    pub end: usize,
    /// The last empty window ends at most so long after the last that had rows.
    pub length: Micros,
}

/// An upper bound on the right rows that can match a left row, counted from one of the left row's time columns.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Deadline {
    pub column: usize,
    /// The bound as the query gives it: the time of a row that reports an absence.
    pub offset: Micros,
    /// The latest time that a matching right row can have.
    pub last_chance: Micros,
}

/// Appends to each left row the latest right row of its key, in the order of the ports' columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AsOf {
    /// Whether a left row without one is padded with NULLs, and not dropped.
    pub keeps_unmatched: bool,
    /// Whether a right row of equal time is too late.
    pub is_strict: bool,
    /// Over the left row.
    pub condition: Expr,
    pub right_width: usize,
}

/// Window functions over one partition and order. It emits each row with their results appended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sliding {
    /// Further keys that order rows of equal time, ahead of their arrival.
    pub ties: Vec<SortKey>,
    pub functions: Vec<WindowFunction>,
    /// Whether it keeps the rows of longer frames, so that windows of other lengths can be the same operator.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SortKey {
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WindowFunction {
    Aggregate(Aggregate, Frame),
    Lag { column: usize, offset: u64, default: Option<usize>, ignore_nulls: bool },
}

/// The rows from `start` before the current one, or from the very first, to `end` before it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Frame {
    Rows {
        start: Option<u64>,
        end: u64,
    },
    /// With `without_current`, `end` is 0 and the frame holds the other rows of equal time.
    Range {
        start: Option<Micros>,
        end: Micros,
        without_current: bool,
    },
}

/// `GROUP BY`. It emits the port's key, `groups`, a session's start and end, and the aggregates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grouping {
    pub closing: Closing,
    /// The grouping columns that are not in the port's key.
    pub groups: Vec<usize>,
    pub aggregates: Vec<Aggregate>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Closing {
    /// The first of `groups` is the result's time. No row of the group has a time more than `wait` after it.
    At { wait: Micros },
    /// Every row prolongs its key's session, but where there is a `filter` column only rows that pass are grouped.
    Session { gap: Micros, filter: Option<usize> },
}

impl Operator {
    /// Whether a key stays for ever, unless `ttl` ends it.
    pub fn remembers_keys(&self) -> bool {
        match &self.logic {
            Logic::Sliding(sliding) => sliding.reach().is_none(),
            Logic::Suppress(_) => self.frontier.is_unbounded(),
            Logic::Pattern(pattern) => pattern.remembers_keys(),
            Logic::AsOf(_) => true,
            Logic::Framed(framed) => !framed.is_timed(),
            Logic::Join(_) | Logic::Grouping(_) | Logic::Fill(_) => false,
        }
    }
}

impl Sliding {
    /// How long a row can matter to later ones, if time bounds that.
    pub fn reach(&self) -> Option<Micros> {
        self.functions.iter().try_fold(0, |longest, function| match function {
            WindowFunction::Aggregate(_, Frame::Range { start, .. }) => start.map(|start| start.max(longest)),
            _ => None,
        })
    }
}
