//! Computes queries, back-tests and answers to `why` over the retained log.
//!
//! Each inquiry has a thread of its own, at a low priority, and blocks there while it reads. It is not replicated: if
//! this node dies, the client asks again. It ends when its findings have been fetched, when nobody fetches them, when it
//! has taken too long, and before it would take memory from any trigger.

mod query;
mod why;

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use epzilla_catalog::Barrier;
use epzilla_common::LogIndex;
use epzilla_common::rpc::{Answer, Cause, POLL};
use epzilla_engine::Watch;
use epzilla_model::{Position, Value};
use epzilla_protocol::inquiry::{Conclusion, Findings, FoundRow, ReadFindings, StartInquiry, Task};
use epzilla_protocol::log::{BackfillBatch, LogPage, ReadBackfill, ReadLog};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::compute::{Archive, Error, Origin, Script, panic_message};
use crate::fetch::{Lack, Patience};
use crate::memory::{Claim, Holder};
use crate::node::Node;

const MOST_AT_ONCE: usize = 4;
/// With those that have ended, and whose findings may be fetched again.
const MOST_KEPT: usize = 32;
const LONGEST: Duration = Duration::from_mins(30);
const KEPT_UNREAD: Duration = Duration::from_secs(60);
/// It waits for the reader while so much is found and not fetched.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Inquiries(Mutex<BTreeMap<u128, watch::Sender<State>>>);

struct State {
    /// Those after the first `fetched`.
    rows: VecDeque<FoundRow>,
    bytes: usize,
    fetched: u64,
    progress: f64,
    last_read: Instant,
    /// With why it has failed or is to end, if so.
    end: Option<Result<Conclusion, String>>,
}

fn weight(row: &FoundRow) -> usize {
    size_of::<FoundRow>() + size_of_val(&row.values[..]) + row.values.iter().map(Value::heap_bytes).sum::<usize>()
}

pub fn start(node: &Arc<Node>, StartInquiry { id, end, checkpoint, task }: StartInquiry) -> Answer<()> {
    let mut all = node.inquiries.0.lock();
    if all.contains_key(&id) {
        return Ok(());
    } else if all.values().filter(|state| state.borrow().end.is_none()).count() >= MOST_AT_ONCE {
        return Err(Cause::Busy.because(format!("{} is computing {MOST_AT_ONCE} inquiries already", node.member.id())));
    }
    let ended = all.iter().filter(|(_, state)| state.borrow().end.is_some());
    let stalest = ended.min_by_key(|(_, state)| state.borrow().last_read).map(|(id, _)| *id);
    stalest.filter(|_| all.len() >= MOST_KEPT).and_then(|id| all.remove(&id)).iter().for_each(give_up);
    let state =
        State { rows: VecDeque::new(), bytes: 0, fetched: 0, progress: 0.0, last_read: Instant::now(), end: None };
    let state = all.entry(id).or_insert(watch::Sender::new(state)).clone();
    let (node, claim) = (node.clone(), node.memory.claim(Holder::Inquiry));
    let desk = Desk { node: node.clone(), runtime: Handle::current(), state: state.clone(), claim, end, checkpoint };
    node.clone().member.spawn(async move {
        let begun = Instant::now();
        let computing = async {
            let thread = node.member.host().background_thread();
            end_with(&state, thread.work(move || desk.compute(task)).await);
        };
        let minding = async {
            while state.borrow().last_read.elapsed() < KEPT_UNREAD {
                sleep(POLL).await;
                if begun.elapsed() > LONGEST {
                    end_with(&state, Err("it has taken over 30 minutes; ask about a shorter time".into()));
                }
            }
            end_with(&state, Err("nobody has fetched its findings".into()));
        };
        tokio::join!(computing, minding);
        node.inquiries.0.lock().remove(&id);
        Ok(())
    });
    Ok(())
}

/// Unless it has ended.
fn end_with(state: &watch::Sender<State>, end: Result<Conclusion, String>) {
    state.send_modify(|state| _ = state.end.get_or_insert(end));
}

fn give_up(state: &watch::Sender<State>) {
    state.send_modify(|state| {
        (state.rows, state.bytes, state.end) = (VecDeque::new(), 0, Some(Err("it has been cancelled".into())));
    });
}

