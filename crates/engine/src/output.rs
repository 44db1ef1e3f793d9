//! What shards give back, and how several shards' output becomes one sequence.

use std::cmp::Ordering;

use epzilla_model::{Alert, Failure, Position};

/// Both lists are in log order.
#[derive(Debug, Default, PartialEq)]
pub struct Output {
    pub alerts: Vec<Alert>,
    pub failures: Vec<Failure>,
}

impl Output {
    /// About what an alert takes until it has left the node.
    pub const ROW_BYTES: usize = 400;

    pub fn len(&self) -> usize {
        self.alerts.len() + self.failures.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes from every part what is before `before`, which all the shards must have reached.
    pub fn merge(parts: &mut [Self], before: Position) -> Self {
        Self {
            alerts: merge(parts.iter_mut().map(|part| &mut part.alerts), |alert| alert.position < before, Alert::order),
            failures: merge(
                parts.iter_mut().map(|part| &mut part.failures),
                |row| row.position < before,
                Failure::order,
            ),
        }
    }
}

fn merge<'a, T: 'a>(
    parts: impl Iterator<Item = &'a mut Vec<T>>,
    ready: impl Fn(&T) -> bool,
    order: impl Fn(&T, &T) -> Ordering,
) -> Vec<T> {
    let (mut merged, mut runs) = (Vec::new(), 0);
    for part in parts {
        let count = part.partition_point(&ready);
        runs += usize::from(count > 0);
        merged.extend(part.drain(..count));
    }
    if runs > 1 {
        // The stable sort finds the sorted runs and only merges them.
        merged.sort_by(order);
    }
    merged
}
