//! The alerts of a result as bytes, for `pickle`. They are no stored format: only the same release reads them.

use std::collections::HashMap;
use std::sync::Arc;

use epzilla_model::{Alert, Position, Rank, Signature, Time, Type, Value, codec};
use epzilla_pipeline::Results;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::{Deserialize, Serialize};

use super::{Found, Trigger};
use crate::error::bad_input;

const CHANGES: [&str; 3] = ["kept", "gained", "lost"];

#[derive(Serialize, Deserialize)]
struct Pickled {
    triggers: Vec<(Arc<Signature>, Arc<[Type]>)>,
    /// Those of the alerts, each once.
    signatures: Vec<Arc<Signature>>,
    alerts: Vec<PickledAlert>,
    changes: Vec<String>,
}

/// It starts with the place of its signature.
type PickledAlert = (usize, Position, Option<Time>, Rank, Arc<[Value]>);

/// Without the rejects.
#[pyfunction]
pub fn pickle_alerts<'py>(py: Python<'py>, found: &Found) -> Bound<'py, PyBytes> {
    let bytes = py.detach(|| {
        let (mut signatures, mut places) = (Vec::new(), HashMap::new());
        let alerts = Vec::from_iter(found.alerts.iter().map(|alert| {
            let place = *places.entry(Arc::as_ptr(&alert.trigger)).or_insert_with(|| {
                signatures.push(alert.trigger.clone());
                signatures.len() - 1
            });
            (place, alert.position, alert.time, alert.rank, alert.row.clone())
        }));
        let triggers = found.triggers.iter().map(|it| (it.signature.clone(), it.types.clone())).collect();
        let changes = found.changes.iter().map(|&change| change.into()).collect();
        codec::encode(&Pickled { triggers, signatures, alerts, changes })
    });
    PyBytes::new(py, &bytes)
}

#[pyfunction]
pub fn unpickle_alerts(py: Python<'_>, bytes: &[u8]) -> PyResult<Found> {
    let found = py.detach(|| {
        let Pickled { triggers, signatures, alerts, changes } = codec::decode(bytes).ok()?;
        let alert = |(place, position, time, rank, row): PickledAlert| {
            Some(Alert { position, time, trigger: signatures.get(place)?.clone(), rank, row })
        };
        let change = |change: &String| CHANGES.into_iter().find(|known| *known == change.as_str());
        Some(Found::new(
            triggers.into_iter().map(|(signature, types)| Trigger { signature, types }).collect(),
            Results { alerts: alerts.into_iter().map(alert).collect::<Option<_>>()?, rejects: Vec::new() },
            changes.iter().map(change).collect::<Option<_>>()?,
        ))
    });
    found.ok_or_else(|| bad_input("this pickled result is damaged"))
}
