//! Recognises the expressions that name the hour, day or month of a time, such as `date_trunc('hour', ts)` and `ts::date`.
//! Rows can be grouped by those as by a window, since each such period ends.

use epzilla_model::{DAY, Micros, Time, Type};

use crate::function::Kind;
use crate::function::calendar::Unit;
use crate::{Expr, Function};

pub struct Period<'a> {
    /// What lies in the period.
    pub time: &'a Expr,
    /// The instant at which it ends, from its name in column 0.
    pub end: Expr,
    pub longest: Micros,
    /// Only if its name is the instant at which it starts.
    pub shortest: Option<Micros>,
}

fn call(kind: Kind, arguments: impl Into<Vec<Expr>>) -> Expr {
    Expr::Call(Function(Box::new(kind)), arguments.into())
}

impl Expr {
    /// If it is the start or end of the window in UTC that holds a column's time: that column, and a function from
    /// a time to the edge. The function is quickest on times that are nearly in order.
    pub fn as_window_edge(&self) -> Option<(usize, impl FnMut(Time) -> Time)> {
        let (&Kind::WindowEdge { size, zone: None, end, grid }, &[Self::Column(column)]) = self.as_call()? else {
            return None;
        };
        let (grid, mut window, mut edge) = (grid.unwrap_or_default(), Time::END..Time::END, Time::END);
        let edge_of = move |time| {
            if !window.contains(&time) {
                window = grid.edge(time, size, None, false)..grid.edge(time, size, None, true);
                edge = if end { window.end } else { window.start };
            }
            edge
        };
        Some((column, edge_of))
    }

    pub fn as_period(&self) -> Option<Period<'_>> {
        let name = Self::Column(0);
        match self.as_call()? {
            (Kind::WindowEdge { size, zone, end: false, grid }, [time]) => {
                let end = call(Kind::WindowEdge { size: *size, zone: zone.clone(), end: true, grid: *grid }, [name]);
                let is_fixed = zone.is_none() && grid.is_none_or(|grid| grid.months == 0);
                let (shortest, longest) = if is_fixed { (*size, *size) } else { (1, size + DAY) };
                Some(Period { time, end, longest, shortest: Some(shortest) })
            }
            (Kind::Truncate(unit), [time]) => of_unit(*unit, time, name, false),
            (Kind::Cast { from: Type::Timestamp, to: Type::Date, .. }, [time]) => {
                let midnight = call(Kind::Cast { from: Type::Date, to: Type::Timestamp, or_null: false }, [name]);
                of_unit(Unit::named("day")?, time, midnight, false)
            }
            (Kind::Convert { back: true, .. }, [reading, zone]) => match reading.as_call()? {
                (Kind::Truncate(unit), [time]) if time.children().get(1) == Some(zone) => {
                    of_unit(*unit, time, name, true)
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn as_call(&self) -> Option<(&Kind, &[Self])> {
        if let Self::Call(function, arguments) = self { Some((&function.0, arguments)) } else { None }
    }
}

/// If `time` is a wall clock's reading, so is `start`, unless it `is_instant`.
fn of_unit(unit: Unit, time: &Expr, start: Expr, is_instant: bool) -> Option<Period<'_>> {
    let (size, grid) = unit.windows()?;
    let end = |zone, start| call(Kind::WindowEdge { size, zone, end: true, grid: Some(grid) }, [start]);
    let Some((Kind::Convert { zone: zone @ Some(_), back: false }, [time, name])) = time.as_call() else {
        let shortest = matches!(start, Expr::Column(_)).then_some(if grid.months == 0 { size } else { 28 * DAY });
        return (!is_instant).then(|| Period { time, end: end(None, start), longest: size, shortest });
    };
    let start =
        if is_instant { start } else { call(Kind::Convert { zone: zone.clone(), back: true }, [start, name.clone()]) };
    Some(Period { time, end: end(zone.clone(), start), longest: size + DAY, shortest: is_instant.then_some(1) })
}
