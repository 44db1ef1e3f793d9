//! `epzilla why`: the events behind an alert, or what became of a key's events.
//!
//! Nothing is kept of the rows that are not asked about, so the inputs are read several times: once to find the alert
//! or the events, and then with the engine watching those.

mod alert;
mod key;
mod passes;
mod search;
mod silence;

use epzilla_engine::trace::Subject;
use epzilla_formats::write::printable;
use epzilla_model::{Micros, Name, Time, Type, Value, read};
use epzilla_sql::{Definition, Program, did_you_mean};

use super::Verdict;
use crate::console;
use crate::error::{Error, Result};
use crate::input::RunOptions;
use crate::rules::Rules;
use key::Keys;
use passes::Passes;

const NAMES_LISTED: usize = 10;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("question").args(["id", "keys", "at"]).required(true).multiple(true)))]
pub struct Why {
    /// The trigger to ask about
    #[arg(value_name = "TRIGGER")]
    trigger: String,

    #[command(flatten)]
    rules: Rules,

    /// Show the events behind the alert with this id; its first digits will do
    #[arg(long, value_name = "ID", conflicts_with_all = ["keys", "at", "within"], value_parser = alert::id_prefix)]
    id: Option<String>,

    /// Say what became of the events with this value; the column may be left out if it is the trigger's key. May be
    /// repeated
    #[arg(short, long = "key", value_name = "COLUMN=VALUE", allow_hyphen_values = true)]
    keys: Vec<String>,

    /// Look at the events around this time, which is in UTC unless it names a zone [default: the last events]
    #[arg(long, value_name = "TIME", value_parser = time)]
    at: Option<Time>,

    /// How far before and after --at to look, such as 90s or '2 hours' [default: as far as the trigger reaches]
    #[arg(long, value_name = "SPAN", requires = "at", value_parser = span)]
    within: Option<Micros>,

    #[command(flatten)]
    options: RunOptions,
}

impl Why {
    pub fn execute(self) -> Result<Verdict> {
        let program = self.rules.compile()?.program;
        let subject = Subject::new(&program, find_trigger(&program, &self.trigger)?);
        let keys = Keys::resolve(&subject, &self.keys)?;
        let passes = Passes::new(&subject, &self.options)?;
        let lines = match &self.id {
            Some(prefix) => alert::explain(&passes, prefix)?,
            None => silence::explain(&passes, &keys, self.at, self.within)?,
        };
        // Escaped first, so that a line break in a name or a value starts no line of its own.
        console::print(&lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"))?;
        Ok(Verdict::Passed)
    }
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

/// Help for a name that is not among `names`.
fn choices(name: &str, kind: &str, names: &[&str]) -> String {
    match did_you_mean(name, names) {
        Some(near) => format!("did you mean {near}?"),
        None if names.is_empty() => format!("there are no {kind}"),
        None if names.len() > NAMES_LISTED => format!("the {kind} are {}, ...", names[..NAMES_LISTED].join(", ")),
        None => format!("the {kind} are {}", names.join(", ")),
    }
}

fn time(text: &str) -> std::result::Result<Time, String> {
    read::TimeReader::default().time(text.trim())
}

fn span(text: &str) -> std::result::Result<Micros, String> {
    let length =
        if let Value::Interval(interval) = read::parse(&Type::Interval, text)? { interval.fixed() } else { None };
    length.filter(|length| *length >= 0).ok_or("give a length that is not negative, in units up to days".into())
}
