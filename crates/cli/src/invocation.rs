//! How this process was started. Where an interpreter runs the programs, the operating system tells only of that.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, io};

static SCRIPT: OnceLock<Vec<OsString>> = OnceLock::new();

/// Runs the program for which a script stands, and gives its exit status. The first argument is the script's own path, and
/// the scripts of the other programs lie beside it.
pub fn run_script(arguments: Vec<OsString>) -> u8 {
    SCRIPT.get_or_init(|| arguments);
    crate::main_by_name()
}

pub fn arguments() -> Vec<OsString> {
    SCRIPT.get().cloned().unwrap_or_else(|| env::args_os().collect())
}

pub fn program() -> io::Result<PathBuf> {
    SCRIPT.get().and_then(|arguments| arguments.first()).map_or_else(env::current_exe, std::fs::canonicalize)
}
