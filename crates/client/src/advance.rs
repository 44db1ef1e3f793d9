//! Raising watermarks by hand.

use std::time::SystemTime;

use epzilla_model::Name;
use epzilla_protocol::ingest;

use crate::error::{ErrorKind, Result};
use crate::time;

/// Which watermarks [`Client::advance`](crate::Client::advance) raises, and how far.
#[derive(Clone, Debug)]
#[must_use]
pub struct Advance {
    stream: Option<Name>,
    watermark: SystemTime,
    force: bool,
}

impl Advance {
    /// The watermark of one stream.
    pub fn stream(name: &str, watermark: SystemTime) -> Self {
        Self { stream: Some(name.into()), watermark, force: false }
    }

    /// The watermark of every stream that has one.
    pub fn all(watermark: SystemTime) -> Self {
        Self { stream: None, watermark, force: false }
    }

    /// Allows a time after now. Every event before that time will be late.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    pub(crate) fn request(self) -> Result<ingest::Advance> {
        let outside = || ErrorKind::Invalid.because("a watermark must lie in the years 1 to 9999");
        let watermark = time::from_std(self.watermark).ok_or_else(outside)?;
        Ok(ingest::Advance { stream: self.stream, watermark, force: self.force })
    }
}
