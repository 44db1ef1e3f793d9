//! A row that is in no alert log: one of a decision, a query or a back-test.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use epzilla_alerts::{Item, Renderer};
use epzilla_model::Name;
use epzilla_protocol::inquiry::RowChange;
use serde::Deserialize;

use crate::error::{ErrorKind, Result};
use crate::time;

/// What a trigger, a view or a query gives when it is asked. Unlike an [`Alert`](crate::Alert) it is not stored.
#[derive(Clone, Debug)]
pub struct Row {
    pub(crate) item: Item,
    time: Option<SystemTime>,
    labels: BTreeMap<String, String>,
    difference: Option<Difference>,
    json: String,
}

/// How a back-test's row compares with the live version of its trigger. It is shown in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Difference {
    /// Both give it.
    Kept,
    /// Only the tried version gives it.
    Gained,
    /// Only the live version gives it.
    Lost,
}

impl Row {
    pub(crate) fn read(item: &Item, change: Option<RowChange>, renderer: &mut Renderer) -> Result<Self> {
        let unreadable = |cause: &dyn fmt::Display| {
            ErrorKind::Invalid.because(format_args!("cannot read a row of {}: {cause}", item.name))
        };
        let alert = item.as_alert().ok_or_else(|| unreadable(&"it is a reject"))?;
        let mut json = renderer.text(item, None).map_err(|cause| unreadable(&cause))?;
        let difference = change.map(|change| match change {
            RowChange::Kept => Difference::Kept,
            RowChange::Gained => Difference::Gained,
            RowChange::Lost => Difference::Lost,
        });
        if let Some(difference) = difference {
            json.insert_str(json.len() - 1, &format!(r#","change":"{difference}""#));
        }
        Ok(Self { item: item.clone(), time: time::of_alert(alert.time), labels: labels(item), difference, json })
    }

    /// An id depends on the event's place in its stream, which one that is not stored does not have.
    pub(crate) fn without_id(item: &Item, renderer: &mut Renderer) -> Result<Self> {
        let row = Self::read(item, None, renderer)?;
        let id = item.as_alert().map(|alert| format!(r#","id":"{}""#, alert.id)).unwrap_or_default();
        Ok(Self { json: row.json.replacen(&id, "", 1), ..row })
    }

    /// The name of its trigger, view or query.
    pub fn trigger(&self) -> &str {
        self.item.name.as_str()
    }

    /// As [`Alert::time`](crate::Alert::time).
    pub fn time(&self) -> Option<SystemTime> {
        self.time
    }

    /// The trigger's labels, by name.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// Only in a back-test.
    pub fn difference(&self) -> Option<Difference> {
        self.difference
    }

    /// As [`Alert::row`](crate::Alert::row).
    pub fn row<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        columns(&self.json, &self.item.name)
    }

    /// In the shape of an alert. A back-test's row also has `change`, and a decision's has no `id`.
    pub fn json(&self) -> &str {
        &self.json
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Kept => "kept",
            Self::Gained => "gained",
            Self::Lost => "lost",
        })
    }
}

pub(crate) fn labels(item: &Item) -> BTreeMap<String, String> {
    item.header.labels.iter().map(|(name, label)| (name.as_str().into(), label.clone())).collect()
}

/// The `row` of an alert's JSON.
pub(crate) fn columns<'a, T: Deserialize<'a>>(json: &'a str, trigger: &Name) -> Result<T> {
    #[derive(Deserialize)]
    struct Whole<T> {
        row: T,
    }
    let misfit = |error| ErrorKind::Invalid.because(format_args!("cannot read a row of {trigger}: {error}"));
    serde_json::from_str(json).map(|Whole { row }| row).map_err(misfit)
}
