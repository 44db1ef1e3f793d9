//! Alerts to standard output, through a buffer of bounded size.

use std::io::{self, Write};

use epzilla_formats::write::AlertWriter;
use epzilla_model::Alert;

use crate::error::{Error, Result};
use crate::report::Progress;

const BUFFER_BYTES: usize = 256 << 10;

pub struct Printer {
    writer: Box<dyn AlertWriter>,
    buffer: Vec<u8>,
    progress: Progress,
}

impl Printer {
    pub fn new(writer: Box<dyn AlertWriter>, progress: Progress) -> Self {
        Self { writer, buffer: Vec::with_capacity(2 * BUFFER_BYTES), progress }
    }

    pub fn print(&mut self, alert: &Alert) -> Result<()> {
        self.writer.write(alert, &mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.progress.update();
        if self.buffer.is_empty() {
            return Ok(());
        }
        let mut out = io::stdout().lock();
        let written = self.progress.aside(|| out.write_all(&self.buffer).and_then(|()| out.flush()));
        self.buffer.clear();
        written.map_err(Error::of_stdout)
    }

    /// Also takes the progress bar away.
    pub fn finish(mut self) -> Result<()> {
        self.writer.finish(&mut self.buffer);
        self.flush()
    }
}
