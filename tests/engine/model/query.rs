//! Definitions and queries, and their SQL.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use epzilla_model::Micros;

use super::{Column, Comparison, Expr, Length, Op, Options, STREAMS, TABLE, list, separated};

pub struct Definition {
    pub name: String,
    pub is_trigger: bool,
    pub state_ttl: Option<Micros>,
    pub query: Query,
    pub suppress: Option<Suppress>,
}

#[derive(Clone)]
pub struct Suppress {
    pub by: Vec<Column>,
    pub quiet: Micros,
}

/// The branches of a `UNION ALL`, or just one select.
#[derive(Clone)]
pub struct Query(pub Vec<Select>);

#[derive(Clone)]
pub struct Select {
    /// Has the alias `t0`.
    pub from: Source,
    /// Joins, then the subqueries that `filter` asks.
    pub links: Vec<Rc<Link>>,
    pub filter: Option<Expr>,
    pub shape: Shape,
    /// `Column::ALL`, then any that no reader uses.
    pub columns: Vec<Expr>,
}

#[derive(Clone)]
pub enum Shape {
    Plain,
    Sliding { qualify: Option<Expr> },
    Grouped(Grouping),
}

#[derive(Clone)]
pub struct Grouping {
    pub windows: Windows,
    /// What is grouped by, besides the window.
    pub keys: Vec<Column>,
    pub having: Option<Expr>,
}

#[derive(Clone)]
pub enum Windows {
    Tumble { size: Micros },
    Hop { slide: Micros, size: Micros },
    Session { partition: Vec<Column>, gap: Micros },
}

#[derive(Clone)]
pub enum Source {
    Stream(usize),
    Table,
    Definition(Rc<Definition>),
    Subquery(Rc<Query>),
    With(String, Rc<Query>),
}

/// A join, or a subquery in `WHERE`.
#[derive(Clone)]
pub struct Link {
    pub kind: LinkKind,
    pub source: Source,
    /// The source has the alias `t{table}`.
    pub table: usize,
    /// The whole condition, time bounds included.
    pub on: Expr,
    /// The upper time bounds once more. Empty for the table.
    pub deadlines: Vec<Bound>,
}

#[derive(Clone)]
pub enum LinkKind {
    Inner,
    Left,
    AsOf { outer: bool },
    Exists,
    In { value: Expr, column: Column, negated: bool },
}

/// The time of an earlier table, plus `offset`.
#[derive(Clone, Copy)]
pub struct Bound {
    pub table: usize,
    pub offset: Micros,
    pub strict: bool,
}

impl Bound {
    pub fn time(self) -> Expr {
        Op::Shift(self.offset).of([Column::Ts.of(self.table)])
    }

    pub fn below(self, time: Expr) -> Expr {
        Op::Compare(if self.strict { Comparison::Greater } else { Comparison::AtLeast }).of([time, self.time()])
    }

    pub fn above(self, time: Expr) -> Expr {
        Op::Compare(if self.strict { Comparison::Less } else { Comparison::AtMost }).of([time, self.time()])
    }
}

impl Definition {
    pub fn keeps_state(&self) -> bool {
        self.suppress.is_some() || self.query.keeps_state()
    }
}

impl Query {
    pub fn keeps_state(&self) -> bool {
        self.0.iter().any(|select| select.stateful_steps() > 0)
            || self.sources().any(|source| match source {
                Source::Stream(_) | Source::Table => false,
                Source::Definition(definition) => definition.keeps_state(),
                Source::Subquery(query) | Source::With(_, query) => query.keeps_state(),
            })
    }

    /// Whether it reads `other`, however indirectly.
    pub fn reads(&self, other: &Definition) -> bool {
        self.sources().any(|source| match source {
            Source::Stream(_) | Source::Table => false,
            Source::Definition(definition) => definition.name == other.name || definition.query.reads(other),
            Source::Subquery(query) | Source::With(_, query) => query.reads(other),
        })
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.0.iter().flat_map(|select| select.links.iter().map(|link| &link.source).chain([&select.from]))
    }
}

impl Select {
    /// How many steps of this select itself wait for a watermark.
    pub fn stateful_steps(&self) -> usize {
        let correlations = self.links.iter().filter(|link| !link.deadlines.is_empty()).count();
        correlations + usize::from(!matches!(self.shape, Shape::Plain))
    }
}

