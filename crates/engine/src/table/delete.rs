//! Deletes a table's rows by a condition, without reading all of them where it can.

use std::collections::BTreeMap;
use std::sync::Arc;

use epzilla_expr::Expr;
use epzilla_model::{Failure, Formula, Origin, Position, Rank, Reason, Value};
use epzilla_sql::plan::TableIndex;

use super::Table;
use super::index::Index;
use super::rows::Fact;

/// Making an index takes about as long as so many scans.
const SCANS_BEFORE_INDEX: usize = 3;

/// The deletes of one change that name values of a column which is not the primary key.
#[derive(Default)]
pub struct Scans(BTreeMap<usize, ColumnScans>);

#[derive(Default)]
struct ColumnScans {
    count: usize,
    index: Option<usize>,
}

impl Table {
    pub(super) fn delete(&mut self, condition: &Formula, position: Position) -> Option<Failure> {
        self.count_scan(condition);
        let mut doomed = Vec::new();
        for fact in self.candidates(condition) {
            match condition.holds(fact.values) {
                Ok(holds) => doomed.extend(holds.then_some(fact.number)),
                Err(cause) => return Some(self.failure(fact, &cause, position)),
            }
        }
        self.remove(&doomed);
        None
    }

    /// The rows on which a condition must be tried, in order.
    pub(super) fn candidates(&self, condition: &Formula) -> Box<dyn Iterator<Item = Fact<'_>> + '_> {
        let by_column = |(column, scans): (&usize, &ColumnScans)| Some((scans.index?, condition.keys(&[*column])?));
        let by_key = self.primary_keys(condition).map(|keys| (0, keys));
        let Some((index, keys)) = by_key.or_else(|| self.scans.0.iter().find_map(by_column)) else {
            return Box::new(self.rows.starting_at(0));
        };
        let found = keys.iter().flat_map(|key| self.indexes[index].0.find(&self.rows, Some(key), None));
        Box::new(found.map(|it| (it.number, it)).collect::<BTreeMap<_, _>>().into_values())
    }

    fn primary_keys(&self, condition: &Formula) -> Option<Vec<Vec<Value>>> {
        condition.keys(&self.rows.key).filter(|_| !self.rows.key.is_empty())
    }

    fn count_scan(&mut self, condition: &Formula) {
        let column = (0..self.rows.width).find(|column| condition.keys(&[*column]).is_some());
        let Some(column) = column.filter(|_| self.primary_keys(condition).is_none()) else { return };
        let scans = self.scans.0.entry(column).or_default();
        scans.count += 1;
        if scans.count > SCANS_BEFORE_INDEX && scans.index.is_none() {
            let plan = TableIndex {
                table: self.signature.name.clone(),
                filter: Expr::TRUE,
                keys: vec![Expr::Column(column)],
                span: None,
            };
            scans.index = Some(self.indexes.insert((Arc::new(Index::of(plan.into(), true, &self.rows)), 1)));
        }
    }

    pub(super) fn end_scans(&mut self) {
        let indexes = std::mem::take(&mut self.scans.0).into_values().filter_map(|scans| scans.index);
        indexes.for_each(|index| _ = self.indexes.remove(index));
    }

    fn failure(&self, fact: Fact, cause: &str, position: Position) -> Failure {
        Failure {
            position,
            definition: self.signature.clone(),
            rank: Rank::default(),
            reason: Reason::Error,
            message: format!("DELETE removed nothing: {cause}"),
            origin: Origin::default(),
            row: self.signature.columns.iter().cloned().zip(fact.values.iter().cloned()).collect(),
        }
    }
}
