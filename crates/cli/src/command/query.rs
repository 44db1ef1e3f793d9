//! `epzilla query`: a query or a back-test over a running system's retained events.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use epzilla_client::{Difference, Rows, internal};
use epzilla_formats::write::{AlertWriter, Pace};
use epzilla_model::{Alert, Name, Position, Rank, Signature, Value};
use epzilla_protocol::inquiry::FoundRow;

use super::Verdict;
use super::run::OutputFormat;
use crate::console::{self, counted};
use crate::error::{Error, Result};
use crate::input::EndAction;
use crate::remote::{self, Remote};
use crate::rules;

#[derive(clap::Args)]
pub struct Query {
    /// A SELECT, and any rule files or folders that it needs. Without a SELECT, their triggers are back-tested
    #[arg(value_name = "SQL|RULES", required_unless_present = "queries")]
    words: Vec<String>,

    /// A query, as for run. May be repeated
    #[arg(short = 'e', long = "query", value_name = "SQL", allow_hyphen_values = true)]
    queries: Vec<String>,

    /// Only rows from this event time on, or from so long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = remote::moment)]
    since: Option<SystemTime>,

    /// Only rows before this event time
    #[arg(long, value_name = "TIME", value_parser = remote::moment)]
    until: Option<SystemTime>,

    /// What the end of the log means [default: close for a SELECT, hold for a back-test]
    #[arg(long, value_enum, value_name = "ACTION", ignore_case = true)]
    at_end: Option<EndAction>,

    /// The most rows [default: 1000000, and more are a failure]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u64>,

    /// How rows are printed
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "jsonl", ignore_case = true)]
    output: OutputFormat,

    #[command(flatten)]
    remote: Remote,
}

impl Query {
    pub fn execute(self) -> Result<Verdict> {
        let request = self.request()?;
        self.remote.run_until_signal(async |client| {
            let mut rows =
                client.query(request).await.map_err(|error| Error::in_sql(error, "the query was refused"))?;
            rows.warnings().iter().for_each(|warning| console::rendered(warning));
            let mut printer = Printer::new(&rows, self.output);
            while let Some(page) = internal::found_page(&mut rows).await? {
                page.into_iter().try_for_each(|found| printer.add(&mut rows, found))?;
                printer.flush().await?;
            }
            printer.writer.finish(&mut printer.buffer);
            printer.flush().await?;
            printer.summarise(&rows);
            Ok(self.judge(&rows))
        })
    }

    fn request(&self) -> Result<epzilla_client::Query> {
        let is_file =
            |word: &&String| Path::new(word).exists() || word.ends_with(".sql") || !word.contains(char::is_whitespace);
        let (paths, texts): (Vec<_>, Vec<_>) = self.words.iter().partition(is_file);
        let mut request = epzilla_client::Query::new();
        for file in rules::files(&Vec::from_iter(paths.into_iter().map(PathBuf::from)), &["sql"])? {
            let source = rules::read(&file)?;
            request = request.rules(source.name, source.text);
        }
        let texts = Vec::from_iter(texts.into_iter().chain(&self.queries).cloned());
        let request = rules::typed("query", &texts).fold(request, |all, source| all.sql(source.name, source.text));
        let request = self.since.into_iter().fold(request, epzilla_client::Query::since);
        let request = self.until.into_iter().fold(request, epzilla_client::Query::until);
        let request = self.limit.into_iter().fold(request, epzilla_client::Query::limit);
        Ok(self.at_end.into_iter().fold(request, |all, action| all.close(matches!(action, EndAction::Close))))
    }

    fn judge(&self, rows: &Rows) -> Verdict {
        rows.reject_messages().iter().for_each(|message| console::note(format_args!("  {message}")));
        let kind = if rows.is_short() { "error" } else { "note" };
        rows.notes().iter().for_each(|note| console::note(format_args!("{kind}: {note}")));
        if rows.is_cut() {
            console::warn("there are more rows than the limit; pass --since, --until or a higher --limit");
        }
        if rows.is_short() || rows.rejects() > 0 || rows.is_cut() && self.limit.is_none() {
            Verdict::Failed
        } else {
            Verdict::Passed
        }
    }
}

/// A back-test's rows say how they compare: in JSON with a field, and otherwise with a first column.
struct Printer {
    format: OutputFormat,
    triggers: Vec<Arc<Signature>>,
    writer: Box<dyn AlertWriter>,
    buffer: Vec<u8>,
    count: u64,
    differences: BTreeMap<Name, BTreeMap<Difference, u64>>,
}

impl Printer {
    fn new(rows: &Rows, format: OutputFormat) -> Self {
        let opened = internal::opened(rows);
        let shown = |trigger: &Arc<Signature>| {
            let columns =
                opened.is_back_test.then(|| Name::new("change")).into_iter().chain(trigger.columns.iter().cloned());
            Arc::new(Signature {
                name: trigger.name.clone(),
                version: trigger.version,
                columns: columns.collect(),
                labels: trigger.labels.clone(),
            })
        };
        let triggers = Vec::from_iter(opened.triggers.iter().map(shown));
        let differences =
            triggers.iter().filter(|_| opened.is_back_test).map(|it| (it.name.clone(), BTreeMap::new())).collect();
        Self {
            format,
            writer: format.writer(&triggers, Pace::Paged),
            triggers,
            buffer: Vec::new(),
            count: 0,
            differences,
        }
    }

    fn add(&mut self, rows: &mut Rows, mut found: FoundRow) -> Result<()> {
        self.count += 1;
        let trigger = self.triggers[found.trigger].clone();
        if found.change.is_some() {
            let row = internal::row(rows, &found)?;
            let difference = row.difference().unwrap_or(Difference::Kept);
            *self.differences.entry(trigger.name.clone()).or_default().entry(difference).or_default() += 1;
            if matches!(self.format, OutputFormat::Jsonl) {
                return writeln!(self.buffer, "{}", row.json()).map_err(Error::of_stdout);
            }
            found.values.insert(0, Value::text(&difference.to_string()));
        }
        let rank = Rank { lineage: found.lineage, ..Rank::default() };
        self.writer.write(
            &Alert { position: Position(0), time: found.time, trigger, rank, row: found.values.into() },
            &mut self.buffer,
        );
        Ok(())
    }

    /// On another thread, so that a reader that has stopped cannot keep a signal from being seen.
    async fn flush(&mut self) -> Result<()> {
        let bytes = std::mem::take(&mut self.buffer);
        let written =
            tokio::task::spawn_blocking(move || io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()))
                .await;
        written.unwrap_or_else(|panic| Err(panic.into())).map_err(Error::of_stdout)
    }

    fn summarise(&self, rows: &Rows) {
        for (name, counts) in &self.differences {
            let [kept, gained, lost] = [Difference::Kept, Difference::Gained, Difference::Lost]
                .map(|it| counts.get(&it).copied().unwrap_or(0));
            console::note(format_args!(
                "{name}: {}; against the live version {gained} gained, {lost} lost",
                counted(kept + gained, "alert")
            ));
        }
        console::note(format_args!("{}, {}", counted(self.count, "row"), counted(rows.rejects(), "reject")));
    }
}
