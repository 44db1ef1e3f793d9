//! What goes wrong with a connector.

use std::fmt::Display;
use std::time::Duration;

/// Its text is shown in `status`, so it holds no secret.
#[derive(Debug)]
pub struct Failure {
    pub message: String,
    /// The least pause that the other side has asked for.
    pub retry_after: Duration,
    /// A receiver will never take the alert that it was given, though it takes others. Any other failure is tried again.
    pub is_refusal: bool,
}

impl Failure {
    pub fn refusal(cause: impl Display) -> Self {
        Self { is_refusal: true, ..cause.into() }
    }
}

impl<T: Display> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self { message: cause.to_string(), retry_after: Duration::ZERO, is_refusal: false }
    }
}

pub type Result<T> = std::result::Result<T, Failure>;
