//! The aggregates of a subquery, over the matches of one row.

use epzilla_expr::{Fault, Row};
use epzilla_model::Value;
use epzilla_sql::plan::Summary;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Accumulator;

#[derive(Serialize, Deserialize)]
pub struct Totals(Box<[Accumulator]>);

impl Totals {
    pub fn new(summary: &Summary) -> Self {
        Self(summary.aggregates.iter().map(Accumulator::new).collect())
    }

    pub fn add(&mut self, summary: &Summary, pair: Row) -> Result<(), Fault> {
        let inputs: SmallVec<[Value; 4]> =
            summary.inputs.iter().map(|input| input.eval(pair)).collect::<Result<_, _>>()?;
        for (aggregate, accumulator) in summary.aggregates.iter().zip(&mut self.0) {
            super::input(aggregate, &inputs).into_iter().for_each(|input| accumulator.add(aggregate, &input));
        }
        Ok(())
    }

    pub fn append_to(&self, summary: &Summary, row: &mut Vec<Value>) -> Result<(), Fault> {
        for (aggregate, accumulator) in summary.aggregates.iter().zip(&self.0) {
            accumulator.append_result(aggregate, row).map_err(Fault::new)?;
        }
        Ok(())
    }

    pub fn held(&self) -> usize {
        self.0.iter().map(Accumulator::held).sum()
    }
}
