//! Text for people. Names and values come from files, so all of it is made safe for a terminal here.
//!
//! A failure to write to standard error is ignored: there is nowhere left to report it.

use std::env;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use epzilla_formats::write::printable;
pub use epzilla_model::words::counted;
use epzilla_sql::{Diagnostic, Source};

use crate::error::{Error, Result};

/// One line on standard error.
pub fn note(line: impl Display) {
    _ = io::stderr().write_all(format!("{}\n", printable(&line.to_string())).as_bytes());
}

/// Diagnostics that the system has rendered.
pub fn rendered(diagnostics: &str) {
    diagnostics.trim_end().lines().for_each(note);
    note("");
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

pub fn diagnose(diagnostics: &[Diagnostic], sources: &[Source]) {
    if !diagnostics.is_empty() {
        let wanted = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let text = epzilla_sql::render(diagnostics, sources, wanted && io::stderr().is_terminal());
        _ = writeln!(io::stderr(), "{text}");
    }
}

/// Any number of lines on standard output.
pub fn print(text: &str) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = text.lines().try_for_each(|line| writeln!(out, "{}", printable(line)));
    written.and_then(|()| out.flush()).map_err(Error::of_stdout)
}
