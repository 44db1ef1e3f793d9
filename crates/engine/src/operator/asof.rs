//! `ASOF JOIN`: keeps each key's latest right row, and gives it to the left rows that follow.

use epzilla_model::Value;
use epzilla_sql::plan::AsOf;

use super::footprint::{self, Footprint};
use super::{Due, Logic, Shape, Turn};
use crate::row::Row;

impl Logic for AsOf {
    type State = Option<Row>;

    const FORMAT: u16 = 1;

    fn ignores_null_keys(&self, port: usize) -> bool {
        port == 1 || !self.keeps_unmatched
    }

    fn start(&self) -> Option<Row> {
        None
    }

    fn rows(&self, latest: &mut Option<Row>, [left, right]: &mut [Vec<Row>; 2], turn: &mut Turn) {
        if !self.is_strict {
            keep_last(latest, right, turn);
        }
        left.drain(..).for_each(|row| meet(self, row, latest.as_ref(), turn));
        keep_last(latest, right, turn);
    }

    fn timer(&self, _: &mut Option<Row>, _: &[Value], _: &mut Turn) {}

    fn due(&self, latest: &Option<Row>) -> Due {
        if latest.is_some() { Due::Never } else { Due::Finished }
    }

    fn footprint(&self, width: usize) -> Footprint {
        Footprint { key: 0, held: footprint::row(width), keeps_text: true }
    }

    fn held(&self, latest: &Option<Row>) -> usize {
        latest.is_some().into()
    }
}

fn keep_last(latest: &mut Option<Row>, right: &mut Vec<Row>, turn: &mut Turn) {
    for row in right.drain(..) {
        if turn.room == 0 {
            turn.refuse(1, row);
        } else if let Some(old) = latest.replace(row) {
            turn.discard(old);
        }
    }
}

fn meet(join: &AsOf, mut row: Row, latest: Option<&Row>, turn: &mut Turn) {
    let allows = latest.map_or(Ok(false), |_| join.condition.test(epzilla_expr::Row::one(&row.values)));
    match allows.map(|allows| latest.filter(|_| allows)) {
        Ok(Some(right)) => {
            let left = row.stamp;
            row.stamp = left.with_partner(&right.stamp);
            row.values.extend_from_slice(&right.values);
            turn.cite(&row.stamp, [(&left, None), (&right.stamp, Some("latest"))]);
            turn.emit(row);
        }
        Ok(None) if join.keeps_unmatched => {
            row.values.extend(std::iter::repeat_n(Value::Null, join.right_width));
            turn.emit(row);
        }
        Ok(None) => {
            turn.note_unused(&row, "has no earlier row to meet in ASOF JOIN, or none that state_ttl has kept");
            turn.discard(row);
        }
        Err(fault) => turn.fail(row, Shape::Inputs, fault),
    }
}
