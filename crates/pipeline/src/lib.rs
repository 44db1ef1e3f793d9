//! Runs compiled rules in one process: events go in, and alerts and rejects come out.
//!
//! Internal to epzilla: this crate has no stable API. It prints nothing and never ends the process.
//!
//! The engine's alerts are a pure function of one log of events, table changes and watermark steps. A [`Pipeline`]
//! makes that log, applies it to shards on as many threads as it is given, and merges their output for a [`Sink`].
//!
//! ```text
//! Inputs -> decode -> (sort) -> merge by time --+
//!                                               +--> log -> shards -> Sink
//! push, change_table, advance ------------------+
//! ```
//!
//! Events enter in two ways, which may take turns. [`Pipeline::read`] takes files, pipes, any readers and series of
//! batches, and merges them by time. [`Pipeline::push`] and its relatives append to the log in the order of the calls.
//! Either way a call returns once the sink has been given all that is final.
//!
//! ```
//! use epzilla_model::{SECOND, Time, Value};
//! use epzilla_pipeline::{Options, Pipeline, Results};
//!
//! let text = "
//!     CREATE STREAM logins (ts TIMESTAMP, who VARCHAR, WATERMARK FOR ts AS ts);
//!     CREATE TRIGGER twice AS SELECT who FROM logins
//!     QUALIFY count(*) OVER (PARTITION BY who ORDER BY ts RANGE INTERVAL '1' MINUTE PRECEDING) = 2;";
//! let program = epzilla_sql::compile(&[epzilla_sql::Source { name: "rules".into(), text: text.into() }]).unwrap();
//! let (mut pipeline, mut results) = (Pipeline::new(program, &Options::default())?, Results::default());
//! let login = |second| vec![Value::Timestamp(Time(second * SECOND)), Value::text("ann")];
//!
//! pipeline.push_rows("logins", [login(10), login(20)], &mut results)?;
//! // Another event could still come at second 20, so the count is not final until time moves on.
//! assert!(results.alerts.is_empty());
//! pipeline.advance("logins", Time(21 * SECOND), &mut results)?;
//! assert_eq!(results.alerts[0].row[..], [Value::text("ann")]);
//!
//! pipeline.push_rows("logins", [login(15)], &mut results)?;
//! assert_eq!(results.rejects[0].reason.to_string(), "late");
//! pipeline.finish(&mut results)?;
//! # Ok::<(), epzilla_pipeline::Error>(())
//! ```
//!
//! What a sink is given, and in which order, depends on the events alone: not on the number of threads, nor on where
//! blocks end, nor on how a pipe delivers them. An alert's id depends on its events' ordinals in their streams, so
//! pushed events give the same ids as the same events in a file.
//!
//! Every queue on the way is bounded, so a slow sink slows the reading. A sink that fails stops the call, and so does
//! [`Monitor::cancel`]. Some shards are then further along than others, so the pipeline refuses all further work; one
//! can go on from what [`Pipeline::save`] gave earlier. Dropping a pipeline ends its threads. Only one that is inside
//! a reader's `read` stays until that returns.
//!
//! Three more ways in share the first half: [`read_log`] gives the log itself, a [`Feed`] gives one stream's events
//! in the order that the log would have, and a [`Follower`] gives those of files that grow.

mod error;
mod feed;
mod input;
mod log;
mod pipeline;
mod report;
mod saved;
mod shards;
mod sink;
#[cfg(test)]
mod tests;

pub use error::{Cause, Error, Result};
pub use feed::{Feed, Follower, Portion, Trail};
pub use input::{AtEnd, Events, Given, InputInfo, InputReport, Inputs, Monitor, Next, Records};
pub use log::{AnnotatedChunk, EarlyReject, read_log};
pub use pipeline::{Options, Pipeline};
pub use sink::{Record, Reject, Results, Sink, kind};
