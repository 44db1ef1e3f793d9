//! A query or a back-test over the retained events, and the reading of what it finds.

use std::collections::VecDeque;
use std::fmt;
use std::time::SystemTime;

use epzilla_alerts::{Alert, Body, Header, Item, Kind, Renderer, SharedHeader};
use epzilla_model::{Explanation, Name, Signature};
use epzilla_protocol::definitions::RulesFile;
use epzilla_protocol::inquiry::{
    self as wire, Conclusion, Findings, FoundRow, Inquire, Opened, Question, ReadFindings,
};

use crate::error::{ErrorKind, Result};
use crate::route::Limits;
use crate::{Client, Row, time};

/// SQL for [`Client::query`](crate::Client::query). It changes nothing in the system.
///
/// ```no_run
/// # use epzilla_client::{Client, Query};
/// # async fn example(client: Client) -> Result<(), epzilla_client::Error> {
/// let mut rows = client.query(Query::new().sql("big", "SELECT * FROM payments WHERE amount > 500")).await?;
/// while let Some(row) = rows.next().await? {
///     println!("{}", row.json());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Query(pub(crate) wire::Query);

impl Query {
    /// Without any SQL yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds statements, which may end with a bare `SELECT`. Without one, the triggers are back-tested against their
    /// live versions.
    pub fn sql(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.0.queries.push(RulesFile { name: name.into(), text: text.into() });
        self
    }

    /// Adds a rules file, as for an apply.
    pub fn rules(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.0.files.push(RulesFile { name: name.into(), text: text.into() });
        self
    }

    /// Only the rows from this event time on. Their windows still reach further back.
    pub fn since(self, time: SystemTime) -> Self {
        Self(wire::Query { since: Some(time::clamped(time)), ..self.0 })
    }

    /// Only the rows before this event time.
    pub fn until(self, time: SystemTime) -> Self {
        Self(wire::Query { until: Some(time::clamped(time)), ..self.0 })
    }

    /// Whether time ends with the log, so that windows close and deadlines fire. By default it does for a bare
    /// `SELECT`, and not for a back-test.
    pub fn close(self, closes: bool) -> Self {
        Self(wire::Query { closes: Some(closes), ..self.0 })
    }

    /// The most rows. The default is 1,000,000.
    pub fn limit(self, rows: u64) -> Self {
        Self(wire::Query { limit: Some(rows), ..self.0 })
    }
}

/// What a query finds. Dropping it cancels the query.
pub struct Rows {
    client: Client,
    request: ReadFindings,
    pub(crate) opened: Opened,
    headers: Vec<SharedHeader>,
    ready: VecDeque<FoundRow>,
    progress: f64,
    conclusion: Option<Conclusion>,
    renderer: Renderer,
}

impl Rows {
    pub(crate) async fn ask(client: &Client, question: Question) -> Result<Self> {
        let id = client.directory.new_id();
        Ok(Self::of(client, id, client.ask(&Inquire { id, question }, Limits::ORDINARY).await?))
    }

    pub(crate) fn of(client: &Client, id: u128, opened: Opened) -> Self {
        let header = |it: &Signature| Header {
            labels: it.labels.to_vec(),
            ..Header::new(Kind::Trigger, Name::default(), it.columns.to_vec())
        };
        Self {
            client: client.clone(),
            request: ReadFindings { id, node: opened.node.clone(), offset: 0, cancels: false },
            headers: opened.triggers.iter().map(|trigger| header(trigger).share()).collect(),
            opened,
            ready: VecDeque::new(),
            progress: 0.0,
            conclusion: None,
            renderer: Renderer::default(),
        }
    }

    /// Waits for the next one. It is safe to cancel. The system gives up a query that nobody has read for a while.
    pub async fn next(&mut self) -> Result<Option<Row>> {
        while self.ready.is_empty() {
            let Some(page) = self.next_page().await? else { return Ok(None) };
            self.ready = page.into();
        }
        self.ready.pop_front().map(|found| self.row(&found)).transpose()
    }

    /// The share of its present pass over the log that is done. A back-test takes two.
    pub fn progress(&self) -> f64 {
        self.progress
    }

    /// About the SQL, as for an apply.
    pub fn warnings(&self) -> &[String] {
        &self.opened.warnings
    }

    /// What the retained history lacks, in sentences.
    pub fn notes(&self) -> &[String] {
        &self.opened.notes
    }

    /// Whether the history is too short for what was asked, so that rows may be missing or wrong.
    pub fn is_short(&self) -> bool {
        self.opened.is_short
    }

    /// After the last row: whether there were more than the limit.
    pub fn is_cut(&self) -> bool {
        self.conclusion.as_ref().is_some_and(|it| it.is_cut)
    }

    /// After the last row: on how many rows the query has failed.
    pub fn rejects(&self) -> u64 {
        self.conclusion.as_ref().map_or(0, |it| it.rejects)
    }

    /// Why it failed on the first few of those.
    pub fn reject_messages(&self) -> &[String] {
        self.conclusion.as_ref().map_or(&[], |it| &it.reject_messages)
    }

    /// It is empty after a long poll without news.
    pub(crate) async fn next_page(&mut self) -> Result<Option<Vec<FoundRow>>> {
        if self.conclusion.is_some() {
            return Ok(None);
        }
        let Findings { rows, progress, conclusion } = self.client.ask(&self.request, Limits::ORDINARY).await?;
        self.request.offset += rows.len() as u64;
        (self.progress, self.conclusion) = (progress, conclusion);
        Ok(Some(rows))
    }

    pub(crate) fn row(&mut self, FoundRow { trigger, time, lineage, values, change }: &FoundRow) -> Result<Row> {
        let known = self.opened.triggers.get(*trigger).zip(self.headers.get(*trigger));
        let (signature, header) = known.ok_or_else(|| ErrorKind::Invalid.because("a row is of no known query"))?;
        let alert = Alert { id: signature.alert_id(*lineage), time: *time, row: epzilla_alerts::Row::of(values) };
        let item = Item { name: signature.name.clone(), header: header.clone(), body: Body::Alert(alert) };
        Row::read(&item, *change, &mut self.renderer)
    }

    /// The answer to a `why`.
    pub(crate) async fn explanation(mut self) -> Result<Explanation> {
        while self.next_page().await?.is_some() {}
        Ok(self.conclusion.as_mut().map(|it| std::mem::take(&mut it.explanation)).unwrap_or_default())
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current()
            && self.conclusion.is_none()
        {
            let (client, request) = (self.client.clone(), ReadFindings { cancels: true, ..self.request.clone() });
            runtime.spawn(async move { client.ask(&request, Limits::ORDINARY).await });
        }
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("read", &self.request.offset).finish_non_exhaustive()
    }
}
