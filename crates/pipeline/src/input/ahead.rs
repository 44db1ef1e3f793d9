//! An input's blocks, decoded on the pool ahead of their use.

use std::collections::{BTreeMap, VecDeque};
use std::iter;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use epzilla_formats::{Block, Decoded, Reader};
use epzilla_model::read::Format;
use epzilla_pool::{Pool, Task};

use super::decode::{Blocks, Read};
use crate::{Error, Monitor, Result};

const MAX_BLOCKS_AHEAD: usize = 24;
/// How soon the wait for a quiet pipe notices that it is cancelled.
const LOOK_EVERY: Duration = Duration::from_millis(50);

fn blocks_ahead(pool: &Pool) -> usize {
    (3 * pool.workers()).min(MAX_BLOCKS_AHEAD)
}

/// A regular file. The worker that decodes a block also reads it, so that its bytes stay in one core's cache.
///
/// The files that are being read share one allowance of blocks, and one that only waits for its turn with its first
/// block takes none of it.
pub struct FileAhead {
    format: Format,
    file: Arc<Mutex<File>>,
    pool: Pool,
    /// Each gives the block whose turn it was, with its number. Tasks may overtake each other.
    tasks: VecDeque<Task<(u64, Outcome)>>,
    early: BTreeMap<u64, Outcome>,
    taken: u64,
    /// How many files are past their first block and not at their end.
    in_use: Arc<AtomicUsize>,
}

type Outcome = Read<Option<Decoded>>;

struct File {
    reader: Reader,
    turns: u64,
    has_ended: bool,
}

impl FileAhead {
    pub fn new(reader: Reader, pool: Pool, in_use: Arc<AtomicUsize>) -> Self {
        let (format, file) = (reader.format(), Arc::new(Mutex::new(File { reader, turns: 0, has_ended: false })));
        Self { format, file, pool, tasks: VecDeque::new(), early: BTreeMap::new(), taken: 0, in_use }
    }
}

fn lock(file: &Mutex<File>) -> MutexGuard<'_, File> {
    file.lock().unwrap_or_else(PoisonError::into_inner)
}

fn take_turn(file: &Mutex<File>) -> (u64, Outcome) {
    let mut file = lock(file);
    let block = if file.has_ended { Ok(None) } else { file.reader.next_block() };
    (file.turns, file.has_ended) = (file.turns + 1, !matches!(block, Ok(Some(_))));
    let number = file.turns;
    drop(file);
    (number, block.map(|block| block.map(Block::decode)))
}

impl Blocks for FileAhead {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn next(&mut self) -> Outcome {
        self.taken += 1;
        self.in_use.fetch_add(usize::from(self.taken == 2), Relaxed);
        let ahead = if self.taken == 1 { 0 } else { blocks_ahead(&self.pool) / self.in_use.load(Relaxed) };
        while self.tasks.len() + self.early.len() <= ahead {
            let file = self.file.clone();
            self.tasks.push_back(self.pool.spawn(move || take_turn(&file)));
        }
        let outcome = self.early.remove(&self.taken).unwrap_or_else(|| {
            loop {
                match self.tasks.pop_front().expect("some task has taken this turn, or will").join() {
                    (number, outcome) if number == self.taken => break outcome,
                    (number, outcome) => _ = self.early.insert(number, outcome),
                }
            }
        });
        self.in_use.fetch_sub(usize::from(self.taken > 1 && !matches!(outcome, Ok(Some(_)))), Relaxed);
        outcome
    }

    fn notes(&mut self) -> Vec<String> {
        lock(&self.file).reader.notes().to_vec()
    }
}

/// A pipe. Reading ahead may wait for ever, so a thread of its own does it.
pub struct PipeAhead {
    format: Format,
    blocks: Receiver<Read<Task<Decoded>>>,
    /// One that has been waited for already.
    ready: Option<Read<Task<Decoded>>>,
    thread: Option<JoinHandle<Reader>>,
    monitor: Monitor,
}

impl PipeAhead {
    pub fn start(mut reader: Reader, pool: Pool, monitor: Monitor) -> Result<Self> {
        let format = reader.format();
        let (sender, blocks) = sync_channel(blocks_ahead(&pool));
        let read = move || {
            for block in iter::from_fn(|| reader.next_block().transpose()) {
                let failed = block.is_err();
                if sender.send(block.map(|block| pool.spawn(|| block.decode()))).is_err() || failed {
                    break;
                }
            }
            reader
        };
        let thread = thread::Builder::new().name("input".into()).spawn(read).map_err(Error::Thread)?;
        Ok(Self { format, blocks, ready: None, thread: Some(thread), monitor })
    }
}

impl Blocks for PipeAhead {
    fn format(&self) -> Option<Format> {
        Some(self.format)
    }

    fn is_ready_within(&mut self, wait: Duration) -> bool {
        let outcome = self.ready.take().map_or_else(|| self.blocks.recv_timeout(wait), Ok);
        outcome.map(|block| self.ready = Some(block)) != Err(RecvTimeoutError::Timeout)
    }

    fn next(&mut self) -> Read<Option<Decoded>> {
        loop {
            match self.ready.take().map_or_else(|| self.blocks.recv_timeout(LOOK_EVERY), Ok) {
                Ok(block) => return Ok(Some(block?.join())),
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) => self.monitor.check()?,
            }
        }
    }

    fn notes(&mut self) -> Vec<String> {
        let reader = self.thread.take().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        reader.map(|reader| reader.notes().to_vec()).unwrap_or_default()
    }
}
