//! What goes wrong with a connector.

use std::fmt::Display;
use std::time::Duration;

/// Every failure is tried again. Its text is shown in `status`, so it holds no secret.
#[derive(Debug)]
pub struct Failure {
    pub message: String,
    /// The least pause that the other side has asked for.
    pub retry_after: Duration,
}

impl<T: Display> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self { message: cause.to_string(), retry_after: Duration::ZERO }
    }
}

pub type Result<T> = std::result::Result<T, Failure>;
