//! The `--input` arguments: matched with their streams and tables, opened, and checked before any event is read.

use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use epzilla_formats::{ReadError, Reader};
use epzilla_model::{Name, Schema};
use epzilla_sql::{Program, did_you_mean};

use super::bytes::{Bytes, Meter};
use super::report::Gauge;
use crate::error::{Error, Result};

const NAMES_LISTED: usize = 10;

#[derive(Clone)]
pub struct InputArgument {
    name: Name,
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

    fn schema<'a>(&self, program: &'a Program) -> Result<&'a Arc<Schema>> {
        program.schema(&self.name).ok_or_else(|| {
            let names: Vec<_> = program.schemas.iter().map(|schema| schema.name.as_str()).collect();
            let help = match did_you_mean(self.name.as_str(), &names) {
                Some(near) => format!("did you mean {near}?"),
                None if names.is_empty() => "declare it with CREATE STREAM".into(),
                None if names.len() > NAMES_LISTED => format!("they declare {}, ...", names[..NAMES_LISTED].join(", ")),
                None => format!("they declare {}", names.join(", ")),
            };
            Error::with_help(format!("--input {}: the rules have no stream or table of that name", self.name), help)
        })
    }
}

/// What messages say of an input. `Origin::input` is an index into a list of these.
pub struct SourceInfo {
    pub schema: Arc<Schema>,
    pub file: String,
    /// What `Origin::line` counts.
    unit: &'static str,
}

impl SourceInfo {
    /// Of a file that has not been looked into.
    pub(super) fn of_lines(schema: Arc<Schema>, path: &Path) -> Self {
        Self { schema, file: path.display().to_string(), unit: "line" }
    }

    pub fn place(&self, line: u64) -> String {
        match self.unit {
            "line" => format!("{}:{line}", self.file),
            unit => format!("{}, {unit} {line}", self.file),
        }
    }
}

pub fn kind(schema: &Schema) -> &'static str {
    if schema.is_table() { "table" } else { "stream" }
}

pub fn read_error(file: &str, cause: ReadError) -> Error {
    match cause {
        ReadError::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Error::OutputClosed,
        cause => Error::cannot(format_args!("read {file}"), cause),
    }
}

/// All inputs of a run, in the order of the arguments.
pub struct Inputs {
    sources: Arc<[SourceInfo]>,
    /// Each with its size, if it is a regular file.
    pub(super) readers: Vec<(Reader, Option<u64>)>,
    meter: Meter,
    typed: bool,
}

impl Inputs {
    pub fn open(program: &Program, arguments: &[InputArgument]) -> Result<Self> {
        let schemas = arguments.iter().map(|argument| argument.schema(program)).collect::<Result<Vec<_>>>()?;
        Self::open_as(schemas, arguments, true)
    }

    /// With one schema for each argument. If they `feed_output`, live inputs end when standard output is closed.
    pub(super) fn open_as(schemas: Vec<&Arc<Schema>>, arguments: &[InputArgument], feed_output: bool) -> Result<Self> {
        if arguments.iter().filter(|argument| argument.path().is_none()).count() > 1 {
            let message = "standard input (-) can be read only once";
            return Err(Error::with_help(message, "give the other inputs a file or a named pipe"));
        }
        // A pipe may be slow to give its header, and a missing file should be reported before that wait.
        let meter = Meter::default();
        let open = |argument: &InputArgument| {
            let file = argument.path().map_or("<stdin>".into(), |path| path.display().to_string());
            let mut bytes = Bytes::open(argument.path(), meter.clone()).map_err(|cause| match cause.kind() {
                io::ErrorKind::NotFound if file.contains(['*', '?']) => Error::with_help(
                    format!("cannot read {file}: {cause}"),
                    format!("patterns are not expanded; repeat --input {}=FILE for each file", argument.name),
                ),
                _ => read_error(&file, cause.into()),
            })?;
            bytes.feeds_output = feed_output;
            Ok((file, bytes))
        };
        let opened = arguments.iter().map(open).collect::<Result<Vec<_>>>()?;
        let typed = opened.iter().any(|(_, bytes)| bytes.is_terminal());
        let (mut sources, mut readers) = (Vec::new(), Vec::new());
        for ((((file, bytes), schema), argument), id) in opened.into_iter().zip(schemas).zip(arguments).zip(0..) {
            let size = bytes.size;
            let mut reader =
                Reader::open(Box::new(bytes), schema.clone(), id).map_err(|cause| read_error(&file, cause))?;
            if let Some(name) = argument.path().and_then(Path::file_name) {
                reader = reader.with_file_name(&name.to_string_lossy());
            }
            sources.push(SourceInfo { schema: schema.clone(), file, unit: reader.unit() });
            readers.push((reader, size));
        }
        Ok(Self { sources: sources.into(), readers, meter, typed })
    }

    pub fn sources(&self) -> Arc<[SourceInfo]> {
        self.sources.clone()
    }

    /// The bytes in all inputs. `None` if one is live.
    pub fn size(&self) -> Option<u64> {
        self.readers.iter().map(|(_, size)| *size).sum()
    }

    pub fn gauge(&self) -> Gauge {
        Gauge { meter: self.meter.clone(), size: self.size(), typed: self.typed }
    }
}
