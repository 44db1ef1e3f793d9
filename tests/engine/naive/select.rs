//! One `SELECT`, clause by clause in SQL's order.

use std::collections::BTreeMap;

use epzilla_model::{Time, Value};

use super::scalar::Scope;
use super::window::assign;
use super::{Evaluator, Relation, Row, Stop};
use crate::model::{Column, Expr, Grouping, Op, Select, Shape, Windows};

impl Evaluator<'_> {
    pub(super) fn select(&self, select: &Select) -> Result<Relation, Stop> {
        let Relation { mut rows, mut streams, mut derived, .. } = self.source(&select.from)?;
        if let Shape::Grouped(grouping) = &select.shape {
            rows = assign(&grouping.windows, &rows);
        }
        for link in &select.links {
            let right = self.source(&link.source)?;
            let linked: Result<Vec<_>, _> = rows.iter().map(|left| self.link(link, left, &rows, &right.rows)).collect();
            rows = linked?.concat();
            streams.extend(right.streams);
            derived |= right.derived;
        }

        let mut rejects = Vec::new();
        let mut passed = Vec::new();
        for row in rows {
            if unless_failed(Scope::of(&row).holds(select.filter.as_ref()), &row, &mut rejects)? == Some(true) {
                passed.push(row);
            }
        }

        let mut rows = Vec::new();
        let mut emit = |scope: Scope, condition: Option<&Expr>| {
            if scope.holds(condition)? {
                let cells = select.columns.iter().map(|column| scope.value(column)).collect();
                let cells = unless_failed(cells, scope.row, &mut rejects)?;
                rows.extend(cells.map(|cells| Row { tables: vec![cells], answers: Vec::new(), ..scope.row.clone() }));
            }
            Ok(())
        };
        match &select.shape {
            Shape::Plain => passed.iter().try_for_each(|row| emit(Scope::of(row), None)),
            Shape::Sliding { qualify } => {
                passed.sort_by_key(|row| (row.ts(0), row.arrival));
                let scope = |row| Scope { row, others: &passed, state_ttl: self.state_ttl };
                passed.iter().try_for_each(|row| emit(scope(row), qualify.as_ref()))
            }
            Shape::Grouped(grouping) => groups(grouping, passed).try_for_each(|group| {
                let row = summary(&grouping.windows, &group);
                emit(Scope { others: &group, ..Scope::of(&row) }, grouping.having.as_ref())
            }),
        }?;

        let steps = select.stateful_steps();
        if steps > 0 {
            for row in &mut rows {
                row.release = (steps == 1 && !derived).then(|| self.history.passes(&streams, row.due));
            }
        }
        derived |= steps > 0 || matches!(select.columns[0], Expr::Call(Op::Shift(_), _));
        Ok(Relation { rows, rejects, streams, derived })
    }
}

fn unless_failed<T>(result: Result<T, Stop>, row: &Row, rejects: &mut Vec<usize>) -> Result<Option<T>, Stop> {
    if matches!(result, Err(Stop::Failed)) {
        rejects.extend(row.arrival);
        return Ok(None);
    }
    result.map(Some)
}

fn groups(grouping: &Grouping, rows: Vec<Row>) -> impl Iterator<Item = Vec<Row>> {
    let mut groups: BTreeMap<Vec<Value>, Vec<Row>> = BTreeMap::new();
    for row in rows {
        let columns = [Column::WindowStart, Column::WindowEnd].iter().chain(&grouping.keys);
        groups.entry(columns.map(|&column| row.cell(0, column).clone()).collect()).or_default().push(row);
    }
    groups.into_values()
}

/// The row that stands for a group.
fn summary(windows: &Windows, group: &[Row]) -> Row {
    let time: Time = group[0].cell(0, Column::WindowEnd).as_time().expect("a window has an end");
    // An event at the very end still joins a session, but no other window.
    let due = if matches!(windows, Windows::Session { .. }) { time } else { time.plus(-1) };
    let arrival = group.iter().try_fold(0, |last, row| Some(row.arrival?.max(last)));
    Row { time, due, arrival, ..group[0].clone() }
}
