//! A change to the system's definitions.

use epzilla_model::Name;
use epzilla_protocol::definitions as wire;

const DEFAULT_OWNER: &str = "default";

/// SQL for [`Client::apply`](crate::Client::apply). It takes effect whole or not at all.
///
/// ```
/// use epzilla_client::Apply;
///
/// let rules = "CREATE TRIGGER big AS SELECT * FROM payments WHERE amount > 500";
/// let apply = Apply::new().sql("fraud.sql", rules).owner("fraud").prune(true);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Apply {
    files: Vec<wire::RulesFile>,
    owner: Option<String>,
    dry_run: bool,
    prune: bool,
    allows_state_loss: bool,
    expects: Option<String>,
    rollback: Option<wire::Rollback>,
}

impl Apply {
    /// Without any statement yet. The owner is the one to which the client's token is limited, or else `default`.
    pub fn new() -> Self {
        Self::default()
    }

    /// In place of SQL: undoes the last change of these definitions, or without names the owner's last apply.
    ///
    /// With an `edition` from the [history](crate::Client::history), they become what they were after that.
    pub fn rollback(names: impl IntoIterator<Item = impl AsRef<str>>, edition: Option<u64>) -> Self {
        let names = names.into_iter().map(|name| Name::new(name.as_ref())).collect();
        Self { rollback: Some(wire::Rollback { names, to: edition }), ..Self::default() }
    }

    /// Adds statements. Errors and warnings give `name` as their file.
    pub fn sql(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.files.push(wire::RulesFile { name: name.into(), text: text.into() });
        self
    }

    /// Whose definitions these are.
    pub fn owner(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    /// Only reports what would happen.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Also drops the owner's definitions that the statements do not have.
    pub fn prune(self, prune: bool) -> Self {
        Self { prune, ..self }
    }

    /// Goes ahead even if state or table rows are lost that cannot be rebuilt.
    pub fn allow_state_loss(self, allows_state_loss: bool) -> Self {
        Self { allows_state_loss, ..self }
    }

    /// Takes effect only if it still has the [`fingerprint`](crate::Applied::fingerprint) of its dry run. Otherwise the
    /// error's kind is [`Changed`](crate::ErrorKind::Changed).
    pub fn if_unchanged(self, fingerprint: impl Into<String>) -> Self {
        Self { expects: Some(fingerprint.into()), ..self }
    }

    /// `tokens_owner` is the one to which the caller's token is limited.
    pub(crate) fn request(self, id: u128, tokens_owner: Option<String>) -> wire::Apply {
        let Self { files, owner, dry_run, prune, allows_state_loss, expects, rollback } = self;
        let owner = owner.or(tokens_owner).unwrap_or_else(|| DEFAULT_OWNER.into());
        wire::Apply { id, owner, files, dry_run, shows_changes: false, prune, allows_state_loss, expects, rollback }
    }
}
