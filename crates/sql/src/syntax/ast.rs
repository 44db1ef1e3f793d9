//! The syntax tree of a rules file.
//!
//! The parser has already dropped redundant parentheses and optional words. Nothing stores a tree, so these types may
//! change freely. What must stay is the [canonical form](super::canonical) of each statement.

use std::fmt;
use std::rc::Rc;

use epzilla_model::{Interval, Name, Text, Type};

use super::change::Change;
use crate::diagnostic::Span;

/// A name, and where it was written.
#[derive(Clone, Debug)]
pub struct Ident {
    pub name: Name,
    pub span: Span,
}

impl fmt::Display for Ident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// The content of a string literal or of an option's value.
#[derive(Clone, Debug)]
pub struct Quoted {
    pub text: Text,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Statement {
    /// `CREATE STREAM` or `CREATE TABLE`.
    Input(Box<CreateInput>),
    /// `CREATE VIEW`, `CREATE TRIGGER` or `CREATE FUNCTION`.
    Derived(Rc<CreateDerived>),
    /// `INSERT` or `DELETE`.
    Change(Change),
    Drop {
        kind: Kind,
        if_exists: bool,
        name: Ident,
    },
    /// A definition whose mistake has been reported. Whatever reads it should fail without a word.
    Broken {
        name: Ident,
    },
    Sink(CreateSink),
    Alter(Alter),
}

/// `ALTER TRIGGER name PAUSE [FOR length]`, or `RESUME`.
#[derive(Clone, Debug)]
pub struct Alter {
    pub name: Ident,
    pub pauses: bool,
    pub length: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct CreateSink {
    pub existing: Existing,
    pub name: Ident,
    pub options: Vec<Setting>,
    /// The whole statement, without its semicolon.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Stream,
    Table,
    View,
    Trigger,
    Sink,
    Function,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stream => "stream",
            Self::Table => "table",
            Self::View => "view",
            Self::Trigger => "trigger",
            Self::Sink => "sink",
            Self::Function => "function",
        })
    }
}

/// What a `CREATE` says of an earlier definition with its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    Unmentioned,
    /// `OR REPLACE`
    Replace,
    /// `IF NOT EXISTS`
    Keep,
}

#[derive(Clone, Debug)]
pub struct CreateInput {
    /// `Stream` or `Table`.
    pub kind: Kind,
    pub existing: Existing,
    pub name: Ident,
    pub columns: Vec<ColumnDef>,
    /// Every `WATERMARK` that was written. More than one is a mistake.
    pub watermarks: Vec<Watermark>,
    /// Every `PRIMARY KEY` that was written, on a column or apart. More than one is a mistake.
    pub keys: Vec<PrimaryKey>,
    pub options: Vec<Setting>,
    /// The whole statement, without its semicolon.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct ColumnDef {
    pub name: Ident,
    /// Only a computed column may go without.
    pub ty: Option<Type>,
    pub not_null: bool,
    /// `AS expr`
    pub computed: Option<Expr>,
    /// What follows `METADATA FROM`, or the column's name after a bare `METADATA`.
    pub metadata: Option<Quoted>,
    pub from: Option<Quoted>,
    pub format: Option<Quoted>,
}

#[derive(Clone, Debug)]
pub struct Watermark {
    pub column: Ident,
    pub expr: Expr,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct PrimaryKey {
    pub columns: Vec<Ident>,
    pub span: Span,
}

/// One `name = value` of `WITH (...)`. A list of them is sorted by name and has no name twice.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: Ident,
    pub value: Quoted,
}

#[derive(Clone, Debug)]
pub struct CreateDerived {
    /// `View`, `Trigger` or `Function`.
    pub kind: Kind,
    pub existing: Existing,
    pub name: Ident,
    /// New names for the query's columns, if not empty.
    pub columns: Vec<Ident>,
    pub options: Vec<Setting>,
    /// That of a function has no branches.
    pub query: Query,
    pub function: Option<Box<Function>>,
    pub suppress: Option<Box<Suppress>>,
    /// The whole statement, without its semicolon.
    pub span: Span,
    /// All between the name, or the names of the columns, and `AS`.
    pub options_span: Span,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub parameters: Vec<(Ident, Option<Type>)>,
    pub returns: Option<Type>,
    pub body: Expr,
    /// The body as it is written.
    pub text: Text,
}

