//! What the Python package shares with the commands, so that both read, infer and report alike. None of it prints.

pub use crate::command::run::needing_input;
pub use crate::command::status::fetch as status;
pub use crate::command::tail::unknown_triggers;
pub use crate::command::why::{Question, answer, subject};
pub use crate::error::Error;
pub use crate::input::schema_named;
pub use crate::invocation::run_script;
pub use crate::report::{Remedies, Summary, input_warnings, write_reject};
pub use crate::rules::{files as rule_files, read as read_rules, typed};
