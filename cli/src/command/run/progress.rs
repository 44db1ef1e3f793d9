//! The progress bar. It is drawn only on a terminal, and leaves nothing behind.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::pipeline::{Inputs, Meter};

/// A run that is over by then shows no bar.
const FIRST_DRAWN_AFTER: Duration = Duration::from_millis(200);

pub struct Progress {
    bar: ProgressBar,
    meter: Meter,
    /// Whether alerts are printed on the screen that shows the bar.
    shares_screen: bool,
    drawn: bool,
}

impl Progress {
    pub fn start(inputs: &Inputs) -> Self {
        let template = match inputs.size() {
            Some(_) => "{wide_bar} {bytes}/{total_bytes}, {eta} left",
            None => "{spinner} {bytes} read in {elapsed}",
        };
        let target = if inputs.are_typed() { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let bar = ProgressBar::with_draw_target(inputs.size(), target)
            .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, meter: inputs.meter(), shares_screen: io::stdout().is_terminal(), drawn: false }
    }

    pub fn update(&mut self) {
        if self.bar.elapsed() >= FIRST_DRAWN_AFTER {
            self.drawn = true;
            self.bar.set_position(self.meter.bytes());
        }
    }

    /// Keeps the bar out of what `print` writes to standard output.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        if self.drawn && self.shares_screen { self.bar.suspend(print) } else { print() }
    }
}
