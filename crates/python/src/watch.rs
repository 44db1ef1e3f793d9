//! Lets long work notice Ctrl-C, and tell how far it is.
//!
//! Python runs a signal's handler only when it is asked to. So whatever reads input or takes results calls `look`, which
//! takes the interpreter's lock a few times a second. An exception then has to cross code that knows only errors of its
//! own. It waits in the watch, and `outcome` puts it in the place of the error that it has caused.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pyo3::prelude::*;

pub const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Watch(Arc<Shared>);

struct Shared {
    caller: ThreadId,
    last_look: Mutex<Instant>,
    /// Is called with the share that is done, or `None`, and the number of alerts.
    progress: Option<Py<PyAny>>,
    /// For each input: the bytes or rows that have been read, and how many there are.
    inputs: Mutex<Vec<(Arc<AtomicU64>, Option<u64>)>>,
    alerts: AtomicU64,
    raised: Mutex<Option<PyErr>>,
}

impl Watch {
    pub fn new(progress: Option<Py<PyAny>>) -> Self {
        Self(Arc::new(Shared {
            caller: thread::current().id(),
            last_look: Mutex::new(Instant::now()),
            progress,
            inputs: Mutex::new(Vec::new()),
            alerts: AtomicU64::new(0),
            raised: Mutex::new(None),
        }))
    }

    pub fn look(&self) -> PyResult<()> {
        if self.0.last_look.lock().elapsed() < LOOK_EVERY { Ok(()) } else { self.look_now() }
    }

    fn look_now(&self) -> PyResult<()> {
        if thread::current().id() != self.0.caller {
            return Ok(());
        }
        let outcome = Python::attach(|py| {
            py.check_signals()?;
            let Some(progress) = &self.0.progress else { return Ok(()) };
            progress.call1(py, (self.share(), self.0.alerts.load(Relaxed))).map(drop)
        });
        *self.0.last_look.lock() = Instant::now();
        outcome
    }

    /// Inputs are merged by time, so they go on side by side.
    fn share(&self) -> Option<f64> {
        let inputs = self.0.inputs.lock();
        let shares = inputs.iter().map(|(done, all)| Some((done.load(Relaxed) as f64 / (*all)? as f64).min(1.0)));
        shares.sum::<Option<f64>>().filter(|_| !inputs.is_empty()).map(|sum| sum / inputs.len() as f64)
    }

    /// For one more input, of so many bytes or rows.
    pub fn meter(&self, size: Option<u64>) -> Meter {
        let done = Arc::new(AtomicU64::new(0));
        self.0.inputs.lock().push((done.clone(), size));
        Meter { watch: self.clone(), done }
    }

    /// Forgets what has been read in preparation.
    pub fn start_again(&self) {
        self.0.inputs.lock().clear();
    }

    pub fn count_alerts(&self, count: usize) {
        self.0.alerts.fetch_add(count as u64, Relaxed);
    }

    /// Keeps the exception, and gives an error that stands for it.
    pub fn stop(&self, error: PyErr) -> io::Error {
        self.0.raised.lock().get_or_insert(error);
        io::Error::other("an exception was raised")
    }

    /// Does the work without the interpreter's lock.
    pub fn outcome<T: Send>(&self, py: Python<'_>, work: impl FnOnce() -> PyResult<T> + Send) -> PyResult<T> {
        let outcome = py.detach(work);
        self.0.raised.lock().take().map_or(outcome, Err)
    }
}

pub struct Meter {
    watch: Watch,
    done: Arc<AtomicU64>,
}

impl Meter {
    pub fn count(&self, amount: usize) -> PyResult<()> {
        self.done.fetch_add(amount as u64, Relaxed);
        self.watch.look()
    }

    pub fn reading<R: Read>(self, bytes: R) -> Metered<R> {
        Metered(bytes, self)
    }
}

pub struct Metered<R>(R, Meter);

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(bytes, meter) = self;
        let read = bytes.read(buffer);
        let looked = match &read {
            Ok(count) => meter.count(*count),
            // A signal has ended the wait for a pipe.
            Err(_) => meter.watch.look_now(),
        };
        looked.map_err(|error| meter.watch.stop(error)).and(read)
    }
}
