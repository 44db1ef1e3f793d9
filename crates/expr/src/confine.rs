//! Finds the keys that a condition spells out, so that rows can be fetched and need not be searched.

use epzilla_model::Value;

use crate::{Comparison, Expr, MAX_NODES};

impl Expr {
    /// All the values that `columns` can have together in a row that meets this condition. `None` if it leaves one of
    /// them open.
    pub fn confines(&self, columns: &[usize]) -> Option<Vec<Vec<Value>>> {
        let is_it = |expr: &Self| matches!((expr, columns), (Self::Column(read), [column]) if read == column);
        match self {
            Self::Compare(Comparison::Equal, sides) => {
                let [a, b] = &**sides;
                let (_, constant) = [(a, b), (b, a)].into_iter().find(|(column, _)| is_it(column))?;
                Some(vec![vec![constant.as_literal()?.clone()]])
            }
            Self::In(column, list) if is_it(column) => Some(list.iter().map(|value| vec![value.clone()]).collect()),
            Self::Or(terms) => terms.iter().try_fold(Vec::new(), |mut all, term| {
                all.extend(term.confines(columns)?);
                Some(all)
            }),
            Self::And(terms) => terms.iter().find_map(|term| term.confines(columns)).or_else(|| self.combines(columns)),
            _ => None,
        }
    }

    /// For several columns, each of which it confines on its own.
    fn combines(&self, columns: &[usize]) -> Option<Vec<Vec<Value>>> {
        if columns.len() < 2 {
            return None;
        }
        columns.iter().try_fold(vec![Vec::new()], |starts: Vec<Vec<Value>>, &column| {
            let ends = self.confines(&[column]).filter(|ends| starts.len() * ends.len() <= MAX_NODES)?;
            Some(starts.iter().flat_map(|start| ends.iter().map(move |end| [&start[..], end].concat())).collect())
        })
    }
}
