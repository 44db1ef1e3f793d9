//! A line of the audit trail.

use epzilla_catalog::Audited;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Act {
    /// It grows from act to act, with gaps.
    pub number: u64,
    pub time: String,
    /// The holder's name. There is none in a system without credentials.
    pub token: Option<String>,
    /// The command, such as `apply`.
    pub action: String,
    /// For people. Its wording may change.
    pub detail: String,
}

impl Act {
    pub fn of(Audited { index, time, act, .. }: Audited) -> Self {
        let token = Some(act.token).filter(|token| !token.is_empty());
        Self { number: index.0, time: time.to_string(), token, action: act.action, detail: act.detail }
    }
}
