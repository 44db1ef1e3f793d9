//! A `MATCH_RECOGNIZE` clause over the first stream, and its SQL.

use std::fmt;

use epzilla_model::{Micros, Value};

use crate::model::{Column, Fold, Length, Op, STREAMS, list, separated};

/// A capital letter.
pub type Variable = char;
/// The name of the one `SUBSET`.
pub const UNION: Variable = 'U';

#[derive(Clone)]
pub struct Clause {
    pub partition: Vec<Column>,
    /// Whether `v` orders the rows of equal time.
    pub breaks_ties: bool,
    pub measures: Vec<Term>,
    pub rows: Rows,
    pub skip: Skip,
    pub pattern: Pattern,
    pub within: Option<Micros>,
    /// The trigger's option, which ends a partition at each gap that long. Only without `within`.
    pub state_ttl: Option<Micros>,
    /// The members of `UNION`. Without any there is no `SUBSET`.
    pub subset: Vec<Variable>,
    pub conditions: Vec<(Variable, Term)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    One,
    ShowEmpty,
    OmitEmpty,
    WithUnmatched,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Skip {
    PastLastRow,
    ToNextRow,
    To(End, Variable),
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    First,
    Last,
}

#[derive(Clone)]
pub enum Pattern {
    Row(Variable),
    PartitionStart,
    PartitionEnd,
    /// Without parts, the empty pattern.
    Sequence(Vec<Pattern>),
    Either(Vec<Pattern>),
    Permute(Vec<Pattern>),
    Exclude(Box<Pattern>),
    Repeat(Box<Pattern>, Quantifier),
}

#[derive(Clone, Copy)]
pub struct Quantifier {
    pub min: usize,
    pub max: Option<usize>,
    pub greedy: bool,
}

#[derive(Clone)]
pub enum Term {
    Literal(Value),
    MatchNumber,
    /// Goes to one of the rows, or else the last, and from there `step` rows on in the partition.
    Read {
        rows: Span,
        pick: Option<(End, usize)>,
        step: isize,
        cell: Cell,
    },
    /// Without a cell, it counts the rows.
    Aggregate {
        rows: Span,
        fold: Fold,
        cell: Option<Cell>,
    },
    Call(Op, Vec<Term>),
}

/// The rows of the match that a variable has, or all of them: so far, or in the end.
#[derive(Clone, Copy)]
pub struct Span {
    pub variable: Option<Variable>,
    pub is_final: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Column(Column),
    /// `v + n`.
    Sum,
    Classifier,
}

impl Pattern {
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Row(_) | Self::PartitionStart | Self::PartitionEnd => &[],
            Self::Sequence(parts) | Self::Either(parts) | Self::Permute(parts) => parts,
            Self::Exclude(body) | Self::Repeat(body, _) => std::slice::from_ref(body),
        }
    }

    pub fn variables(&self) -> Vec<Variable> {
        match self {
            Self::Row(variable) => vec![*variable],
            _ => self.parts().iter().flat_map(Self::variables).collect(),
        }
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "SELECT * FROM {} MATCH_RECOGNIZE (", STREAMS[0])?;
        if !self.partition.is_empty() {
            writeln!(f, "  PARTITION BY {}", list(&self.partition))?;
        }
        writeln!(f, "  ORDER BY ts{}", if self.breaks_ties { ", v" } else { "" })?;
        let measures = self.measures.iter().enumerate().map(|(at, measure)| format!("{measure} AS m{at}"));
        writeln!(f, "  MEASURES {}", list(measures))?;
        f.write_str(match self.rows {
            Rows::One => "  ONE ROW PER MATCH",
            Rows::ShowEmpty => "  ALL ROWS PER MATCH SHOW EMPTY MATCHES",
            Rows::OmitEmpty => "  ALL ROWS PER MATCH OMIT EMPTY MATCHES",
            Rows::WithUnmatched => "  ALL ROWS PER MATCH WITH UNMATCHED ROWS",
        })?;
        match self.skip {
            Skip::PastLastRow => writeln!(f, " AFTER MATCH SKIP PAST LAST ROW"),
            Skip::ToNextRow => writeln!(f, " AFTER MATCH SKIP TO NEXT ROW"),
            Skip::To(end, variable) => writeln!(f, " AFTER MATCH SKIP TO {end} {variable}"),
        }?;
        write!(f, "  PATTERN ({})", self.pattern)?;
        self.within.iter().try_for_each(|&within| write!(f, " WITHIN {}", Length(within)))?;
        if !self.subset.is_empty() {
            write!(f, " SUBSET {UNION} = ({})", list(&self.subset))?;
        }
        let conditions = self.conditions.iter().map(|(variable, condition)| format!("{variable} AS {condition}"));
        write!(f, "\n  DEFINE {})", list(conditions))
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::First { "FIRST" } else { "LAST" })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Row(variable) => variable.fmt(f),
            Self::PartitionStart => f.write_str("^"),
            Self::PartitionEnd => f.write_str("$"),
            Self::Sequence(parts) => write!(f, "({})", separated(" ", parts)),
            Self::Either(parts) => write!(f, "({})", separated(" | ", parts)),
            Self::Permute(parts) => write!(f, "PERMUTE({})", list(parts)),
            Self::Exclude(body) => write!(f, "{{- {body} -}}"),
            Self::Repeat(body, quantifier) if matches!(**body, Self::Repeat(..)) => write!(f, "({body}){quantifier}"),
            Self::Repeat(body, quantifier) => write!(f, "{body}{quantifier}"),
        }
    }
}

