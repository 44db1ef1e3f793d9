//! From the `RULES` of a command line to a checked program.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use epzilla_model::read::{NotText, document};
use epzilla_sql::{Program, Source};
use walkdir::{DirEntry, WalkDir};

use crate::console::{self, counted};
use crate::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Rules {
    /// SQL files, or folders that are searched for *.sql
    #[arg(value_name = "RULES", required_unless_present = "queries")]
    paths: Vec<PathBuf>,

    /// A query to use in place of the triggers, which it may read. May be repeated
    #[arg(short = 'e', long = "query", value_name = "SQL", allow_hyphen_values = true)]
    queries: Vec<String>,
}

pub struct Compiled {
    pub program: Program,
    pub files: Vec<PathBuf>,
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.queries.is_empty()
    }

    /// Shows every warning and error on standard error.
    pub fn compile(&self) -> Result<Compiled> {
        let files = files(&self.paths, &["sql"])?;
        let mut sources = files.iter().map(|file| read(file)).collect::<Result<Vec<_>>>()?;
        sources.extend(typed("query", &self.queries));
        let (rules, queries) = sources.split_at(files.len());
        let compiled = epzilla_sql::compile_with(rules, queries, Some(&epzilla_connectors::Registry));
        console::diagnose(compiled.as_ref().map_or_else(|all| all, |program| &program.warnings), &sources);
        compiled.map(|program| Compiled { program, files }).map_err(|diagnostics| {
            let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
            Error::new(format!("the rules have {}", counted(errors as u64, "error")))
        })
    }
}

/// Texts from the command line, each with a name for its diagnostics.
pub fn typed(noun: &str, texts: &[String]) -> impl Iterator<Item = Source> {
    texts.iter().zip(1..).map(move |(text, nth)| {
        let name = if nth == 1 { format!("<{noun}>") } else { format!("<{noun} {nth}>") };
        Source { name, text: text.clone() }
    })
}

/// In the order of `paths`, and by name within a folder. A file that is named twice counts once.
pub fn files(paths: &[PathBuf], extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() { files.extend(search(path, extensions)?) } else { files.push(path.clone()) }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));
    Ok(files)
}

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Skips hidden files and folders, where editors and mounted volumes keep copies.
fn search(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_wanted = |path: &Path| extensions.iter().any(|extension| has_extension(path, extension));
    let visible = |entry: &DirEntry| entry.depth() == 0 || !is_hidden(entry.path());
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible) {
        match entry {
            Ok(entry) if !entry.file_type().is_dir() && is_wanted(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error)
                if error.loop_ancestor().is_some() || error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            Err(error) => return Err(Error::cannot(format_args!("search {}", folder.display()), error)),
        }
    }
    if files.is_empty() {
        return Err(Error::new(format!("the folder {} holds no .{} file", folder.display(), extensions[0])));
    }
    Ok(files)
}

pub fn read(path: &Path) -> Result<Source> {
    let name = path.display().to_string();
    if is_data(path) && path.exists() {
        let help = format!("put --input NAME= before each data file; `epzilla infer {name}` writes rules that read it");
        return Err(Error::with_help(format!("{name} holds data, but stands among the rules"), help));
    }
    let mut bytes = Vec::new();
    if let Err(cause) = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        let help = name.contains('=').then(|| "if this is an input, put --input before each NAME=FILE".into());
        return Err(Error::Failed { message: format!("cannot read the rules in {name}: {cause}"), help });
    }
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let message = format!("{name} is larger than the limit of {} MiB for a rules file", MAX_FILE_BYTES >> 20);
        return Err(Error::with_help(message, "split it, or pass events with --input NAME=FILE"));
    }
    let text =
        document(&bytes).map_err(|flaw| Error::with_help(format!("{name}:{}: {flaw}", flaw.line), NotText::HELP))?;
    Ok(Source { name, text: text.into_owned() })
}

fn is_data(path: &Path) -> bool {
    const ENDINGS: [&str; 8] = ["csv", "tsv", "psv", "json", "jsonl", "ndjson", "log", "gz"];
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|data| ending.eq_ignore_ascii_case(data)))
}
