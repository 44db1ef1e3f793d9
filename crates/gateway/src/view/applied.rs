//! What an apply did.

use epzilla_protocol::definitions::{Changed, Kind};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Applied {
    dry_run: bool,
    definitions: Vec<Outcome>,
    /// How many `INSERT` and `DELETE` statements ran.
    table_changes: usize,
    /// How many table rows are removed because the SQL no longer inserts them.
    retracted_rows: usize,
    /// Its number in the history, if it has changed something.
    edition: Option<u64>,
    /// For `if_unchanged`.
    fingerprint: String,
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Outcome {
    name: String,
    kind: String,
    /// `created`, `replaced`, `updated`, `unchanged` or `dropped`.
    effect: String,
    loses_state: bool,
    /// What it reads that has changed, if its own text has not.
    because_of: Option<String>,
    /// Where a new or replaced view or trigger gets its state: `kept`, `log` or `nothing`.
    state_from: Option<String>,
    /// Whether it reaches further back than the events that it can be given.
    lacks_history: bool,
    /// The event time after which that makes no difference.
    complete_at: Option<String>,
    paused: bool,
    resumes_at: Option<String>,
    /// What a dropped trigger takes along: open windows and deadlines, and events that wait for the watermark.
    discarded_deadlines: Option<u64>,
    discarded_events: Option<u64>,
    /// A unified one of its SQL. Only the first 200 that change have one, in a dry run that has asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

impl Applied {
    pub fn of(applied: &epzilla_client::Applied, dry_run: bool) -> Self {
        let outcome = |outcome: &epzilla_client::Outcome| Outcome {
            name: outcome.name().into(),
            kind: outcome.kind().to_string(),
            effect: outcome.effect().to_string(),
            loses_state: outcome.loses_state(),
            because_of: outcome.because_of().map(Into::into),
            state_from: outcome.state_source().map(|source| source.to_string()),
            lacks_history: outcome.lacks_history(),
            complete_at: outcome.complete_at().map(super::time),
            paused: outcome.is_paused(),
            resumes_at: outcome.resumes_at().map(super::time),
            discarded_deadlines: outcome.discarded_deadlines(),
            discarded_events: outcome.discarded_events(),
            diff: None,
        };
        let definitions = applied.outcomes().iter().map(outcome).collect();
        Self {
            dry_run,
            definitions,
            table_changes: applied.table_changes(),
            retracted_rows: applied.retracted_rows(),
            edition: applied.edition(),
            fingerprint: applied.fingerprint().into(),
            warnings: applied.warnings().into(),
        }
    }

    pub(crate) fn with_diffs(mut self, changes: Vec<Changed>) -> Self {
        for Changed { name, kind, diff, .. } in changes {
            // Sinks have names of their own.
            let is_it = |it: &&mut Outcome| name.is(&it.name) && (it.kind == "sink") == (kind == Kind::Sink);
            if let Some(outcome) = self.definitions.iter_mut().find(is_it) {
                outcome.diff = Some(diff);
            }
        }
        self
    }
}
