//! The `--rejects` file: one JSON line for each reject.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use epzilla_formats::write::json;
use epzilla_pipeline::{Record, Reject};
use same_file::Handle;

use crate::error::{Error, Result};
use crate::input::InputArgument;

pub struct RejectsFile {
    path: PathBuf,
    file: BufWriter<File>,
    line: Vec<u8>,
}

impl RejectsFile {
    /// Refuses, before it changes anything, a file that the run also reads or prints to.
    pub fn create(path: &Path, rules: &[PathBuf], inputs: &[InputArgument]) -> Result<Self> {
        let help = "give --rejects a file of its own";
        if path == Path::new("-") {
            return Err(Error::with_help("standard output is for alerts, so --rejects cannot be -", help));
        }
        if let Some(role) = other_role(path, rules, inputs) {
            return Err(Error::with_help(
                format!("--rejects would overwrite {}, which is {role}", path.display()),
                help,
            ));
        }
        let file = File::create(path).map_err(|cause| cannot_write(path, cause))?;
        Ok(Self { path: path.into(), file: BufWriter::new(file), line: Vec::new() })
    }

    pub fn write(&mut self, reject: &Reject) -> Result<()> {
        self.line.clear();
        write_reject(reject, &mut self.line);
        self.file.write_all(&self.line).map_err(|cause| cannot_write(&self.path, cause))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file.flush().map_err(|cause| cannot_write(&self.path, cause))
    }
}

/// Appends one line.
pub fn write_reject(reject: &Reject, line: &mut Vec<u8>) {
    let (role, name) = reject.subject();
    _ = write!(line, "{{\"reason\":\"{}\"", reject.reason);
    for (key, text) in [("message", &*reject.message), (role, name.as_str()), ("file", &reject.input.label)] {
        _ = write!(line, ",\"{key}\":");
        json::string(text, line);
    }
    _ = write!(line, ",\"line\":{},\"record\":", reject.line);
    write_json(&reject.record, line);
    line.extend_from_slice(b"}\n");
}

pub(super) fn write_json(record: &Record, out: &mut Vec<u8>) {
    match record {
        Record::Text(text) => json::string(text, out),
        Record::Row(row) => json::object(row.iter().map(|(name, value)| (name, value)), out, json::value),
    }
}

fn cannot_write(path: &Path, cause: std::io::Error) -> Error {
    Error::cannot(format_args!("write the rejects to {}", path.display()), cause)
}

/// What else the file at `path` is to this run, under any name or link.
fn other_role(path: &Path, rules: &[PathBuf], inputs: &[InputArgument]) -> Option<&'static str> {
    // Only a regular file has content to lose, and opening a named pipe could wait for ever.
    let identity = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let target = Some(identity(path)?);
    let is_input = |input: &InputArgument| input.path().map_or_else(|| Handle::stdin().ok(), identity) == target;
    if inputs.iter().any(is_input) {
        Some("an input")
    } else if rules.iter().any(|file| identity(file) == target) {
        Some("a rules file")
    } else {
        (Handle::stdout().ok() == target).then_some("where the alerts go")
    }
}
