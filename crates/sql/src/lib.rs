//! SQL text to typed plans: the parser, the checker and planner, and the stratification into sets.
//!
//! Internal to epzilla: this crate has no stable API. [`compile`] is the way in for files, and
//! [`live`] for a running system.

mod assembly;
mod change;
mod compile;
mod computed;
mod connector;
mod declare;
mod diagnostic;
mod incident;
mod likeness;
mod linker;
mod lint;
pub mod live;
pub mod misnamed;
mod options;
pub mod plan;
mod planner;
mod program;
mod record;
mod routes;
mod rules;
mod scalar;
mod sinks;
mod stages;
pub mod stored;
mod stratify;
mod syntax;
mod two_steps;

pub use change::compile_changes;
pub use compile::{compile, compile_with, defined_names};
pub use connector::{
    ConnectorOption, ConnectorOptions, Connectors, MESSAGE_FORMATS, SINK_TYPE, SOURCE_TYPE, is_option,
};
pub use diagnostic::{Diagnostic, Severity, Source, Span, did_you_mean, render};
pub use incident::{INCIDENT_KEY, RESOLVES};
pub use program::{Definition, Program, Set};
pub use routes::{Destination, Heading, routes};
pub use stages::{Stages, Staging};
pub use syntax::is_plain_name;
pub use two_steps::{Doubts, TwoSteps};
