//! The calls of a client. What the HTTP API has a shape for crosses as JSON of that shape.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use epzilla_client::{Advance, Apply, Decide, History, Options, Query, Subscribe, internal};
use epzilla_gateway::view;
use epzilla_model::{Alert, Micros, Position, Rank, Time};
use epzilla_pipeline::Results;
use epzilla_protocol::inquiry::{FoundRow, RowChange};
use pyo3::prelude::*;

use super::call::{Call, Runtime};
use super::pages::{Decision, Pages};
use super::producer::{Producer, Schemas};
use crate::data::Argument;
use crate::error::{of_client, raised};
use crate::found::{Found, Trigger};
use crate::rules::Rules;
use crate::run::Why;

#[pyclass(frozen, module = "_epzilla.native")]
#[derive(Clone)]
pub struct Client {
    pub runtime: Runtime,
    pub sdk: epzilla_client::Client,
    pub schemas: Schemas,
}

#[pyfunction]
pub fn connect(config: PathBuf, credentials: Option<PathBuf>, patience: Duration) -> PyResult<Call> {
    let (runtime, options) = (Runtime::current()?, Options::default().patience(patience));
    let options = credentials.into_iter().fold(options, Options::credentials);
    Ok(runtime.call(async move {
        let sdk = epzilla_client::Client::connect_with(config, options).await.map_err(of_client)?;
        Ok(Client { runtime, sdk, schemas: Schemas::default() })
    }))
}

/// As `epzilla._client.Change` has it.
#[derive(FromPyObject)]
struct Change {
    rules: Option<Rules>,
    /// The names and the edition of a rollback.
    undoes: (Vec<String>, Option<u64>),
    owner: Option<String>,
    dry_run: bool,
    prune: bool,
    allow_state_loss: bool,
    if_unchanged: Option<String>,
}

/// As `epzilla._subscription.Wanted` has it.
#[derive(FromPyObject)]
struct Wanted {
    start: String,
    triggers: Vec<String>,
    owner: Option<String>,
    labels: Vec<(String, String)>,
    since: Option<Micros>,
    until: Option<Micros>,
    id: Option<String>,
}

impl Wanted {
    fn subscribe(&self) -> PyResult<Subscribe> {
        let mut subscribe = match &*self.start {
            "now" => Subscribe::from_now(),
            "oldest" => Subscribe::from_start(),
            cursor => Subscribe::after(cursor.parse().map_err(of_client)?),
        };
        subscribe = self.triggers.iter().fold(subscribe, |it, name| it.trigger(name));
        subscribe = self.owner.iter().fold(subscribe, |it, owner| it.owner(owner));
        subscribe = self.labels.iter().fold(subscribe, |it, (name, value)| it.label(name, value));
        subscribe = self.since.map(moment).into_iter().fold(subscribe, Subscribe::since);
        subscribe = self.until.map(moment).into_iter().fold(subscribe, Subscribe::until);
        Ok(self.id.iter().fold(subscribe, |it, id| it.id(id)))
    }
}

fn moment(micros: Micros) -> SystemTime {
    internal::to_std(Time(micros))
}

pub fn json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|cause| raised("Error", cause))
}

#[pymethods]
impl Client {
    fn apply(&self, change: Change) -> PyResult<Call> {
        let (sdk, schemas, (names, edition)) = (self.sdk.clone(), self.schemas.clone(), change.undoes);
        let mut apply = Apply::rollback(names, edition);
        if let Some(rules) = change.rules {
            let sources = rules.files()?.into_iter().chain(rules.texts());
            apply = sources.fold(Apply::new(), |apply, source| apply.sql(source.name, source.text));
        }
        apply = apply.dry_run(change.dry_run).prune(change.prune).allow_state_loss(change.allow_state_loss);
        apply = change.owner.into_iter().fold(apply, Apply::owner);
        apply = change.if_unchanged.into_iter().fold(apply, Apply::if_unchanged);
        Ok(self.runtime.call(async move {
            let applied = sdk.apply(apply).await;
            schemas.forget();
            json(&view::Applied::of(&applied.map_err(of_client)?, change.dry_run))
        }))
    }

    fn history(&self, name: Option<&str>, owner: Option<&str>, before: Option<u64>, limit: usize) -> Call {
        let history = name.into_iter().fold(History::latest().limit(limit), History::name);
        let history = before.into_iter().fold(owner.into_iter().fold(history, History::owner), History::before);
        let sdk = self.sdk.clone();
        self.runtime.call(async move {
            json(&Vec::from_iter(sdk.history(history).await.map_err(of_client)?.iter().map(view::Revision::of)))
        })
    }

    fn status(&self) -> Call {
        let sdk = self.sdk.clone();
        self.runtime.call(async move { json(&epzilla::embedding::status(&sdk).await.map_err(of_client)?) })
    }

