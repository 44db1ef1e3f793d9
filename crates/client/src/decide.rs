//! Asking what one event would cause.

use epzilla_alerts::{Body, Renderer};
use epzilla_model::Name;
use epzilla_protocol::decide as wire;
use epzilla_protocol::ingest::Payload;
use epzilla_protocol::output::Record;
use serde::Serialize;

use crate::Row;
use crate::error::Result;
use crate::producer::write_line;

/// An event for [`Client::decide`](crate::Client::decide) or [`Producer::decide`](crate::Producer::decide).
///
/// ```no_run
/// # use epzilla_client::{Client, Decide};
/// # async fn example(client: Client, payment: serde_json::Value) -> Result<(), epzilla_client::Error> {
/// let decision = client.decide(&Decide::on("payments", &payment)?).await?;
/// let is_approved = decision.alerts().is_empty() && decision.undecided().is_empty();
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Decide {
    pub(crate) stream: Name,
    pub(crate) line: Vec<u8>,
    view: Option<Name>,
}

impl Decide {
    /// The event must serialise to one JSON object.
    pub fn on<T: Serialize + ?Sized>(stream: &str, event: &T) -> Result<Self> {
        let mut line = Vec::new();
        write_line(event, &mut line)?;
        Ok(Self { stream: stream.into(), line, view: None })
    }

    /// Also asks for this view's rows for the event.
    pub fn view(self, name: &str) -> Self {
        Self { view: Some(name.into()), ..self }
    }

    pub(crate) fn request(&self) -> wire::Decide {
        let payload = Payload::JsonLines { text: self.line.clone().into(), first_line: 1 };
        wire::Decide { stream: self.stream.clone(), payload, view: self.view.clone(), stored_as: None }
    }
}

/// What an event would cause at once.
#[derive(Clone, Debug)]
pub struct Decision {
    alerts: Vec<Row>,
    view_rows: Vec<Row>,
    errors: Vec<String>,
    undecided: Vec<String>,
    is_late: bool,
}

impl Decision {
    pub(crate) fn of(wire::Decided { records, rows, undecided, is_late }: wire::Decided) -> Result<Self> {
        let mut renderer = Renderer::default();
        let mut read = |records: &[Record]| {
            let items = records.iter().map(|record| &record.item).filter(|item| !item.is_reject());
            items.map(|item| Row::without_id(item, &mut renderer)).collect::<Result<_>>()
        };
        let error = |Record { item, .. }: &Record| match &item.body {
            Body::Reject(reject) => Some(format!("{}: {}", item.name, reject.message)),
            _ => None,
        };
        let (errors, undecided) =
            (records.iter().filter_map(error).collect(), undecided.iter().map(Name::to_string).collect());
        Ok(Self { alerts: read(&records)?, view_rows: read(&rows)?, errors, undecided, is_late })
    }

    /// Those that need no later event and no deadline.
    pub fn alerts(&self) -> &[Row] {
        &self.alerts
    }

    /// The rows that the view which was named gives for the event. A window function gives one.
    pub fn view_rows(&self) -> &[Row] {
        &self.view_rows
    }

    /// One message for each trigger or view that fails on the event.
    pub fn errors(&self) -> &[String] {
        &self.errors
    }

    /// The triggers that could not answer in time, for example because they are still warming up.
    pub fn undecided(&self) -> &[String] {
        &self.undecided
    }

    /// Whether the event is before its stream's watermark. It was judged as if it were at the watermark.
    pub fn is_late(&self) -> bool {
        self.is_late
    }
}
