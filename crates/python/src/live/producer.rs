//! Sends Arrow data, dicts and files through the SDK's producer.

use std::collections::HashMap;
use std::future;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use epzilla_client::internal;
use epzilla_model::{Name, Schema};
use epzilla_protocol::ingest::Describe;
use pyo3::prelude::*;

use super::call::Call;
use super::client::{Client, json};
use super::files;
use super::pages::Decision;
use crate::data::{Argument, Data, PART_ROWS, Part, Parts};
use crate::error::{bad_input, of_client};
use crate::lines;

/// How long a large send keeps an event loop, or a signal, waiting.
const TURN: Duration = Duration::from_millis(5);
/// Another client may change a declaration.
const SCHEMA_LASTS: Duration = Duration::from_secs(5);

/// The declarations of the targets, which tell how columns are to be named and times written.
#[derive(Clone, Default)]
pub struct Schemas(Arc<parking_lot::Mutex<HashMap<Name, Described>>>);

/// With the time at which it was asked for.
type Described = (Instant, Arc<Schema>);

impl Schemas {
    pub fn forget(&self) {
        self.0.lock().clear();
    }

    pub async fn lines(
        &self,
        sdk: &epzilla_client::Client,
        target: &str,
        part: Part,
        deletes: bool,
    ) -> PyResult<Vec<u8>> {
        let schema = self.of(sdk, target, deletes).await?;
        lines::sent(part, &schema).map_err(|cause| bad_input(format_args!("cannot send this to {target}: {cause}")))
    }

    async fn of(&self, sdk: &epzilla_client::Client, target: &str, deletes: bool) -> PyResult<Arc<Schema>> {
        let name = Name::new(target);
        let known = self.0.lock().get(&name).filter(|(asked, _)| asked.elapsed() < SCHEMA_LASTS).cloned();
        let mut schema = match known {
            Some((_, schema)) => schema,
            None => {
                let input = internal::ask(sdk, &Describe { name: name.clone() }).await.map_err(of_client)?;
                let schema = epzilla_definitions::schema(&input).map_err(bad_input)?;
                self.0.lock().insert(name, (Instant::now(), schema.clone()));
                schema
            }
        };
        if deletes {
            schema = schema.of_keys().map_err(bad_input)?.into();
        }
        Ok(schema)
    }
}

#[pyclass(frozen, module = "_epzilla.native")]
pub struct Producer {
    client: Client,
    sdk: Arc<tokio::sync::Mutex<epzilla_client::Producer>>,
    /// The number of the last event that it has taken.
    taken: Arc<AtomicU64>,
}

impl Producer {
    pub fn new(client: Client, sdk: epzilla_client::Producer) -> Self {
        Self { client, sdk: Arc::new(sdk.into()), taken: Arc::default() }
    }

    fn send_parts(
        &self,
        name: String,
        parts: impl Future<Output = PyResult<Parts>> + Send + 'static,
        deletes: bool,
    ) -> Call {
        let (client, producer, taken) = (self.client.clone(), self.sdk.clone(), self.taken.clone());
        self.client.runtime.call(async move {
            let (mut last, mut turn) = (taken.load(Relaxed), Instant::now());
            for part in parts.await? {
                let text = client.schemas.lines(&client.sdk, &name, part?, deletes).await?;
                // It is not held while a generator runs, so that others can send or flush meanwhile.
                let (mut producer, mut start) = (producer.lock().await, 0);
                for end in memchr::memchr_iter(b'\n', &text) {
                    last = internal::send_line(&mut producer, &name, &text[start..=end], deletes)
                        .await
                        .map_err(of_client)?;
                    taken.store(last, Relaxed);
                    start = end + 1;
                }
                drop(producer);
                if turn.elapsed() > TURN {
                    tokio::task::yield_now().await;
                    turn = Instant::now();
                }
            }
            Ok(last)
        })
    }
}

#[pymethods]
impl Producer {
    #[getter]
    fn taken(&self) -> u64 {
        self.taken.load(Relaxed)
    }

    /// Gives the number of the last event. The events of a generator leave one by one, since it may wait between them.
    fn send(&self, input: Argument<'_>, deletes: bool) -> PyResult<Call> {
        let at_once = if input.rows.is_some() { PART_ROWS } else { 1 };
        let mut data = Data::of(input, at_once)?;
        Ok(self.send_parts(data.name.clone(), future::ready(Ok(data.parts())), deletes))
    }

    fn send_files(&self, name: String, paths: Vec<PathBuf>, deletes: bool) -> Call {
        let (client, target) = (self.client.clone(), name.clone());
        let parts = async move { files::parts(paths, client.schemas.of(&client.sdk, &target, deletes).await?) };
        self.send_parts(name, parts, deletes)
    }

    fn decide(&self, event: Argument<'_>, view: Option<String>) -> PyResult<Call> {
        let (asking, producer, taken) = (self.client.question(event, view)?, self.sdk.clone(), self.taken.clone());
        Ok(self.client.runtime.call(async move {
            let (question, mut producer) = (asking.await?, producer.lock().await);
            let decision = producer.decide(&question).await;
            taken.store(internal::taken(&producer), Relaxed);
            decision.map(Decision).map_err(of_client)
        }))
    }

    /// Gives the receipt as JSON, and the number of the last event that it covers.
    fn flush(&self) -> Call {
        let producer = self.sdk.clone();
        self.client.runtime.call(async move {
            let mut producer = producer.lock().await;
            let receipt = producer.flush().await.map_err(of_client)?;
            let rejects = Vec::from_iter(
                receipt
                    .rejects()
                    .iter()
                    .map(|it| (it.reason().to_string(), it.message(), it.target(), it.number(), it.record())),
            );
            let counts = (receipt.accepted(), receipt.late(), receipt.rejected());
            Ok((json(&(counts, rejects, receipt.warnings()))?, internal::taken(&producer)))
        })
    }
}
