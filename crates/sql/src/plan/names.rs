//! Names for a step's columns, for `explain` and for rejects. Plans hold no aliases, so that aliases prevent no
//! sharing.

use epzilla_expr::Expr;
use epzilla_model::Name;

use super::{
    Aggregate, AggregateFunction, Closing, FramedFunction, JoinKind, Logic, Operator, Plan, Quantile, RowsPerMatch,
    Step, Summary, WindowFunction,
};

/// A computed column is named by its expression, cut to this many characters.
const LONGEST_NAME: usize = 60;

impl Plan {
    /// The names of all inputs' columns, one input after the other.
    pub fn input_names(&self) -> Vec<Name> {
        let inputs: Vec<_> = self.inputs.iter().map(Self::names).collect();
        match &inputs[..] {
            [left, right] if !matches!(self.step, Step::Union) => {
                let sided = |side: &str, name: &Name| cut(&format!("{side}.{name}"));
                let left_names =
                    left.iter().map(|name| if right.contains(name) { sided("left", name) } else { name.clone() });
                let right_names =
                    right.iter().map(|name| if left.contains(name) { sided("right", name) } else { name.clone() });
                left_names.chain(right_names).collect()
            }
            _ => inputs.into_iter().next().unwrap_or_default(),
        }
    }

    pub fn names(&self) -> Vec<Name> {
        let mut names = self.input_names();
        match &self.step {
            Step::Scan { columns, .. } => names = columns.to_vec(),
            Step::Read(definition) => names = definition.columns.to_vec(),
            Step::Select { columns, .. } => names = columns.iter().map(|column| of_expr(column, &names)).collect(),
            Step::Union => {}
            Step::Hop { .. } => names.extend(window_edges()),
            Step::Unnest { column, .. } => {
                names.extend([cut(&format!("unnest({})", names[*column])), "ordinality".into()])
            }
            Step::Lookup(lookup) if lookup.kind == JoinKind::Exists => {
                names.extend(answers(lookup.summary.as_ref(), &[&names[..], &lookup.table_names].concat()));
            }
            Step::Lookup(lookup) => {
                names.extend(lookup.columns.iter().map(|column| of_expr(column, &lookup.table_names)))
            }
            Step::Stateful(operator) => names = operator.names(names),
        }
        names
    }
}

impl Operator {
    fn names(&self, mut names: Vec<Name>) -> Vec<Name> {
        match &self.logic {
            Logic::Join(join) if join.kind == JoinKind::Exists => {
                let answers = answers(join.summary.as_ref(), &names);
                names.splice(names.len() - join.right_width.., answers);
            }
            Logic::Join(_) | Logic::AsOf(_) | Logic::Suppress(_) | Logic::Fill(_) => {}
            Logic::Framed(framed) => names.extend(Vec::from_iter(framed.functions.iter().map(|it| it.name(&names)))),
            Logic::Pattern(pattern) => {
                if pattern.rows == RowsPerMatch::One {
                    names = self.ports[0].key.iter().map(|&column| names[column].clone()).collect();
                }
                names.extend(pattern.measure_names.iter().cloned());
            }
            Logic::Sliding(sliding) => {
                for function in &sliding.functions {
                    names.push(match function {
                        WindowFunction::Aggregate(aggregate, _) => aggregate.name(&names),
                        WindowFunction::Lag { column, .. } => cut(&format!("lag({})", names[*column])),
                    });
                }
            }
            Logic::Grouping(grouping) => {
                let mut output: Vec<_> =
                    self.ports[0].key.iter().chain(&grouping.groups).map(|&column| names[column].clone()).collect();
                if matches!(grouping.closing, Closing::Session { .. }) {
                    output.extend(window_edges());
                }
                output.extend(grouping.aggregates.iter().map(|aggregate| aggregate.name(&names)));
                return output;
            }
        }
        names
    }
}

impl Aggregate {
    pub fn name(&self, input: &[Name]) -> Name {
        let arguments: Vec<_> = self.arguments.iter().map(|&column| input[column].as_str()).collect();
        let arguments = if arguments.is_empty() { "*".into() } else { arguments.join(", ") };
        let arguments = match self.function {
            AggregateFunction::Quantile(Quantile { fraction, .. }) if fraction != 0.5 => {
                format!("{arguments}, {fraction}")
            }
            _ => arguments,
        };
        let distinct = if self.distinct { "DISTINCT " } else { "" };
        let filter = self.filter.map(|column| format!(" FILTER ({})", input[column])).unwrap_or_default();
        cut(&format!("{}({distinct}{arguments}){filter}", self.function.name()))
    }
}

impl FramedFunction {
    pub fn name(&self, input: &[Name]) -> Name {
        match self {
            Self::Aggregate(aggregate, _) => aggregate.name(input),
            Self::Neighbour { column, offset, .. } => {
                cut(&format!("{}({}, {})", if *offset < 0 { "lag" } else { "lead" }, input[*column], offset.abs()))
            }
            Self::DenseRank => "dense_rank()".into(),
        }
    }
}

impl Summary {
    /// `pair` names the columns of a row and its match.
    pub fn names(&self, pair: &[Name]) -> Vec<Name> {
        let inputs = Vec::from_iter(self.inputs.iter().map(|input| of_expr(input, pair)));
        self.aggregates.iter().map(|aggregate| aggregate.name(&inputs)).collect()
    }
}

/// What a subquery appends.
fn answers(summary: Option<&Summary>, pair: &[Name]) -> Vec<Name> {
    summary.map_or_else(|| vec!["exists".into()], |summary| summary.names(pair))
}

fn window_edges() -> [Name; 2] {
    ["window_start".into(), "window_end".into()]
}

fn of_expr(expr: &Expr, input: &[Name]) -> Name {
    cut(&expr.show(&|column| input[column].to_string()))
}

fn cut(name: &str) -> Name {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => Name::new(&format!("{}...", &name[..end])),
        None => Name::new(name),
    }
}
