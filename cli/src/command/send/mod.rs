//! `epzilla send`

use super::Verdict;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Send {}

impl Send {
    pub fn execute(self) -> Result<Verdict> {
        todo!()
    }
}
