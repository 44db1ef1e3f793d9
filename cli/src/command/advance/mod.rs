//! `epzilla advance`

use super::Verdict;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Advance {}

impl Advance {
    pub fn execute(self) -> Result<Verdict> {
        todo!()
    }
}
