//! `epzilla status`

use super::Verdict;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Status {}

impl Status {
    pub fn execute(self) -> Result<Verdict> {
        todo!()
    }
}
