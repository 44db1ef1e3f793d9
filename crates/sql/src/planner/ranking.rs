//! Checks the calls that have `OVER`. Most ranks are counts over a frame, put together.

use epzilla_expr::{BinaryOp, Comparison, TypeError, Typed, build};
use epzilla_model::{Type, Value};

use super::all;
use super::binder::{Binder, Clause};
use super::calls::{AggregateCall, WindowCall};
use super::frame::{Framing, Window};
use crate::diagnostic::Span;
use crate::plan::{Extent, Frame};
use crate::syntax::ast::{self, Call};

/// Those that are no aggregates.
pub const WINDOW_FUNCTIONS: &[&str] =
    &["lag", "lead", "row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile"];

type Built = Result<Typed, TypeError>;

impl Binder<'_, '_> {
    pub(super) fn window_call(&mut self, name: &str, call: &Call, spec: &ast::WindowSpec, span: Span) -> Option<Typed> {
        let window = self.window(spec);
        if !WINDOW_FUNCTIONS.contains(&name) {
            let chosen = self.aggregate(name, call, Clause::InWindow, span)?;
            let (window, framing) = window?;
            return self.result(chosen, span, |binder, call| {
                Some(binder.window_column(&window, WindowCall::Aggregate(call, framing), span))
            });
        }
        let (counts, usage) = match name {
            "lag" | "lead" => (1..=3, "a value, and perhaps an offset and a default"),
            "ntile" => (1..=1, "the number of parts"),
            _ => (0..=0, "no arguments"),
        };
        if call.distinct || call.filter.is_some() {
            let help = "use CASE in its argument, with IGNORE NULLS";
            return self.planner.refuse(span, format!("`{name}` takes neither DISTINCT nor FILTER"), help);
        } else if !counts.contains(&call.args.len()) || call.star {
            return self.planner.refuse(
                span,
                format!("`{}` takes {usage}", call.name),
                "the order goes into OVER (...)",
            );
        }
        match name {
            "lag" | "lead" => self.neighbour(call, window.map(|(window, _)| window), span),
            _ => self.rank(name, call, &window?.0, span),
        }
    }

    fn neighbour(&mut self, call: &Call, window: Option<Window>, span: Span) -> Option<Typed> {
        let mut arguments = all(call.args.iter().step_by(2).map(|argument| self.value(argument, Clause::InWindow)))?;
        let count =
            call.args.get(1).map_or(Some(1), |count| self.row_count(count, "write how many rows: `lag(price, 2)`"))?;
        let ty = self.planner.typed(span, build::unify(&mut arguments))?;
        let mut arguments = arguments.into_iter().map(|argument| argument.expr);
        let (value, default) = (arguments.next()?, arguments.next());
        if count == 0 {
            return Some(Typed { expr: value, ty });
        }
        let offset = if call.name.name.is("lag") { -count } else { count };
        let function = WindowCall::Neighbour { value, offset, default, ignore_nulls: call.ignore_nulls };
        Some(Typed::column(self.window_column(&window?, function, span), ty))
    }

    fn rank(&mut self, name: &str, call: &Call, window: &Window, span: Span) -> Option<Typed> {
        let parts = match call.args.first() {
            Some(parts) => self.row_count(parts, "write how many parts: `ntile(4)`")?,
            None => 1,
        };
        let mut column = |call| Typed::column(self.window_column(window, call, span), Type::BigInt);
        let count = |framing| WindowCall::Aggregate(AggregateCall::count_all(), framing);
        let number = count(Framing::Behind(Frame::Rows { start: None, end: 0 }));
        let [before, through, total] =
            [Some(-1), Some(0), None].map(|end| count(Framing::Any(Extent::Groups([None, end]))));
        let built = match name {
            "row_number" => Ok(column(number)),
            "dense_rank" => Ok(column(WindowCall::DenseRank)),
            "rank" => build::binary(BinaryOp::Add, column(before), whole(1)),
            "cume_dist" => share(column(through), column(total)),
            "percent_rank" => percent_rank(column(before), column(total)),
            _ if parts > 0 => ntile(column(number), column(total), parts),
            _ => return self.planner.refuse(span, "`ntile` needs at least one part", "write how many: `ntile(4)`"),
        };
        self.planner.typed(span, built)
    }
}

fn whole(number: i64) -> Typed {
    Typed::literal(Value::BigInt(number))
}

fn share(part: Typed, all: Typed) -> Built {
    build::binary(BinaryOp::Divide, build::cast(part, Type::Double, false)?, all)
}

fn percent_rank(before: Typed, total: Typed) -> Built {
    share(before, build::call("greatest", vec![build::binary(BinaryOp::Subtract, total, whole(1))?, whole(1)])?)
}

/// Where the rows do not divide evenly, the first parts have one more.
fn ntile(number: Typed, total: Typed, parts: i64) -> Built {
    use BinaryOp::{Add, Compare, Divide, Multiply, Remainder, Subtract};
    let of = |operator, left: &Typed, right: &Typed| build::binary(operator, left.clone(), right.clone());
    let (size, larger) = (of(Divide, &total, &whole(parts))?, of(Remainder, &total, &whole(parts))?);
    let (before, one_more) = (of(Subtract, &number, &whole(1))?, of(Add, &size, &whole(1))?);
    let is_in_larger = of(Compare(Comparison::Less), &before, &of(Multiply, &larger, &one_more)?)?;
    let in_smaller = of(Divide, &of(Subtract, &before, &larger)?, &size)?;
    of(Add, &build::case(None, vec![(is_in_larger, of(Divide, &before, &one_more)?)], Some(in_smaller))?, &whole(1))
}
