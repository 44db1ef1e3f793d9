//! Finds the groupings whose rows can be summed up apart, in any order, with the very same result.
//!
//! That rules out sums of `DOUBLE`s, which round, and whatever picks among rows by their order, such as `first`.

use epzilla_expr::Expr;
use epzilla_model::{Name, Type, Value};

use crate::Program;
use crate::plan::{Aggregate, AggregateFunction, Closing, Grouping, Logic, Number, Plan, Step};

/// No window has enough rows for a sum of decimals with so many digits to be rounded.
const MOST_DIGITS: u8 = 18;

/// A stream, and one of its columns.
type Source = [Name; 2];

/// It follows from the plan alone, which stays when a column's type widens.
#[derive(Clone, Debug)]
pub struct TwoSteps {
    /// The columns that tell a key's groups apart.
    pub groups: Vec<usize>,
    pub aggregates: Vec<Aggregate>,
    /// The columns of which the result shows the first among equal values.
    shown: Vec<(usize, Option<Source>)>,
    summed_decimals: Vec<Source>,
}

/// The columns whose values decide whether a row may go into a sum.
pub struct Doubts(Vec<usize>);

impl TwoSteps {
    /// With the streams' present types. `None` if no row may go into a sum.
    pub fn doubts<'a>(&self, type_of: impl Fn(&Name, &Name) -> Option<&'a Type>) -> Option<Doubts> {
        let has_one_scale = |[stream, column]: &Source| {
            matches!(type_of(stream, column), Some(Type::Decimal(Some((..=MOST_DIGITS, _)))))
        };
        let doubtful = self.shown.iter().filter(|(_, source)| !source.as_ref().is_some_and(has_one_scale));
        self.summed_decimals.iter().all(has_one_scale).then(|| Doubts(doubtful.map(|(column, _)| *column).collect()))
    }
}

impl Doubts {
    /// A row must take its turn if a value that is equal to one of its own may look different, as `0.0` and `-0.0` do.
    #[inline]
    pub fn allow(&self, row: &[Value]) -> bool {
        self.0.iter().all(|&column| match &row[column] {
            Value::Double(number) => *number != 0.0 && !number.is_nan(),
            Value::Decimal(_) | Value::Interval(_) | Value::Array(_) => false,
            _ => true,
        })
    }
}

impl Program {
    /// Whether the plan's top step is a grouping whose rows can be summed up apart.
    pub fn takes_two_steps(&self, plan: &Plan) -> bool {
        let type_of =
            |stream: &Name, column: &Name| self.schema(stream).and_then(|it| Some(&it.columns[it.column(column)?].ty));
        self.stages.of(plan).and_then(|staging| staging.two_steps.as_ref()?.doubts(type_of)).is_some()
    }
}

pub fn of(plan: &Plan) -> Option<TwoSteps> {
    use AggregateFunction::{Avg, Count, Max, Min, Sum};
    let Step::Stateful(operator) = &plan.step else { return None };
    let Logic::Grouping(Grouping { closing: Closing::At { .. }, groups, aggregates }) = &operator.logic else {
        return None;
    };
    let (mut shown, mut summed_decimals) = ([&operator.ports[0].key[..], groups].concat(), Vec::new());
    for Aggregate { function, arguments, distinct, order, .. } in aggregates {
        match function {
            _ if *distinct || !order.is_empty() => return None,
            Count | Sum(Number::BigInt | Number::Interval) | Avg(Number::BigInt | Number::Interval) => {}
            Sum(Number::Decimal) | Avg(Number::Decimal) => summed_decimals.push(source(&plan.inputs[0], arguments[0])?),
            Min | Max => shown.push(arguments[0]),
            _ => return None,
        }
    }
    let shown = shown.into_iter().map(|column| (column, source(&plan.inputs[0], column))).collect();
    (operator.ttl.is_none() && !operator.frontier.is_unbounded()).then(|| TwoSteps {
        groups: groups.clone(),
        aggregates: aggregates.clone(),
        shown,
        summed_decimals,
    })
}

/// If the column is a copy of one.
fn source(plan: &Plan, column: usize) -> Option<Source> {
    let before = match &plan.step {
        Step::Scan { stream, columns } => return Some([stream.clone(), columns[column].clone()]),
        Step::Select { columns, .. } if let Expr::Column(from) = columns[column] => from,
        Step::Hop { .. } | Step::Unnest { .. } | Step::Lookup(_) if column < plan.inputs[0].names().len() => column,
        _ => return None,
    };
    source(&plan.inputs[0], before)
}
