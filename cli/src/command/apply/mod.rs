//! `epzilla apply`

use super::Verdict;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Apply {}

impl Apply {
    pub fn execute(self) -> Result<Verdict> {
        todo!()
    }
}