#[derive(Clone, Debug)]
pub struct Suppress {
    pub by: Vec<Ident>,
    pub duration: Expr,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub with: Vec<Cte>,
    /// The branches of `UNION [ALL]`: at least one.
    pub branches: Vec<Branch>,
    /// How many of them stand up to the last `UNION` without `ALL`, which drops the repeats among all those.
    pub distinct_branches: usize,
    pub order_by: Vec<OrderKey>,
    /// `LIMIT 1`, in a subquery that is used as a value.
    pub takes_first: bool,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Cte {
    pub name: Ident,
    /// New names for the query's columns, if not empty.
    pub columns: Vec<Ident>,
    pub query: Query,
}

#[derive(Clone, Debug)]
pub enum Branch {
    Select(Box<Select>),
    /// A query in parentheses that has a clause of its own, such as `WITH`. Any other is merged into the query around it.
    Nested(Box<Query>),
}

#[derive(Clone, Debug)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<SelectItem>,
    pub from: TableRef,
    /// Applied from left to right. A comma is an inner join without a constraint.
    pub joins: Vec<Join>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    /// `GROUP BY ALL`
    pub groups_by_all: bool,
    /// `FILL FOR length`
    pub fill: Option<Box<Expr>>,
    pub having: Option<Box<Expr>>,
    pub windows: Vec<NamedWindow>,
    pub qualify: Option<Box<Expr>>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum SelectItem {
    /// `*` or `table.*`
    Wildcard {
        table: Option<Ident>,
        span: Span,
    },
    Expr {
        expr: Expr,
        alias: Option<Ident>,
    },
}

#[derive(Clone, Debug)]
pub struct TableRef {
    pub relation: Relation,
    /// `FOR SYSTEM_TIME AS OF time`
    pub as_of: Option<Box<Expr>>,
    pub alias: Option<Ident>,
    /// New names for the columns, if not empty: `AS alias (a, b)`.
    pub columns: Vec<Ident>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Relation {
    Named(Ident),
    Query(Box<Query>),
    Windowed(Box<Windowed>),
    Recognize(Box<super::recognize::Recognize>),
    Unnest { array: Box<Expr>, with_ordinality: bool },
}

/// `TUMBLE`, `HOP`, `CUMULATE` or `SESSION`, in either spelling.
#[derive(Clone, Debug)]
pub struct Windowed {
    /// A name or a query.
    pub source: Relation,
    pub time: Ident,
    pub shape: WindowShape,
    pub offset: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum WindowShape {
    Tumble { size: Expr, zone: Option<Quoted> },
    Hop { slide: Expr, size: Expr, zone: Option<Quoted> },
    Session { partition_by: Vec<Expr>, gap: Expr },
    Cumulate { step: Expr, size: Expr },
}

#[derive(Clone, Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub table: TableRef,
    pub constraint: JoinConstraint,
    /// From the join's first word to the end of its table.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    AsOf,
    AsOfLeft,
    Full,
}

#[derive(Clone, Debug)]
pub enum JoinConstraint {
    /// `CROSS JOIN`.
    None,
    On(Expr),
    Using(Vec<Ident>),
    /// As `None`, but it binds more loosely than the joins after it.
    Comma,
}

#[derive(Clone, Debug)]
pub struct NamedWindow {
    pub name: Ident,
    pub spec: WindowSpec,
}

/// What follows `OVER`. `OVER w` is a `base` and nothing else.
#[derive(Clone, Debug)]
pub struct WindowSpec {
    pub base: Option<Ident>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderKey>,
    pub frame: Option<Frame>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct OrderKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

/// A frame without `BETWEEN` ends at `CurrentRow`.
#[derive(Clone, Debug)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclude: Exclude,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnits {
    Rows,
    Range,
    Groups,
}

#[derive(Clone, Debug)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclude {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

/// Every negated form (`NOT IN`, `IS NOT NULL`, `!~`, ...) is a `Not` around the plain one.
#[derive(Clone, Debug)]
pub enum ExprKind {
    Null,
    Boolean(bool),
    /// As written, with its minus sign if it has one.
    Number(Text),
    String(Text),
    Interval(Interval),
    Column {
        table: Option<Box<Ident>>,
        name: Ident,
    },
    Not(Box<Expr>),
    Negate(Box<Expr>),
    /// At least two terms, none of them an `And`.
    And(Vec<Expr>),
    /// At least two terms, none of them an `Or`.
    Or(Vec<Expr>),
    Binary {
        op: BinaryOp,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// `IS NULL`, `IS TRUE`, ...
    Is {
        expr: Box<Expr>,
        test: Test,
    },
    Between {
        expr: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
    },
    Like {
        expr: Box<Expr>,
        pattern: Box<Expr>,
        escape: Option<Box<Expr>>,
        ignore_case: bool,
        /// As for a [`Call`].
        is_v1: bool,
    },
    InList {
        expr: Box<Expr>,
        list: Vec<Expr>,
    },
    InQuery {
        expr: Box<Expr>,
        query: Box<Query>,
    },
    Exists(Box<Query>),
    Subquery(Box<Query>),
    Case {
        operand: Option<Box<Expr>>,
        arms: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    /// Also a typed literal: `DATE '2026-01-01'`. `lenient` is `TRY_CAST`.
    Cast {
        expr: Box<Expr>,
        ty: Type,
        lenient: bool,
        /// The `n` of `VARCHAR(n)`.
        length: Option<u32>,
    },
    /// Also the functions with a syntax of their own, and `AT TIME ZONE`.
    Call(Box<Call>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    Concat,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    IsDistinctFrom,
    /// `~`
    Matches,
    /// `~*`
    MatchesIgnoringCase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Null,
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub name: Ident,
    pub args: Vec<Expr>,
    /// `count(*)`, which has no `args`.
    pub star: bool,
    pub distinct: bool,
    pub ignore_nulls: bool,
    pub order_by: Vec<OrderKey>,
    pub filter: Option<Box<Expr>>,
    pub over: Option<Box<WindowSpec>>,
    /// Whether release 0.1.0 stored it, so that it keeps the meaning that it had then.
    pub is_v1: bool,
}
