//! What a subscription gives: alerts and rejects, read from their JSON.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::SystemTime;

use epzilla_model::read::TimeReader;
use serde::Deserialize;

use super::Cursor;
use crate::error::{Error, ErrorKind, Result};
use crate::{Reason, time};

/// One row of a trigger.
#[derive(Clone, Debug)]
pub struct Alert {
    head: AlertHead,
    time: Option<SystemTime>,
    cursor: Cursor,
    json: String,
}

#[derive(Clone, Debug, Deserialize)]
struct AlertHead {
    trigger: String,
    id: String,
    time: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

impl Alert {
    pub(super) fn read(cursor: Cursor, json: &[u8]) -> Result<Self> {
        let (head, json): (AlertHead, _) = parse(cursor, json)?;
        let time = head.time.as_ref().and_then(|text| time::to_std(TimeReader::default().time(text).ok()?));
        Ok(Self { head, time, cursor, json })
    }

    /// The trigger's name.
    pub fn trigger(&self) -> &str {
        &self.head.trigger
    }

    /// Names this alert, however often and wherever it is read. It suits as an idempotency key.
    pub fn id(&self) -> &str {
        &self.head.id
    }

    /// Its event time. `None` if its stream has no `WATERMARK`, or the time lies outside the years 1 to 9999.
    pub fn time(&self) -> Option<SystemTime> {
        self.time
    }

    /// The trigger's labels, by name.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.head.labels
    }

    /// Where to go on after this alert.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// The selected columns, as a type of yours. Times are RFC 3339 strings, and a `DECIMAL` is a number.
    ///
    /// ```
    /// # fn example(alert: epzilla_client::Alert) -> Result<(), epzilla_client::Error> {
    /// #[derive(serde::Deserialize)]
    /// struct Hot {
    ///     sensor: String,
    ///     celsius: f64,
    /// }
    ///
    /// let Hot { sensor, celsius } = alert.row()?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn row<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        #[derive(Deserialize)]
        struct Whole<T> {
            row: T,
        }
        let misfit =
            |error| ErrorKind::Invalid.because(format_args!("cannot read a row of {}: {error}", self.trigger()));
        serde_json::from_str(&self.json).map(|Whole { row }| row).map_err(misfit)
    }

    /// The whole alert, as `epzilla run` prints it. A `DECIMAL` has its exact digits here.
    pub fn json(&self) -> &str {
        &self.json
    }
}

/// An event that a stream or table rejected, or a row that a trigger or view did.
#[derive(Clone, Debug)]
pub struct Reject {
    reason: Reason,
    message: String,
    cursor: Cursor,
    json: String,
}

impl Reject {
    pub(super) fn read(cursor: Cursor, json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            reason: String,
            message: String,
        }
        let (Head { reason, message }, json) = parse(cursor, json)?;
        // A newer system may know more reasons, and the JSON still tells them.
        Ok(Self { reason: Reason::named(&reason).unwrap_or(Reason::Error), message, cursor, json })
    }

    /// Why it was rejected.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// What was wrong with it, for people.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Where to go on after this reject.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// The whole reject, with where it came from and the record itself.
    pub fn json(&self) -> &str {
        &self.json
    }
}

fn parse<'a, T: Deserialize<'a>>(cursor: Cursor, json: &'a [u8]) -> Result<(T, String)> {
    let text = str::from_utf8(json).map_err(|error| unreadable(cursor, error))?;
    Ok((serde_json::from_str(text).map_err(|error| unreadable(cursor, error))?, text.into()))
}

fn unreadable(cursor: Cursor, cause: impl Display) -> Error {
    ErrorKind::Invalid.because(format_args!("cannot read the record before the cursor {cursor}: {cause}"))
}
