//! `epzilla up`

use super::Verdict;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Up {}

impl Up {
    pub fn execute(self) -> Result<Verdict> {
        todo!()
    }
}
