//! `epzilla tail`

use super::Verdict;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Tail {}

impl Tail {
    pub fn execute(self) -> Result<Verdict> {
        todo!()
    }
}