    fn advance(&self, stream: Option<&str>, time: Micros, force: bool) -> Call {
        let advance = stream.map_or(Advance::all(moment(time)), |stream| Advance::stream(stream, moment(time)));
        let sdk = self.sdk.clone();
        self.runtime
            .call(async move { sdk.advance(advance.force(force)).await.map(|()| None::<bool>).map_err(of_client) })
    }

    fn decide(&self, event: Argument<'_>, view: Option<String>) -> PyResult<Call> {
        let (asking, sdk) = (self.question(event, view)?, self.sdk.clone());
        Ok(self.runtime.call(async move { sdk.decide(&asking.await?).await.map(Decision).map_err(of_client) }))
    }

    /// Gives the rows, the warnings, and how many rows it has failed on with the first messages.
    fn query(
        &self,
        rules: Rules,
        since: Option<Micros>,
        until: Option<Micros>,
        close: Option<bool>,
        limit: Option<u64>,
    ) -> PyResult<Call> {
        let mut query = rules.files()?.into_iter().fold(Query::new(), |query, file| query.rules(file.name, file.text));
        query = rules.texts().into_iter().fold(query, |query, text| query.sql(text.name, text.text));
        query = since.map(moment).into_iter().fold(query, Query::since);
        query = until.map(moment).into_iter().fold(query, Query::until);
        query = limit.into_iter().fold(close.into_iter().fold(query, Query::close), Query::limit);
        let sdk = self.sdk.clone();
        Ok(self.runtime.call(async move { gather(sdk.query(query).await.map_err(of_client)?).await }))
    }

    fn why(&self, why: Why, edition: Option<u64>) -> Call {
        use epzilla_client::Why;
        let mut question = why.keys.iter().fold(Why::trigger(&why.trigger), |question, key| question.key(key));
        question = why.id.iter().fold(question, |question, id| question.id(id));
        question = why.at.map(moment).into_iter().fold(question, Why::at);
        question =
            why.within.map(|span| Duration::from_micros(span.unsigned_abs())).into_iter().fold(question, Why::within);
        let (question, sdk) = (edition.into_iter().fold(question, Why::edition), self.sdk.clone());
        self.runtime.call(async move { sdk.why(question).await.map_err(of_client) })
    }

    fn producer(&self, is_backfill: bool) -> PyResult<Producer> {
        let _inside = self.runtime.enter()?;
        Ok(Producer::new(self.clone(), if is_backfill { self.sdk.backfill() } else { self.sdk.producer() }))
    }

    fn subscribe(&self, wanted: Wanted, rejects: bool, goes_back: bool) -> PyResult<Call> {
        let (client, subscribe, names) =
            (self.clone(), wanted.subscribe()?, if rejects { Vec::new() } else { wanted.triggers });
        Ok(self.runtime.call(async move {
            let pages = Pages::open(&client, subscribe, rejects, goes_back).await?;
            Ok((pages, epzilla::embedding::unknown_triggers(&client.sdk, &names).await))
        }))
    }
}

impl Client {
    pub fn question(
        &self,
        event: Argument<'_>,
        view: Option<String>,
    ) -> PyResult<impl Future<Output = PyResult<Decide>> + use<>> {
        let (client, mut data) = (self.clone(), crate::data::Data::of(event, 1)?);
        Ok(async move {
            let part = data.parts().next().ok_or_else(|| raised("InvalidError", "there is no event"))??;
            let line = client.schemas.lines(&client.sdk, &data.name, part, false).await?;
            let event: &serde_json::value::RawValue =
                serde_json::from_slice(&line).map_err(|it| raised("InvalidError", it))?;
            Ok(view.iter().fold(Decide::on(&data.name, event).map_err(of_client)?, |decide, view| decide.view(view)))
        })
    }
}

async fn gather(mut rows: epzilla_client::Rows) -> PyResult<(Found, Vec<String>, u64, Vec<String>)> {
    let (signatures, mut results, mut changes) =
        (internal::opened(&rows).triggers.clone(), Results::default(), Vec::new());
    while let Some(page) = internal::found_page(&mut rows).await.map_err(of_client)? {
        for FoundRow { trigger, time, lineage, values, change } in page {
            let trigger = signatures.get(trigger).ok_or_else(|| raised("Error", "a row is of no known query"))?.clone();
            let (position, rank) = (Position::default(), Rank { lineage, ..Rank::default() });
            results.alerts.push(Alert { position, time, trigger, rank, row: values.into() });
            changes.extend(change.map(|change| match change {
                RowChange::Kept => "kept",
                RowChange::Gained => "gained",
                RowChange::Lost => "lost",
            }));
        }
    }
    let mut warnings = [rows.warnings(), rows.notes()].concat();
    if rows.is_cut() {
        warnings.push(format!("only the first {} rows are given; raise limit", results.alerts.len()));
    }
    let triggers = signatures.into_iter().zip(internal::opened(&rows).types.clone());
    let found = Found::new(triggers.map(|(signature, types)| Trigger { signature, types }).collect(), results, changes);
    Ok((found, warnings, rows.rejects(), rows.reject_messages().to_vec()))
}
