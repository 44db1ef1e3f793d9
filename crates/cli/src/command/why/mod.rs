//! `epzilla why`: the events behind an alert, or what became of a key's events, in files or in a running system.

mod passes;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::{Arg, ArgAction, value_parser};
use epzilla_client::internal;
use epzilla_engine::trace::Subject;
use epzilla_engine::trace::question::{Inquiry, Keys, choices};
use epzilla_formats::write::printable;
use epzilla_model::{Micros, Name, Time, words};
use epzilla_pipeline::{Inputs, Options};
use epzilla_sql::{Definition, Program};

use super::Verdict;
use crate::console::{self, counted};
use crate::error::{Error, Result};
use crate::input::{InputArgument, RunOptions};
use crate::remote::{self, Remote};
use crate::rules::Rules;
use passes::Passes;

const RULES: &str = "SQL files, or folders that are searched for *.sql. Without any, it asks the running system";

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("question").args(["id", "keys", "at"]).required(true).multiple(true)))]
#[command(mut_arg("paths", |_| Arg::new("paths").value_name("RULES").action(ArgAction::Append).value_parser(value_parser!(PathBuf)).help(RULES)))]
pub struct Why {
    /// The trigger to ask about
    #[arg(value_name = "TRIGGER")]
    trigger: String,

    #[command(flatten)]
    rules: Rules,

    /// Show the events behind the alert with this id; its first digits will do
    #[arg(long, value_name = "ID", conflicts_with_all = ["keys", "at", "within"], value_parser = words::id_prefix)]
    id: Option<String>,

    /// Say what became of the events with this value; the column may be left out if it is the trigger's key. May be
    /// repeated
    #[arg(short, long = "key", value_name = "COLUMN=VALUE", allow_hyphen_values = true)]
    keys: Vec<String>,

    /// Look at the events around this time, which is in UTC unless it names a zone [default: the last events]
    #[arg(long, value_name = "TIME", value_parser = remote::moment)]
    at: Option<SystemTime>,

    /// How far before and after --at to look, such as 90s or '2 hours' [default: as far as the trigger reaches]
    #[arg(long, value_name = "SPAN", requires = "at", value_parser = words::span)]
    within: Option<Micros>,

    /// Ask about the version that was live after this edition of `epzilla history` [default: the one that was live then]
    #[arg(long, value_name = "EDITION", conflicts_with_all = ["paths", "queries"])]
    edition: Option<u64>,

    #[command(flatten)]
    options: RunOptions,

    #[command(flatten)]
    remote: Remote,
}

impl Why {
    pub fn execute(self) -> Result<Verdict> {
        let lines = if self.rules.is_empty() { self.ask_the_system()? } else { self.read_files()? };
        // Escaped first, so that a line break in a name or a value starts no line of its own.
        console::print(&lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"))?;
        Ok(Verdict::Passed)
    }

    fn ask_the_system(&self) -> Result<Vec<String>> {
        use epzilla_client::Why as Question;
        if !self.options.inputs.is_empty() {
            return Err(Error::with_help(
                "--input needs rules",
                "name the rule files, or leave it out to ask a running system",
            ));
        }
        let why = self.id.as_deref().into_iter().fold(Question::trigger(&self.trigger), Question::id);
        let why = self.at.into_iter().fold(self.keys.iter().map(String::as_str).fold(why, Question::key), Question::at);
        let why = self.within.map(|span| Duration::from_micros(span as u64)).into_iter().fold(why, Question::within);
        let why = self.edition.into_iter().fold(why, Question::edition);
        self.remote.run_until_signal(async |client| Ok(client.why(why).await?))
    }

    fn read_files(&self) -> Result<Vec<String>> {
        let (program, given) = (self.rules.compile()?.program, &self.options.inputs);
        let subject = subject(&program, &self.trigger)?;
        let is_pipe =
            |input: &InputArgument| input.path().is_none_or(|path| path.exists() && !path.is_file() && !path.is_dir());
        if given.iter().any(is_pipe) {
            let message = "why reads its inputs several times, so it cannot read standard input or a pipe";
            return Err(Error::with_help(message, "save the events to a file, and pass that"));
        }
        for stream in subject.streams() {
            if given.is_empty() {
                return Err(Error::new(format!("there is nothing to read; add --input {stream}=FILE")));
            } else if !given.iter().any(|input| input.name == *stream) {
                console::warn(format_args!("the stream {stream} is read but has no input; add --input {stream}=FILE"));
            }
        }
        let (trigger, id, at) = (&self.trigger, self.id.as_deref(), self.at.map(internal::from_std));
        let question = Question { trigger, id, keys: &self.keys, at, within: self.within };
        answer(&subject, &question, &|| Ok(self.options.open(&program)?.0), &self.options.pipeline())
    }
}

/// With the flags of the same names.
pub struct Question<'a> {
    pub trigger: &'a str,
    pub id: Option<&'a str>,
    pub keys: &'a [String],
    pub at: Option<Time>,
    pub within: Option<Micros>,
}

pub fn subject<'a>(program: &'a Program, trigger: &str) -> Result<Subject<'a>> {
    Ok(Subject::new(program, find_trigger(program, trigger)?))
}

/// In lines. `open` must give the same inputs each time.
pub fn answer(
    subject: &Subject,
    &Question { trigger, id, keys, at, within }: &Question,
    open: &dyn Fn() -> Result<Inputs>,
    options: &Options,
) -> Result<Vec<String>> {
    let keys = Keys::resolve(subject, keys)?;
    let inquiry = Inquiry { subject, log: &Passes::new(subject.program, open, options)? };
    let Some(prefix) = id else { return Ok(inquiry.about_events(&keys, at, within)?.lines) };
    inquiry.behind_alert(prefix)?.map(|explanation| explanation.lines).map_err(|alerts| {
        Error::with_help(
            format!("no alert of {trigger} has an id that starts with {prefix}; it gives {}", counted(alerts, "alert")),
            "an id depends on the trigger's query and on the events: pass the same rules, inputs and options as to run",
        )
    })
}

fn find_trigger<'a>(program: &'a Program, name: &str) -> Result<&'a Definition> {
    let found = program.definitions.iter().find(|definition| definition.signature.name == Name::new(name));
    found.filter(|definition| definition.is_trigger).ok_or_else(|| {
        let triggers: Vec<_> = program.triggers().map(|trigger| trigger.name.as_str()).collect();
        let message = match found {
            Some(_) => format!("{name} is a view, and only a trigger has alerts"),
            None => format!("the rules have no trigger {name}"),
        };
        Error::with_help(message, choices(name, "triggers", &triggers))
    })
}
