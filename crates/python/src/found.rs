//! The alerts and rejects of a run, which become Python objects or Arrow data only when they are asked for.

pub mod pickled;

use std::collections::HashMap;
use std::sync::Arc;

use epzilla::embedding::{self, Remedies, Summary};
use epzilla_model::{Alert, Digest, Name, Signature, Time, Type, Value};
use epzilla_pipeline::{InputInfo, Reject, Results};
use epzilla_sql::Program;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyType};

use crate::arrow::{Exported, export};
use crate::error::bad_input;
use crate::object;

pub struct Trigger {
    pub signature: Arc<Signature>,
    pub types: Arc<[Type]>,
}

impl Trigger {
    pub fn all(program: &Program) -> Arc<[Self]> {
        let triggers = program.definitions.iter().filter(|definition| definition.is_trigger);
        triggers.map(|it| Self { signature: it.signature.clone(), types: it.types.clone() }).collect()
    }
}

#[pyclass(frozen, module = "_epzilla.native")]
pub struct Found {
    triggers: Arc<[Trigger]>,
    alerts: Vec<Alert>,
    /// Of a back-test: `kept`, `gained` or `lost` for each alert.
    changes: Vec<&'static str>,
    rejects: Vec<Reject>,
}

impl Found {
    pub fn new(triggers: Arc<[Trigger]>, Results { alerts, rejects }: Results, changes: Vec<&'static str>) -> Self {
        Self { triggers, alerts, changes, rejects }
    }
}

#[pymethods]
impl Found {
    fn __len__(&self) -> usize {
        self.alerts.len()
    }

    fn alerts<'py>(&self, py: Python<'py>, places: Vec<usize>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let make = |nth: usize| {
            let (alert, change) = (&self.alerts[nth], self.changes.get(nth).copied());
            let Signature { name, columns, labels, .. } = &*alert.trigger;
            let row = columns.iter().zip(alert.row.iter().map(|value| object::of_value(py, value)));
            alert_object(py, name, Some(alert.id()), alert.time, row, labels, Extras { change, ..Extras::default() })
        };
        places.into_iter().map(make).collect()
    }

    /// Those of a trigger's first alerts.
    fn places(&self, trigger: &str, most: usize) -> Vec<usize> {
        (0..self.alerts.len()).filter(|&nth| self.alerts[nth].trigger.name.as_str() == trigger).take(most).collect()
    }

    /// Every trigger, with the number of its alerts.
    fn counts(&self) -> Vec<(&str, usize)> {
        let mut counts = HashMap::<&Name, usize>::new();
        for run in self.alerts.chunk_by(|one, other| Arc::ptr_eq(&one.trigger, &other.trigger)) {
            *counts.entry(&run[0].trigger.name).or_default() += run.len();
        }
        let names = self.triggers.iter().map(|trigger| &trigger.signature.name);
        let mut seen = std::collections::HashSet::new();
        names
            .filter(|name| seen.insert(*name))
            .map(|name| (name.as_str(), counts.get(name).copied().unwrap_or(0)))
            .collect()
    }

    fn table(&self, py: Python<'_>, trigger: &str) -> PyResult<Exported> {
        py.detach(|| {
            let Trigger { signature, types } = self
                .triggers
                .iter()
                .find(|it| it.signature.name.is(trigger))
                .ok_or_else(|| bad_input("no such trigger"))?;
            let rows = self.places(trigger, usize::MAX);
            let alerts = Vec::from_iter(rows.iter().map(|&nth| &self.alerts[nth]));
            let changes = Vec::from_iter(rows.iter().filter_map(|&nth| self.changes.get(nth).copied()));
            let changes = Some(&changes[..]).filter(|_| !self.changes.is_empty());
            export::batch(&signature.columns, types, &alerts, changes).map(Exported).map_err(bad_input)
        })
    }

    fn reject_count(&self) -> usize {
        self.rejects.len()
    }

    /// Each as a line of the file that `epzilla run --rejects` writes.
    fn rejects(&self, most: usize) -> Vec<String> {
        let json = |reject| {
            let mut line = Vec::new();
            embedding::write_reject(reject, &mut line);
            String::from_utf8_lossy(&line).into_owned()
        };
        self.rejects.iter().take(most).map(json).collect()
    }
}

/// What a command would say of these rejects. Empty if there are none.
pub fn summary(rejects: &[Reject], inputs: &[Arc<InputInfo>], sort: &str) -> String {
    if rejects.is_empty() {
        return String::new();
    }
    let mut summary = Summary::new(inputs.to_vec());
    rejects.iter().for_each(|reject| summary.add(reject));
    let lines =
        summary.of_rejects(&Remedies { sort, max_state_rows: "max_state_rows", rest: " in the result's rejects" });
    Vec::from_iter(lines.iter().map(|line| epzilla_formats::write::printable(line).to_string())).join("\n")
}

/// What only some alerts have.
#[derive(Default)]
pub struct Extras {
    pub is_late: bool,
    pub cursor: Option<String>,
    pub change: Option<&'static str>,
}

/// An `epzilla.Alert`. All share the texts of their names.
pub fn alert_object<'a, 'py>(
    py: Python<'py>,
    trigger: &Name,
    id: Option<Digest>,
    time: Option<Time>,
    values: impl Iterator<Item = (&'a Name, PyResult<Bound<'py, PyAny>>)>,
    labels: &[(Name, String)],
    Extras { is_late, cursor, change }: Extras,
) -> PyResult<Bound<'py, PyAny>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let text = |name: &Name| PyString::intern(py, name.as_str());
    let (row, labelled) = (PyDict::new(py), PyDict::new(py));
    for (name, value) in values {
        row.set_item(text(name), value?)?;
    }
    for (name, label) in labels {
        labelled.set_item(text(name), label)?;
    }
    let id = id.map(|id| id.to_string()).unwrap_or_default();
    let time = object::of_value(py, &time.map_or(Value::Null, Value::Timestamp))?;
    let fields = (text(trigger), id, time, row, labelled, is_late, cursor.unwrap_or_default(), change);
    CLASS.import(py, "epzilla._records", "Alert")?.call1(fields)
}
