//! Alerts and rejects from a running system: those of a subscription or a search, and those of a decision.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use epzilla_alerts::{Cell, Item};
use epzilla_client::{Cursor, Search, Subscribe, Subscription, internal};
use parking_lot::Mutex;
use pyo3::exceptions::PyTimeoutError;
use pyo3::prelude::*;
use tokio::sync::Notify;

use super::call::{Call, Runtime};
use super::client::Client;
use crate::error::{of_client, raised};
use crate::found::{Extras, alert_object};
use crate::object;

#[pyclass(frozen, module = "_epzilla.native")]
pub struct Pages {
    runtime: Runtime,
    source: Arc<tokio::sync::Mutex<Source>>,
    ready: Arc<Mutex<Ready>>,
    /// Asks those who wait for a page to let go of the source for a moment.
    give_way: Arc<Notify>,
}

enum Source {
    Forward(Box<Subscription<()>>),
    Backward(Box<Search>),
}

/// What has been read and not yet given. It waits here so that a cancelled call loses nothing.
#[derive(Default)]
struct Ready {
    items: VecDeque<(Cursor, Item)>,
    /// After the last that was given, and after the last that was read or left out.
    given: Option<Cursor>,
    end: Option<Cursor>,
    behind: Vec<String>,
}

impl Pages {
    pub async fn open(client: &Client, subscribe: Subscribe, rejects: bool, goes_back: bool) -> PyResult<Self> {
        let mut ready = Ready::default();
        let source = if goes_back {
            Source::Backward(internal::search(&client.sdk, subscribe, rejects).await.map_err(of_client)?.into())
        } else {
            let subscription = internal::subscribe(&client.sdk, subscribe, rejects).await.map_err(of_client)?;
            (ready.given, ready.end) = (subscription.cursor(), subscription.cursor());
            Source::Forward(subscription.into())
        };
        Ok(Self {
            runtime: client.runtime,
            source: Arc::new(source.into()),
            ready: Arc::new(ready.into()),
            give_way: Arc::default(),
        })
    }
}

impl Source {
    /// Gives `false` at the end.
    async fn fill(&mut self, ready: &Mutex<Ready>) -> Result<bool, epzilla_client::Error> {
        while ready.lock().items.is_empty() {
            let (page, end, behind) = match self {
                Self::Forward(it) => (internal::next_page(it).await?, it.cursor(), it.behind()),
                Self::Backward(it) => {
                    let (page, next) = internal::older_page(it).await?;
                    (Some(page).filter(|page| !page.is_empty() || next.is_some()), None, it.behind())
                }
            };
            let mut ready = ready.lock();
            ready.given = ready.end.or(ready.given);
            (ready.end, ready.behind) = (end, behind.to_vec());
            let Some(page) = page else { return Ok(false) };
            ready.items = page.into();
        }
        Ok(true)
    }
}

#[pymethods]
impl Pages {
    /// Waits until `take` has something to give, and gives `False` at the end.
    fn fill(&self, timeout: Option<Duration>) -> Call {
        let (source, ready, give_way) = (self.source.clone(), self.ready.clone(), self.give_way.clone());
        self.runtime.call(async move {
            let filling = async {
                loop {
                    tokio::select! {
                        biased;
                        () = give_way.notified() => {}
                        filled = async { source.lock().await.fill(&ready).await } => return filled.map_err(of_client),
                    }
                }
            };
            let Some(timeout) = timeout else { return filling.await };
            let late = |_| PyTimeoutError::new_err(format!("nothing came within {} s", timeout.as_secs_f64()));
            tokio::time::timeout(timeout, filling).await.map_err(late)?
        })
    }

    /// An alert, or the JSON of a reject.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut ready = self.ready.lock();
        let Some((cursor, item)) = ready.items.pop_front() else { return Ok(None) };
        ready.given = Some(cursor);
        drop(ready);
        if item.is_reject() {
            let json = epzilla_alerts::Renderer::default().text(&item, Some(&cursor));
            return Ok(Some(json.map_err(|cause| raised("Error", cause))?.into_pyobject(py)?.into_any()));
        }
        alert(py, &item, Some(cursor)).map(Some)
    }

    fn stop_at_now(&self) -> Call {
        let (source, give_way) = (self.source.clone(), self.give_way.clone());
        self.runtime.call(async move {
            // The lock is fair, so this is ahead of those who then ask for it again.
            let (mut source, ()) = futures::join!(source.lock(), async { give_way.notify_waiters() });
            if let Source::Forward(subscription) = &mut *source {
                subscription.stop_at_now().await.map_err(of_client)?;
            }
            Ok(None::<bool>)
        })
    }

    #[getter]
    fn cursor(&self) -> Option<String> {
        let ready = self.ready.lock();
        ready.end.filter(|_| ready.items.is_empty()).or(ready.given).map(|cursor| cursor.to_string())
    }

    #[getter]
    fn behind(&self) -> Vec<String> {
        self.ready.lock().behind.clone()
    }
}

/// One without a cursor is a decision's, and so has no id.
fn alert<'py>(py: Python<'py>, item: &Item, cursor: Option<Cursor>) -> PyResult<Bound<'py, PyAny>> {
    let unreadable =
        |cause: &dyn std::fmt::Display| raised("Error", format_args!("cannot read a row of {}: {cause}", item.name));
    let alert = item.as_alert().ok_or_else(|| unreadable(&"it is no alert"))?;
    let cells = alert.row.cells().map_err(|cause| unreadable(&cause))?;
    let values = cells.iter().map(|cell| match cell {
        Cell::Value(value) => object::of_value(py, value),
        Cell::Json(json) => py.import("json")?.call_method1("loads", (&**json,)),
    });
    let extras = Extras { is_late: item.header.is_late, cursor: cursor.map(|cursor| cursor.to_string()), change: None };
    let (id, row) = (cursor.map(|_| alert.id), item.header.columns.iter().zip(values));
    alert_object(py, &item.name, id, alert.time, row, &item.header.labels, extras)
}

pub struct Decision(pub epzilla_client::Decision);

impl<'py> IntoPyObject<'py> for Decision {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let rows = |rows: &[epzilla_client::Row]| {
            rows.iter().map(|row| alert(py, internal::item(row), None)).collect::<PyResult<Vec<_>>>()
        };
        let Self(it) = self;
        let fields = (rows(it.alerts())?, rows(it.view_rows())?, it.errors(), it.undecided(), it.is_late());
        py.import("epzilla._records")?.call_method1("Decision", fields)
    }
}
