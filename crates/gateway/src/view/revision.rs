//! One apply in the history.

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Revision {
    edition: u64,
    time: String,
    /// Without credentials there is none.
    token: Option<String>,
    owner: String,
    changes: Vec<Change>,
    /// How many more changes there are. Ask for those by name.
    unlisted: usize,
}

#[derive(Serialize, ToSchema)]
struct Change {
    name: String,
    kind: String,
    effect: String,
    /// `true` if it was paused, and `false` if it was resumed.
    paused: Option<bool>,
    before: Option<String>,
    after: Option<String>,
    diff: String,
}

impl Revision {
    pub fn of(revision: &epzilla_client::Revision) -> Self {
        let change = |change: &epzilla_client::Change| Change {
            name: change.name().into(),
            kind: change.kind().to_string(),
            effect: change.effect().to_string(),
            paused: change.pauses(),
            before: change.before().map(Into::into),
            after: change.after().map(Into::into),
            diff: change.diff().into(),
        };
        Self {
            edition: revision.edition(),
            time: super::time(revision.time()),
            token: revision.token().map(Into::into),
            owner: revision.owner().into(),
            changes: revision.changes().iter().map(change).collect(),
            unlisted: revision.unlisted(),
        }
    }
}