impl fmt::Display for Quantifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (0, None) => f.write_str("*"),
            (1, None) => f.write_str("+"),
            (0, Some(1)) => f.write_str("?"),
            (min, None) => write!(f, "{{{min},}}"),
            (0, Some(max)) => write!(f, "{{,{max}}}"),
            (min, Some(max)) if min == max && self.greedy => write!(f, "{{{min}}}"),
            (min, Some(max)) => write!(f, "{{{min},{max}}}"),
        }?;
        f.write_str(if self.greedy { "" } else { "?" })
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(Value::Varchar(text)) => write!(f, "'{text}'"),
            Self::Literal(value) => value.fmt(f),
            Self::MatchNumber => f.write_str("MATCH_NUMBER()"),
            Self::Read { rows, pick, step, cell } => {
                let cell = rows.qualified(*cell);
                let picked = match pick {
                    None => cell,
                    Some((end, 0)) => format!("{}{end}({cell})", rows.semantics()),
                    Some((end, offset)) => format!("{}{end}({cell}, {offset})", rows.semantics()),
                };
                match step {
                    0 => f.write_str(&picked),
                    -1 => write!(f, "PREV({picked})"),
                    1 => write!(f, "NEXT({picked})"),
                    ..0 => write!(f, "PREV({picked}, {})", -step),
                    _ => write!(f, "NEXT({picked}, {step})"),
                }
            }
            Self::Aggregate { rows, fold, cell } => {
                let argument = cell.map_or_else(|| format!("{}*", rows.prefix()), |cell| rows.qualified(cell));
                write!(f, "{}{fold}({argument})", rows.semantics())
            }
            Self::Call(op, x) => match op {
                Op::And => write!(f, "({} AND {})", x[0], x[1]),
                Op::Or => write!(f, "({} OR {})", x[0], x[1]),
                Op::Compare(comparison) => write!(f, "({} {comparison} {})", x[0], x[1]),
                Op::IsDistinct => write!(f, "({} IS DISTINCT FROM {})", x[0], x[1]),
                Op::Subtract => write!(f, "({} - {})", x[0], x[1]),
                _ => unreachable!("the generator draws no other operator"),
            },
        }
    }
}

impl Span {
    fn semantics(self) -> &'static str {
        if self.is_final { "FINAL " } else { "" }
    }

    fn prefix(self) -> String {
        self.variable.map_or(String::new(), |variable| format!("{variable}."))
    }

    fn qualified(self, cell: Cell) -> String {
        match cell {
            Cell::Column(column) => format!("{}{column}", self.prefix()),
            Cell::Sum => format!("({0}v + {0}n)", self.prefix()),
            Cell::Classifier => format!("CLASSIFIER({})", list(self.variable)),
        }
    }
}
