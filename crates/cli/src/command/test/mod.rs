//! `epzilla test`: runs scenarios, which hold rules, events, clock steps and the alerts that they must give.
//!
//! `script` parses a file into tests, `timeline` turns each into inputs, `play` pushes those into a pipeline, and
//! `trial` compares. A test with `send late` is played by `late` instead, on the code of a running system.

pub mod cases;
mod cell;
mod compare;
mod late;
mod markdown;
mod page;
mod play;
mod records;
mod script;
mod table;
mod timeline;
mod trial;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::slice;

use epzilla_formats::write::printable;
use epzilla_sql::{Diagnostic, Source};

use super::Verdict;
use crate::console::{self, counted};
use crate::error::{Error, Result};
use crate::rules;
use page::Page;
use trial::Trial;

const MARKDOWN: &str = "md";

#[derive(clap::Args)]
pub struct Test {
    /// Scenario files, Markdown files with `scenario` blocks, or folders that are searched for *.scenario and *.md
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
}

#[derive(Default)]
struct Tally {
    passed: u64,
    failed: u64,
    /// The errors that kept tests from running.
    mistakes: u64,
    /// By file name. Tests that share rules also share their diagnostics, which are shown once.
    shown: HashSet<(String, Diagnostic)>,
}

impl Test {
    pub fn execute(self) -> Result<Verdict> {
        let mut tally = Tally::default();
        for path in &self.paths {
            let mut has_tests = false;
            for file in rules::files(slice::from_ref(path), &["scenario", MARKDOWN])? {
                has_tests |= tally.run(&file)?;
            }
            if !has_tests {
                let help = "write one in a .scenario file, or in a fenced `scenario` block of a Markdown file";
                return Err(Error::with_help(format!("{} holds no test", path.display()), help));
            }
        }
        console::note(format_args!("{} passed, {} failed", counted(tally.passed, "test"), tally.failed));
        match tally {
            Tally { mistakes: 1.., .. } => {
                Err(Error::new(format!("the scenarios have {}", counted(tally.mistakes, "error"))))
            }
            Tally { failed: 1.., .. } => Ok(Verdict::Failed),
            _ => Ok(Verdict::Passed),
        }
    }
}

impl Tally {
    /// Gives `false` for a Markdown file without scenarios.
    fn run(&mut self, file: &Path) -> Result<bool> {
        let source = rules::read(file)?;
        let page = Page::new(&source);
        let scripts = match script::parse(&page, rules::has_extension(file, MARKDOWN)) {
            Ok(scripts) => scripts,
            Err(mistakes) => {
                self.diagnose(mistakes, slice::from_ref(&source));
                return Ok(true);
            }
        };
        for script in &scripts {
            let trial = Trial::of(&page, script);
            let verdict = if trial.is_broken() {
                "ERROR"
            } else if trial.differences.is_empty() {
                self.passed += 1;
                "ok"
            } else {
                self.failed += 1;
                "FAILED"
            };
            let title = format!("{verdict:6} {} {}", page.place(script.at), script.name);
            let details = trial.differences.iter().map(|line| format!("\n  {}", printable(line)));
            match console::print(&details.fold(title.trim_end().to_owned(), |text, line| text + &line)) {
                // The exit status must tell of every test, also if nobody reads the report.
                Err(Error::OutputClosed) => {}
                outcome => outcome?,
            }
            self.diagnose(trial.diagnostics, &trial.sources);
        }
        Ok(!scripts.is_empty())
    }

    fn diagnose(&mut self, mut diagnostics: Vec<Diagnostic>, sources: &[Source]) {
        diagnostics.retain(|one| self.shown.insert((sources[one.span.file as usize].name.clone(), one.clone())));
        self.mistakes += diagnostics.iter().filter(|one| one.is_error()).count() as u64;
        console::diagnose(&diagnostics, sources);
    }
}
