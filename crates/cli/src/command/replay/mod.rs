//! `epzilla replay`: works on a dispatcher's folder without a running system, and changes nothing in it.

mod archive;
mod backtest;
mod folder;
mod recompute;
mod restore;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use epzilla_alerts::Renderer;
use epzilla_catalog::Derived;
use epzilla_dispatcher::offline::Folder;
use epzilla_model::Name;
use epzilla_node::compute::Scope;
use epzilla_protocol::output::Record;

use self::recompute::{Tally, Waiting};
use super::Verdict;
use crate::console::{self, counted};
use crate::error::{Error, Result};
use folder::failed;

const BUFFER_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Replay {
    /// A dispatcher's data folder
    #[arg(value_name = "DATA_DIR")]
    data: PathBuf,

    /// Print the rejects in place of the alerts
    #[arg(long, conflicts_with_all = ["triggers", "verify", "restore"])]
    rejects: bool,

    /// Print the definitions as SQL
    #[arg(long, group = "mode")]
    triggers: bool,

    /// Run these views and triggers over the retained events, in place of the system's
    #[arg(long, value_name = "RULES", num_args = 1.., group = "mode")]
    rules: Vec<PathBuf>,

    /// Check every checksum, and exit with 1 on damage
    #[arg(long, group = "mode")]
    verify: bool,

    /// Found a new system in this empty or new folder, for `epzilla up --dir DIR`
    #[arg(long, value_name = "DIR", group = "mode")]
    restore: Option<PathBuf>,

    /// Leave out this view or trigger, and all that reads it. May be repeated
    #[arg(long, value_name = "NAME", conflicts_with_all = ["triggers", "verify", "rules"])]
    without: Vec<String>,
}

impl Replay {
    pub fn execute(self) -> Result<Verdict> {
        folder::expect_dispatchers(&self.data)?;
        if self.verify {
            return Ok(verify(&self.data));
        }
        let folder = folder::open(&self.data)?;
        let tally = if let Some(target) = &self.restore {
            restore::restore(&folder, self.own_scope(&folder)?, &self.data, target)?
        } else if self.triggers {
            print_definitions(&folder)?;
            Tally::default()
        } else {
            self.print_records(&folder)?
        };
        folder::warn_of_doubt(&folder)?;
        Ok(if tally.is_partial { Verdict::Failed } else { Verdict::Passed })
    }

    /// A name that the log never has is refused at once, since the trigger that was meant may not let the replay end.
    fn own_scope(&self, folder: &Folder) -> Result<Scope> {
        if self.without.is_empty() {
            return Ok(Scope::All);
        }
        let names: BTreeSet<_> = self.without.iter().map(|name| Name::new(name)).collect();
        let (mut unseen, mut replay) = (names.clone(), folder.replay().map_err(failed)?);
        loop {
            unseen.retain(|name| replay.catalog().get::<Derived>(name).is_none());
            let Some(name) = unseen.first() else { return Ok(Scope::AllBut(names)) };
            if replay.next().transpose().map_err(failed)?.is_none() {
                let message = format!("the retained log has no view or trigger `{name}`");
                return Err(Error::with_help(message, "--triggers prints the definitions"));
            }
        }
    }

    fn print_records(&self, folder: &Folder) -> Result<Tally> {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
        let (mut renderer, mut lines) = (Renderer::default(), Vec::new());
        let print = |records: Vec<Record>| {
            lines.clear();
            for record in records.iter().filter(|record| record.item.is_reject() == self.rejects) {
                renderer.write(&record.item, None, &mut lines).map_err(failed)?;
                lines.push(b'\n');
            }
            out.write_all(&lines).map_err(Error::of_stdout)
        };
        let tally = match &self.rules[..] {
            [] => recompute::all_retained(folder, self.own_scope(folder)?, Waiting::Stay, print)?.tally,
            rules => backtest::run(folder, rules, print)?,
        };
        out.flush().map_err(Error::of_stdout)?;
        console::note(tally);
        Ok(tally)
    }
}

/// Except to a terminal they go byte for byte, so that applying them changes nothing.
fn print_definitions(folder: &Folder) -> Result<()> {
    let (text, mut out) = (epzilla_definitions::dump(folder::at_its_end(folder)?.catalog()), io::stdout().lock());
    if out.is_terminal() {
        return console::print(&text);
    }
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(Error::of_stdout)
}

fn verify(data: &Path) -> Verdict {
    match folder::open(data).and_then(|folder| folder.verify().map_err(failed)) {
        Ok(read) => {
            let (records, checkpoints) = (counted(read.entries, "log record"), counted(read.checkpoints, "checkpoint"));
            console::note(format_args!("ok: {records}, {checkpoints} with {}", counted(read.parts, "part")));
            Verdict::Passed
        }
        Err(damage) => {
            Error::with_help(damage.to_string(), "use another dispatcher's folder, or a backup").report();
            Verdict::Failed
        }
    }
}
