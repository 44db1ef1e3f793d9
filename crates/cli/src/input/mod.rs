//! The `--input` arguments: matched with their streams and tables, opened, and checked before any event is read.

mod bytes;
mod options;

use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

pub use bytes::{Bytes, wait_for_closed_output};
use epzilla_model::{Name, Schema};
use epzilla_pipeline::Inputs;
use epzilla_sql::{Program, did_you_mean};
pub use options::{EndAction, RunOptions};

use crate::error::{Error, Result};
use crate::report::Gauge;

const NAMES_LISTED: usize = 10;

#[derive(Clone)]
pub struct InputArgument {
    pub name: Name,
    file: PathBuf,
}

impl FromStr for InputArgument {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let parts = text.split_once('=').filter(|(name, file)| !name.is_empty() && !file.is_empty());
        let (name, file) = parts.ok_or("name the stream or table, then the file, as in scans=scans.csv")?;
        Ok(Self { name: name.into(), file: file.into() })
    }
}

impl InputArgument {
    pub fn new(name: Name, file: PathBuf) -> Self {
        Self { name, file }
    }

    /// `None` for standard input.
    pub fn path(&self) -> Option<&Path> {
        Some(&*self.file).filter(|&file| file != Path::new("-"))
    }
}

/// `given_as` says in a message how the name was passed.
pub fn schema_named<'a>(program: &'a Program, name: &Name, given_as: &str) -> Result<&'a Arc<Schema>> {
    program.schema(name).ok_or_else(|| {
        let names: Vec<_> = program.schemas.iter().map(|schema| schema.name.as_str()).collect();
        let help = match did_you_mean(name.as_str(), &names) {
            Some(near) => format!("did you mean {near}?"),
            None if names.is_empty() => "declare it with CREATE STREAM".into(),
            None if names.len() > NAMES_LISTED => format!("they declare {}, ...", names[..NAMES_LISTED].join(", ")),
            None => format!("they declare {}", names.join(", ")),
        };
        Error::with_help(format!("{given_as} {name}: the rules have no stream or table of that name"), help)
    })
}

/// With one schema for each argument. If they `feed_output`, live inputs end when standard output is closed.
pub fn open(schemas: &[&Arc<Schema>], arguments: &[InputArgument], feed_output: bool) -> Result<(Inputs, Gauge)> {
    if arguments.iter().filter(|argument| argument.path().is_none()).count() > 1 {
        let message = "standard input (-) can be read only once";
        return Err(Error::with_help(message, "give the other inputs a file or a named pipe"));
    }
    // A pipe may be slow to give its header, and a missing file should be reported before that wait.
    let open = |argument: &InputArgument| {
        let file = argument.path().map_or("<stdin>".into(), |path| path.display().to_string());
        let mut bytes = Bytes::open(argument.path()).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound if file.contains(['*', '?']) => Error::with_help(
                format!("cannot read {file}: {cause}"),
                format!("patterns are not expanded; repeat --input {}=FILE for each file", argument.name),
            ),
            _ => Error::of_read(&file, cause.into()),
        })?;
        bytes.feeds_output = feed_output;
        Ok((file, bytes))
    };
    let opened = arguments.iter().map(open).collect::<Result<Vec<_>>>()?;
    let (mut inputs, typed) = (Inputs::default(), opened.iter().any(|(_, bytes)| bytes.is_terminal()));
    for (((file, bytes), schema), argument) in opened.into_iter().zip(schemas).zip(arguments) {
        let size = bytes.size;
        inputs.add_reader(schema, &file, argument.path(), Box::new(bytes), size)?;
    }
    let gauge = Gauge { monitor: inputs.monitor(), size: inputs.size(), typed };
    Ok((inputs, gauge))
}