impl Link {
    pub fn is_join(&self) -> bool {
        matches!(self.kind, LinkKind::Inner | LinkKind::Left | LinkKind::AsOf { .. })
    }
}

impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CREATE {} {}", if self.is_trigger { "TRIGGER" } else { "VIEW" }, self.name)?;
        write!(f, "{} AS\n  {}", Options(self.state_ttl), self.query)?;
        self.suppress.iter().try_for_each(|Suppress { by, quiet }| {
            let by = if by.is_empty() { String::new() } else { format!(" BY {}", list(by)) };
            write!(f, "\n  SUPPRESS{by} FOR {}", Length(*quiet))
        })
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named: BTreeMap<_, _> = self
            .sources()
            .filter_map(|source| if let Source::With(name, query) = source { Some((name, query)) } else { None })
            .collect();
        if !named.is_empty() {
            write!(f, "WITH {}\n  ", list(named.iter().map(|(name, query)| format!("{name} AS ({query})"))))?;
        }
        f.write_str(&separated("\n  UNION ALL ", &self.0))
    }
}

impl fmt::Display for Select {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |at: usize| Column::ALL.get(at).map_or(format!("extra{at}"), Column::to_string);
        let columns = self.columns.iter().enumerate().map(|(at, column)| format!("{column} AS {}", name(at)));
        let from = match &self.shape {
            Shape::Grouped(grouping) => grouping.windows.over(&self.from),
            _ => self.from.to_string(),
        };
        write!(f, "SELECT {}\n  FROM {from} t0", list(columns))?;
        self.links.iter().filter(|link| link.is_join()).try_for_each(|link| write!(f, "\n  {link}"))?;
        self.filter.iter().try_for_each(|filter| write!(f, "\n  WHERE {filter}"))?;
        match &self.shape {
            Shape::Plain => Ok(()),
            Shape::Sliding { qualify } => qualify.iter().try_for_each(|qualify| write!(f, "\n  QUALIFY {qualify}")),
            Shape::Grouped(Grouping { keys, having, .. }) => {
                let keys = [Column::WindowStart, Column::WindowEnd].iter().chain(keys).map(|key| key.of(0));
                write!(f, "\n  GROUP BY {}", list(keys))?;
                having.iter().try_for_each(|having| write!(f, " HAVING {having}"))
            }
        }
    }
}

impl Windows {
    fn over(&self, source: &Source) -> String {
        match self {
            Self::Tumble { size } => format!("TUMBLE({source}, ts, {})", Length(*size)),
            Self::Hop { slide, size } => format!("HOP({source}, ts, {}, {})", Length(*slide), Length(*size)),
            Self::Session { partition, gap } if partition.is_empty() => {
                format!("SESSION({source}, ts, {})", Length(*gap))
            }
            Self::Session { partition, gap } => {
                format!("SESSION({source} PARTITION BY {}, ts, {})", list(partition), Length(*gap))
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stream(stream) => f.write_str(STREAMS[*stream]),
            Self::Table => f.write_str(TABLE),
            Self::Definition(definition) => f.write_str(&definition.name),
            Self::Subquery(query) => write!(f, "({query})"),
            Self::With(name, _) => f.write_str(name),
        }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, table, on, .. } = self;
        match &self.kind {
            LinkKind::Inner => write!(f, "JOIN {source} t{table} ON {on}"),
            LinkKind::Left => write!(f, "LEFT JOIN {source} t{table} ON {on}"),
            LinkKind::AsOf { outer: false } => write!(f, "ASOF JOIN {source} t{table} ON {on}"),
            LinkKind::AsOf { outer: true } => write!(f, "ASOF LEFT JOIN {source} t{table} ON {on}"),
            LinkKind::Exists => write!(f, "EXISTS (SELECT 1 FROM {source} t{table} WHERE {on})"),
            LinkKind::In { value, column, negated } => {
                let not = if *negated { "NOT " } else { "" };
                write!(f, "({value} {not}IN (SELECT {} FROM {source} t{table} WHERE {on}))", column.of(*table))
            }
        }
    }
}
