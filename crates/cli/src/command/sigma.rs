//! `epzilla sigma`: prints a rules file with a trigger for each Sigma rule.

use std::fs;
use std::path::{Path, PathBuf};

use epzilla_model::read::{FieldPath, NotText, document};
use epzilla_model::{Micros, words};
use epzilla_sigma::{Conversion, Options, convert};
use epzilla_sql::Source;

use super::Verdict;
use crate::console::{self, counted};
use crate::error::{Error, Result};
use crate::rules;

#[derive(clap::Args)]
pub struct Sigma {
    /// Sigma rules, correlations and filters, or folders that are searched for *.yml and *.yaml
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// The stream to declare, for all rules that no mapping sends to another
    #[arg(long, value_name = "NAME", value_parser = stream_name)]
    stream: String,

    /// sysmon, ecs or a file: which events belong to each log source, and what their fields are called. May be
    /// repeated, and a later one wins
    #[arg(long = "mapping", value_name = "MAPPING")]
    mappings: Vec<PathBuf>,

    /// The field that holds an event's time [default: the mapping's; for correlations, a usual one such as @timestamp]
    #[arg(long, value_name = "FIELD", value_parser = FieldPath::parse)]
    time: Option<FieldPath>,

    /// How long correlations wait for events that come out of order [default: 5s]
    #[arg(long, value_name = "LENGTH", value_parser = words::span)]
    delay: Option<Micros>,
}

impl Sigma {
    pub fn execute(self) -> Result<Verdict> {
        let options = self.options()?;
        let (mut files, mut unreadable) = (Vec::new(), 0);
        for path in rules::files(&self.paths, &["yml", "yaml"])? {
            match read(&path) {
                Ok(file) => files.push(file),
                Err(error) if !path.exists() => return Err(error),
                Err(error) => {
                    error.report();
                    unreadable += 1;
                }
            }
        }
        let conversion = convert(&files, &options).map_err(Error::new)?;
        conversion.warnings.iter().for_each(console::warn);
        conversion.failures.iter().for_each(|failure| console::note(format_args!("error: {failure}")));
        let failures = conversion.failures.len() + unreadable;
        summarize(&conversion, failures);
        if conversion.triggers == 0 {
            return Err(Error::new("no rule was converted"));
        }
        console::print(&conversion.sql)?;
        Ok(if failures == 0 { Verdict::Passed } else { Verdict::Failed })
    }

    fn options(&self) -> Result<Options> {
        let mut options = Options::new(&self.stream);
        options.time = self.time.as_ref().map(FieldPath::to_string);
        options.delay = self.delay.unwrap_or(options.delay);
        for path in &self.mappings {
            if options.mapping.add_built_in(&path.to_string_lossy()) {
                continue;
            } else if !path.exists() {
                let help = "name a file, or one of the built-in mappings sysmon and ecs";
                return Err(Error::with_help(format!("there is no mapping {}", path.display()), help));
            }
            options.mapping.add(&read(path)?).map_err(Error::new)?;
        }
        Ok(options)
    }
}

fn stream_name(name: &str) -> std::result::Result<String, &'static str> {
    if epzilla_sql::is_plain_name(name) { Ok(name.into()) } else { Err("use letters, digits and _, and no keyword") }
}

fn read(path: &Path) -> Result<Source> {
    let name = path.display().to_string();
    let bytes = fs::read(path).map_err(|cause| Error::cannot(format_args!("read {name}"), cause))?;
    let text =
        document(&bytes).map_err(|flaw| Error::with_help(format!("{name}:{}: {flaw}", flaw.line), NotText::HELP))?;
    Ok(Source { name, text: text.into_owned() })
}

fn summarize(conversion: &Conversion, failures: usize) {
    if !conversion.unlisted.is_empty() {
        let sources = Vec::from_iter(conversion.unlisted.iter().map(|(source, rules)| format!("{source} ({rules})")));
        console::warn(format_args!(
            "the mapping lacks these log sources, so their rules are left out: {}",
            sources.join(", ")
        ));
    }
    let others = [
        (conversion.parts, "used only in correlations"),
        (conversion.unlisted.values().sum(), "left out by the mapping"),
        (failures, "not converted"),
    ];
    let others = others.into_iter().filter(|(count, _)| *count > 0);
    let others = String::from_iter(others.map(|(count, what)| format!(", {} {what}", counted(count as u64, "rule"))));
    console::note(format_args!("{}{others}", counted(conversion.triggers as u64, "trigger")));
}
