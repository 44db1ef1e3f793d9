//! What a subscription gives: alerts and rejects, each with its JSON.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::SystemTime;

use epzilla_alerts::{Body, Content, Item, Renderer};
use epzilla_model::Name;
use serde::Deserialize;

use super::Cursor;
use crate::error::{Error, ErrorKind, Result};
use crate::{Reason, row, time};

/// One row of a trigger.
#[derive(Clone, Debug)]
pub struct Alert {
    trigger: Name,
    id: String,
    time: Option<SystemTime>,
    labels: BTreeMap<String, String>,
    is_late: bool,
    cursor: Cursor,
    json: String,
}

impl Alert {
    pub(super) fn read(cursor: Cursor, item: &Item, renderer: &mut Renderer) -> Result<Self> {
        let alert = item.as_alert().ok_or_else(|| unreadable(cursor, "it is no alert"))?;
        Ok(Self {
            trigger: item.name.clone(),
            id: alert.id.to_string(),
            time: time::of_alert(alert.time),
            labels: row::labels(item),
            is_late: item.header.is_late,
            cursor,
            json: renderer.text(item, None).map_err(|cause| unreadable(cursor, cause))?,
        })
    }

    /// The trigger's name.
    pub fn trigger(&self) -> &str {
        self.trigger.as_str()
    }

    /// Names this alert, however often and wherever it is read. It suits as an idempotency key.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its event time. `None` if its stream has no `WATERMARK`, or the time lies outside the years 1 to 9999.
    pub fn time(&self) -> Option<SystemTime> {
        self.time
    }

    /// The trigger's labels, by name.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// Whether a late event has added it.
    pub fn is_late(&self) -> bool {
        self.is_late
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
        row::columns(&self.json, &self.trigger)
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
    withdrawn: Option<String>,
    cursor: Cursor,
    json: String,
}

impl Reject {
    pub(super) fn read(cursor: Cursor, item: &Item, renderer: &mut Renderer) -> Result<Self> {
        let Body::Reject(reject) = &item.body else { return Err(unreadable(cursor, "it is no reject")) };
        Ok(Self {
            // A newer system may know more reasons, and the JSON still tells them.
            reason: Reason::named(&reject.reason).unwrap_or(Reason::Error),
            message: reject.message.clone(),
            withdrawn: if let Content::Alert { id, .. } = &reject.record { Some(id.to_string()) } else { None },
            cursor,
            json: renderer.text(item, None).map_err(|cause| unreadable(cursor, cause))?,
        })
    }

    /// Why it was rejected.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// What was wrong with it, for people.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The id of the alert that it withdraws, if that is its reason.
    pub fn withdrawn_id(&self) -> Option<&str> {
        self.withdrawn.as_deref()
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

fn unreadable(cursor: Cursor, cause: impl Display) -> Error {
    ErrorKind::Invalid.because(format_args!("cannot read the record before the cursor {cursor}: {cause}"))
}
