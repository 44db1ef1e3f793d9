//! The progress bar. It is drawn only on a terminal, and leaves nothing behind.

use std::io::{self, IsTerminal};
use std::time::Duration;

use epzilla_pipeline::Monitor;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// A run that is over by then shows no bar.
const FIRST_DRAWN_AFTER: Duration = Duration::from_millis(200);

/// How far the inputs have been read.
pub struct Gauge {
    pub monitor: Monitor,
    /// The bytes in all inputs. `None` if one is live.
    pub size: Option<u64>,
    /// Whether someone types an input at a terminal.
    pub typed: bool,
}

pub struct Progress {
    bar: ProgressBar,
    monitor: Monitor,
    /// Whether alerts are printed on the screen that shows the bar.
    shares_screen: bool,
    drawn: bool,
}

impl Progress {
    pub fn start(Gauge { monitor, size, typed }: Gauge) -> Self {
        let template = match size {
            Some(_) => "{wide_bar} {bytes}/{total_bytes}, {eta} left",
            None => "{spinner} {bytes} read in {elapsed}",
        };
        let target = if typed { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let bar = ProgressBar::with_draw_target(size, target)
            .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, monitor, shares_screen: io::stdout().is_terminal(), drawn: false }
    }

    pub fn update(&mut self) {
        if self.bar.elapsed() >= FIRST_DRAWN_AFTER {
            self.drawn = true;
            self.bar.set_position(self.monitor.bytes());
        }
    }

    /// Keeps the bar out of what `note` writes to standard error.
    pub fn above(&self, note: impl FnOnce()) {
        if self.drawn { self.bar.suspend(note) } else { note() }
    }

    /// Keeps the bar out of what `print` writes to standard output.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        if self.drawn && self.shares_screen { self.bar.suspend(print) } else { print() }
    }
}
