//! What the commands that read files tell their user: the progress, every reject, and a summary.

mod progress;
mod rejects;
mod summary;

pub use progress::{Gauge, Progress};
pub use rejects::{RejectsFile, write_reject};
pub use summary::{Remedies, Summary, input_warnings};