pub async fn take_findings(node: &Node, ReadFindings { id, offset, cancels, .. }: ReadFindings) -> Answer<Findings> {
    let state = node.inquiries.0.lock().get(&id).cloned();
    let state = state.ok_or_else(|| Cause::Gone.because("its node has given it up or has restarted; ask again"))?;
    if cancels {
        give_up(&state);
        return Ok(Findings::default());
    }
    state.send_modify(|state| {
        let known = state.rows.len().min(offset.saturating_sub(state.fetched) as usize);
        state.bytes -= state.rows.drain(..known).map(|row| weight(&row)).sum::<usize>();
        (state.fetched, state.last_read) = (state.fetched + known as u64, Instant::now());
    });
    _ = timeout(POLL / 2, state.subscribe().wait_for(|state| !state.rows.is_empty() || state.end.is_some())).await;
    let state = state.borrow();
    let conclusion = state.end.clone().transpose().map_err(|cause| Cause::Invalid.because(cause))?;
    Ok(Findings { rows: state.rows.iter().cloned().collect(), progress: state.progress, conclusion })
}

/// What an inquiry works with on its thread.
#[derive(Clone)]
struct Desk {
    node: Arc<Node>,
    runtime: Handle,
    state: watch::Sender<State>,
    claim: Claim,
    /// As in `StartInquiry`.
    end: Position,
    checkpoint: Option<Barrier>,
}

impl Desk {
    fn compute(&self, task: Task) -> Result<Conclusion, String> {
        let work = || match task {
            Task::Query(task) => query::compute(self, &task),
            Task::Why { versions, question } => why::compute(self, versions, &question),
        };
        match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Err(error)) if error.is_cancelled => Err(format!(
                "it needs more than the {} MiB that a node has left; ask for less",
                self.claim.bytes() >> 20
            )),
            Ok(outcome) => outcome.map_err(|error| error.to_string()),
            Err(panic) => Err(format!("it has made the engine panic, which is a bug: {}", panic_message(&*panic))),
        }
    }

    fn may_go_on(&self) -> bool {
        self.state.borrow().end.is_none() && !self.claim.must_yield()
    }

    /// `besides` is what it holds apart from the state that is watched.
    fn watch(&self, besides: u64) -> Watch {
        let desk = self.clone();
        Arc::new(move |bytes| {
            desk.claim.set(bytes + besides);
            desk.may_go_on()
        })
    }

    /// Waits until the reader has made room.
    fn give(&self, row: FoundRow) {
        if self.state.borrow().bytes >= PAGE_BYTES {
            let mut state = self.state.subscribe();
            _ = self.runtime.block_on(state.wait_for(|state| state.bytes < PAGE_BYTES || state.end.is_some()));
        }
        self.state.send_if_modified(|state| {
            state.bytes += weight(&row);
            state.rows.push_back(row);
            state.rows.len() == 1
        });
    }

    fn wait<T>(&self, reading: impl Future<Output = Result<T, Lack>>) -> Result<T, Error> {
        let mut state = self.state.subscribe();
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = state.wait_for(|state| state.end.is_some()) => Err(Error::cancelled()),
                outcome = reading => outcome.map_err(|lack| match lack {
                    Lack::Gone => Error::new("the log has been cut meanwhile; ask again".into()),
                    Lack::Unfit(cause) => Error::new(cause),
                }),
            }
        })
    }

    /// For one pass over the log.
    fn reader(&self, script: &Script) -> Reader<'_> {
        Reader { desk: self, start: script.start.checkpoint.as_ref().map_or(0, |barrier| barrier.position.0) }
    }
}

struct Reader<'a> {
    desk: &'a Desk,
    start: u64,
}

impl Archive for Reader<'_> {
    fn origin(&mut self, script: &Script, barrier: &Barrier) -> Result<Origin, Error> {
        self.desk.wait(self.desk.node.fetch_origin(script, barrier.clone(), Patience::None))
    }

    fn page(&mut self, request: &ReadLog) -> Result<LogPage, Error> {
        let Self { desk, start } = *self;
        let page = desk.wait(desk.node.read_retained(request, Patience::None))?;
        let progress = page.frontier.0.saturating_sub(start) as f64 / desk.end.0.saturating_sub(start).max(1) as f64;
        desk.state.send_modify(|state| state.progress = progress.min(1.0));
        Ok(page)
    }

    fn backfill(&mut self, index: LogIndex) -> Result<BackfillBatch, Error> {
        let reading = async { self.desk.node.dispatchers.call(&ReadBackfill { index }).await.map_err(|_| Lack::Gone) };
        self.desk.wait(reading)
    }
}
