//! What one window function remembers of a partition. It is asked about the rows in their order.

use std::collections::VecDeque;

use epzilla_expr::add_months;
use epzilla_model::{Interval, Time, Value};
use epzilla_sql::plan::{Aggregate, Extent, FramedFunction};
use serde::{Deserialize, Serialize};

use crate::aggregate::{self, Moving, Outcome, Partial};

/// Where a row stands in its partition.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub row: i64,
    /// Peers have the same.
    pub group: i64,
    pub time: Time,
}

#[derive(Serialize, Deserialize)]
pub enum Memory {
    Frame(Box<Frame>),
    /// The values that count, each with the number of its row.
    Values(VecDeque<(i64, Value)>),
    Nothing,
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    moving: Moving,
    ends: [i64; 2],
    /// A month before 31 March at 08:00 is earlier than a month before 30 March at 23:00, since both are 28 February.
    /// So a frame in months can move back within a day, and is then built again from these.
    inputs: Option<VecDeque<(i64, Partial)>>,
    /// The result between `ends`, until another row comes.
    known: Option<Value>,
    /// Whether the latest answer had to be worked out.
    is_fresh: bool,
}

impl Place {
    fn within(self, extent: Extent) -> i64 {
        match extent {
            Extent::Rows(_) => self.row,
            Extent::Groups(_) => self.group,
            Extent::Time(_) => self.time.0,
        }
    }

    /// Of this row's frame.
    fn ends(self, extent: Extent) -> [i64; 2] {
        let moved = |by: Interval| add_months(self.time, by.months).map_or(i64::MIN, |time| time.plus(by.micros).0);
        let [first, last] = match extent {
            Extent::Rows(ends) | Extent::Groups(ends) => ends.map(|end| Some(self.within(extent).saturating_add(end?))),
            Extent::Time(ends) => ends.map(|end| end.map(moved)),
        };
        [first.unwrap_or(i64::MIN), last.unwrap_or(i64::MAX)]
    }
}

fn moving(aggregate: &Aggregate, extent: Extent) -> Moving {
    Moving::new(
        aggregate,
        !matches!(extent, Extent::Rows([None, _]) | Extent::Groups([None, _]) | Extent::Time([None, _])),
        false,
    )
}

impl Memory {
    pub fn new(function: &FramedFunction) -> Self {
        match function {
            FramedFunction::Aggregate(aggregate, extent) => {
                let has_months =
                    matches!(extent, Extent::Time(ends) if ends.iter().flatten().any(|end| end.months != 0));
                let inputs = has_months.then(VecDeque::new);
                Self::Frame(Box::new(Frame {
                    moving: moving(aggregate, *extent),
                    ends: [i64::MIN; 2],
                    inputs,
                    known: None,
                    is_fresh: false,
                }))
            }
            FramedFunction::Neighbour { .. } => Self::Values(VecDeque::new()),
            FramedFunction::DenseRank => Self::Nothing,
        }
    }

    pub fn take(&mut self, function: &FramedFunction, place: Place, row: &[Value]) {
        match (self, function) {
            (Self::Frame(frame), FramedFunction::Aggregate(aggregate, extent)) => {
                let Some(input) = aggregate::input(aggregate, row) else { return };
                frame.known = None;
                frame.inputs.iter_mut().for_each(|inputs| inputs.push_back((place.within(*extent), input.clone())));
                frame.moving.push(aggregate, place.within(*extent), &mut { input }, i64::MIN);
            }
            (Self::Values(values), &FramedFunction::Neighbour { column, ignore_nulls, .. })
                if !(ignore_nulls && row[column].is_null()) =>
            {
                values.push_back((place.row, row[column].clone()));
            }
            _ => {}
        }
    }

    /// The result for a row, unless it depends on rows after `seen`. That is `None` when no more will come.
    pub fn answer(
        &mut self,
        function: &FramedFunction,
        place: Place,
        row: &[Value],
        seen: Option<Place>,
    ) -> Option<Outcome> {
        match (self, function) {
            (Self::Frame(frame), FramedFunction::Aggregate(aggregate, extent)) => {
                let ends = place.ends(*extent);
                seen.is_none_or(|seen| ends[1] <= seen.within(*extent)).then(|| frame.result(aggregate, *extent, ends))
            }
            (Self::Values(values), &FramedFunction::Neighbour { offset, default, .. }) => {
                let count = usize::try_from(offset.unsigned_abs()).unwrap_or(usize::MAX);
                let found = if offset < 0 {
                    let before = values.partition_point(|(number, _)| *number < place.row);
                    values.drain(..before.saturating_sub(count));
                    values.front().filter(|_| before >= count)
                } else {
                    values.drain(..values.partition_point(|(number, _)| *number <= place.row));
                    Some(values.get(count - 1)).filter(|found| found.is_some() || seen.is_none())?
                };
                Some(Ok(found
                    .map(|(_, value)| value)
                    .or(default.map(|column| &row[column]))
                    .cloned()
                    .unwrap_or_default()))
            }
            _ => Some(Ok(Value::BigInt(place.group + 1))),
        }
    }

    pub fn is_fresh(&self) -> bool {
        matches!(self, Self::Frame(frame) if frame.is_fresh)
    }

    pub fn held(&self) -> usize {
        match self {
            Self::Frame(frame) => frame.moving.held() + frame.inputs.as_ref().map_or(0, VecDeque::len),
            Self::Values(values) => values.len(),
            Self::Nothing => 0,
        }
    }
}

impl Frame {
    fn result(&mut self, aggregate: &Aggregate, extent: Extent, [first, last]: [i64; 2]) -> Outcome {
        let known = self.known.clone().filter(|_| self.ends == [first, last]);
        self.is_fresh = known.is_none();
        if let Some(known) = known {
            return Ok(known);
        }
        if let Some(inputs) = &mut self.inputs {
            if first < self.ends[0] || last < self.ends[1] {
                self.moving = moving(aggregate, extent);
                inputs
                    .iter()
                    .for_each(|(place, input)| self.moving.push(aggregate, *place, &mut input.clone(), i64::MIN));
            }
            inputs.drain(..inputs.partition_point(|(place, _)| *place < first.saturating_sub(epzilla_model::DAY)));
        }
        self.ends = [first, last];
        self.moving.slide(aggregate, first, last);
        let outcome = self.moving.result(aggregate);
        self.known = outcome.clone().ok();
        outcome
    }
}
