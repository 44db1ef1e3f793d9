//! What an apply did.

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Applied {
    dry_run: bool,
    definitions: Vec<Outcome>,
    /// How many `INSERT` and `DELETE` statements ran.
    table_changes: usize,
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
}

impl Applied {
    pub fn of(applied: &epzilla_client::Applied, dry_run: bool) -> Self {
        let outcome = |outcome: &epzilla_client::Outcome| Outcome {
            name: outcome.name().into(),
            kind: outcome.kind().to_string(),
            effect: outcome.effect().to_string(),
            loses_state: outcome.loses_state(),
            because_of: outcome.because_of().map(Into::into),
        };
        let definitions = applied.outcomes().iter().map(outcome).collect();
        Self { dry_run, definitions, table_changes: applied.table_changes(), warnings: applied.warnings().into() }
    }
}
