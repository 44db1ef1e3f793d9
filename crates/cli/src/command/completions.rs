//! `epzilla completions`: prints what a shell needs to complete commands and flags.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Verdict;
use crate::console;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<Verdict> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Arguments::command(), "epzilla", &mut script);
        String::from_utf8_lossy(&script).lines().try_for_each(console::print).map(|()| Verdict::Passed)
    }
}
