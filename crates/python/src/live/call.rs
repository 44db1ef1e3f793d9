//! A future that Python drives, by blocking or from an event loop.
//!
//! It is polled on the caller's thread, so a call that need not wait costs no change of threads. Connections, timers and
//! producers run on the two threads of one runtime, which never need the interpreter's lock but to wake an event loop.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;
use std::{process, thread};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::error::raised;
use crate::watch::LOOK_EVERY;

/// That of one process. A child of `fork` has none of its threads, and starts its own.
#[derive(Clone, Copy)]
pub struct Runtime {
    process: u32,
    tokio: &'static tokio::runtime::Runtime,
}

impl Runtime {
    pub fn current() -> PyResult<Self> {
        static CURRENT: Mutex<Option<Runtime>> = Mutex::new(None);
        let mut current = CURRENT.lock();
        if let Some(runtime) = current.filter(|runtime| runtime.process == process::id()) {
            return Ok(runtime);
        }
        let tokio = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("epzilla")
            .enable_all()
            .build()?;
        Ok(*current.insert(Self { process: process::id(), tokio: Box::leak(Box::new(tokio)) }))
    }

    pub fn enter(self) -> PyResult<tokio::runtime::EnterGuard<'static>> {
        if self.process != process::id() {
            return Err(raised("Error", "a connection does not outlive fork(); connect again in the child process"));
        }
        Ok(self.tokio.enter())
    }

    pub fn call<T>(self, work: impl Future<Output = PyResult<T>> + Send + 'static) -> Call
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let convert = |value: T| -> Answer { Box::new(|py| value.into_py_any(py)) };
        Call { runtime: self, work: Mutex::new(Some(work.map(move |outcome| outcome.map(convert)).boxed())) }
    }
}

type Answer = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;
type Work = BoxFuture<'static, PyResult<Answer>>;

#[pyclass(frozen, module = "_epzilla.native")]
pub struct Call {
    runtime: Runtime,
    /// `None` while it is being polled, and after its end.
    work: Mutex<Option<Work>>,
}

impl Call {
    /// `None` if `drive` has left the work unfinished.
    fn step(
        &self,
        py: Python<'_>,
        drive: impl FnOnce(&mut Work) -> Poll<PyResult<Answer>> + Send,
    ) -> PyResult<Option<Py<PyAny>>> {
        let mut work = self.work.lock().take().ok_or_else(|| raised("Error", "this call has ended"))?;
        let outcome = py.detach(|| {
            let _inside = self.runtime.enter()?;
            let outcome = drive(&mut work);
            *self.work.lock() = Some(work).filter(|_| outcome.is_pending());
            PyResult::Ok(outcome)
        });
        match outcome? {
            Poll::Ready(answer) => answer?(py).map(Some),
            Poll::Pending => Ok(None),
        }
    }
}

#[pymethods]
impl Call {
    fn wait(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        // No executor's `block_on` may be nested, as it is when a generator that is being sent reads a subscription.
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let for_a_while = |work: &mut Work| {
            let began = Instant::now();
            loop {
                let outcome = work.poll_unpin(&mut Context::from_waker(&waker));
                match LOOK_EVERY.checked_sub(began.elapsed()) {
                    Some(left) if outcome.is_pending() => thread::park_timeout(left),
                    _ => return outcome,
                }
            }
        };
        loop {
            if let Some(answer) = self.step(py, for_a_while)? {
                return Ok(answer);
            }
            py.check_signals()?;
        }
    }

    /// The answer in a tuple, or `None` and later a call of `wake`, from any thread.
    fn poll(&self, py: Python<'_>, wake: Py<PyAny>) -> PyResult<Option<(Py<PyAny>,)>> {
        let waker = Waker::from(Arc::new(Callback(wake)));
        Ok(self.step(py, |work| work.poll_unpin(&mut Context::from_waker(&waker)))?.map(|answer| (answer,)))
    }

    /// Drops the work at once, so that it lets go of its producer or subscription.
    fn cancel(&self, py: Python<'_>) {
        let work = self.work.lock().take();
        if work.is_some() {
            py.detach(|| self.runtime.enter().map(|_inside| drop(work))).ok();
        }
    }
}

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

struct Callback(Py<PyAny>);

impl Wake for Callback {
    /// It fails only if the event loop or the interpreter has ended, and then nobody waits.
    fn wake(self: Arc<Self>) {
        Python::try_attach(|py| _ = self.0.call0(py));
    }
}
