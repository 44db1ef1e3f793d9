//! `epzilla explain`: shows what the engine makes of the rules.

use std::io::{self, BufWriter, Write};

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};
use crate::rules::Rules;

#[derive(clap::Args)]
pub struct Explain {
    #[command(flatten)]
    rules: Rules,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub fn execute(self) -> Result<Verdict> {
        let explanation = epzilla_engine::explain(&self.rules.compile()?.program);
        if self.json {
            let mut out = BufWriter::new(io::stdout().lock());
            let written = serde_json::to_writer_pretty(&mut out, &explanation).map_err(io::Error::from);
            written.and_then(|()| writeln!(out)).and_then(|()| out.flush()).map_err(Error::of_stdout)?;
        } else {
            console::print(&explanation.to_string())?;
        }
        Ok(Verdict::Passed)
    }
}
