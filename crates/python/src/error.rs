//! Errors and warnings as the exceptions that `epzilla/_errors.py` defines.

use epzilla::embedding;
use epzilla_client::ErrorKind;
use pyo3::prelude::*;

/// `class` is the name of one in `epzilla._errors`.
pub fn raised(class: &str, message: impl ToString) -> PyErr {
    Python::attach(|py| {
        let made = py.import("epzilla._errors").and_then(|errors| errors.call_method1(class, (message.to_string(),)));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

pub fn bad_input(message: impl ToString) -> PyErr {
    raised("InputError", message)
}

pub fn of_command(error: embedding::Error) -> PyErr {
    bad_input(with_help(error))
}

pub fn with_help(error: embedding::Error) -> String {
    match error {
        embedding::Error::Failed { message, help: Some(help) } => format!("{message}\n  help: {help}"),
        error => error.to_string(),
    }
}

pub fn of_pipeline(error: epzilla_pipeline::Error) -> PyErr {
    of_command(error.into())
}

pub fn of_client(error: epzilla_client::Error) -> PyErr {
    let message = error.to_string();
    let class = match error.kind() {
        ErrorKind::Config => "ConfigError",
        ErrorKind::Unavailable => "UnavailableError",
        ErrorKind::Invalid if message.starts_with("error") || message.contains("\nerror") => "RuleError",
        ErrorKind::Invalid => "InvalidError",
        ErrorKind::Refused => "RefusedError",
        ErrorKind::Expired => "ExpiredError",
        ErrorKind::OtherSystem => "OtherSystemError",
        ErrorKind::Denied => "DeniedError",
        ErrorKind::Changed => "ChangedError",
        _ => "Error",
    };
    let arguments =
        [("--force", "force=True"), ("--allow-state-loss", "allow_state_loss=True"), ("--prune", "prune=True")];
    raised(class, arguments.iter().fold(message, |message, (flag, argument)| message.replace(flag, argument)))
}

pub fn with_note(error: PyErr, note: String) -> PyErr {
    Python::attach(|py| error.add_note(py, note)).err().unwrap_or(error)
}

/// Fails if the caller has made warnings errors.
pub fn warn(messages: impl IntoIterator<Item = String>) -> PyResult<()> {
    let warn = |message| Python::attach(|py| py.import("epzilla._errors")?.call_method1("warn", (message,)).map(drop));
    messages.into_iter().try_for_each(warn)
}
