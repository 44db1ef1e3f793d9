//! `epzilla infer`: prints a `CREATE STREAM` that reads a file, and the command to try next.

use std::path::{Path, PathBuf};

use epzilla_formats::infer::{self, names, statement};

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};
use crate::input::Bytes;

#[derive(clap::Args)]
pub struct Infer {
    /// A CSV, JSON, Parquet or log file, which may be compressed, or - for standard input. It is read to its end
    file: PathBuf,

    /// The stream's name [default: the file's]
    #[arg(long)]
    name: Option<String>,
}

impl Infer {
    pub fn execute(self) -> Result<Verdict> {
        let path = Some(&*self.file).filter(|&file| file != Path::new("-"));
        let stream = match self.name {
            Some(name) if epzilla_sql::is_plain_name(&name) => name,
            Some(name) => {
                let help = format!("use letters, digits and _, and no keyword: try {}", names::stream(&name));
                return Err(Error::with_help(format!("--name {name}: that cannot be a name without quotes"), help));
            }
            None => names::stream(&path.and_then(Path::file_name).unwrap_or_default().to_string_lossy()),
        };
        let file = self.file.to_string_lossy();
        let shown = if path.is_some() { &file } else { "<stdin>" };
        if path.is_some_and(Path::is_dir) {
            return Err(Error::with_help(format!("{shown} is a folder"), "pass one of its files"));
        }
        let bytes = Bytes::open(path).map_err(|cause| Error::of_read(shown, cause.into()))?;
        let sketch = infer::infer(Box::new(bytes)).map_err(|cause| Error::of_read(shown, cause))?;
        sketch.doubts.iter().for_each(|doubt| console::warn(format_args!("{shown}: {doubt}")));
        console::print(&statement::write(&sketch, &stream, &file))?;
        Ok(Verdict::Passed)
    }
}
