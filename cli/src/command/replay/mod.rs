//! `epzilla replay`

use super::Verdict;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Replay {}

impl Replay {
    pub fn execute(self) -> Result<Verdict> {
        todo!()
    }
}
