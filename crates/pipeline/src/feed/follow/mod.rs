//! Follows files as they grow, are rotated and are truncated, so that every record is given once.
//!
//! Each file has a [`Trail`], and each [`Portion`] of records comes with the trails as they are after it. Whoever stores
//! both together can start a new follower with those trails after any stop, and it gives exactly the rest.
//!
//! | Module | Job |
//! | --- | --- |
//! | `trail` | What is remembered of a file |
//! | `search` | Which files there are, and whose trail each has |
//! | `reading` | One file's records |
//!
//! Files that have records at the same moment are merged by time, with ties in the order in which they were written.

mod reading;
mod search;
#[cfg(test)]
mod tests;
mod trail;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use epzilla_formats::{Malformed, ReadError};
use epzilla_model::merge::{TimeMerge, Turn};
use epzilla_model::{Batch, Digest, MINUTE, Origin, SECOND, Schema, Time};
use reading::{Block, Order, Reading, Report, Task};
use search::{Candidate, Search, Wanted};
pub use trail::Trail;
use trail::{FileId, Stamp};

use super::pace::Pace;
use crate::input::read_error;
use crate::{Events, InputInfo, Monitor, Result};

const LOOK_EVERY: Duration = Duration::from_millis(10);
const SEARCH_EVERY: Duration = Duration::from_millis(200);
/// Looking and searching take no more than one part in so many of the time.
const IDLE_SHARE: u32 = 20;
/// Beyond this, files that are at their end make room for others, and are read again when they grow.
const MOST_OPEN: usize = 256;
const PORTION_RECORDS: usize = 16 << 10;
const PORTION_BYTES: usize = 1 << 20;
/// After this long without a write, a rotated file is finished. One without a successor gets a minute.
const ROTATED_IS_DONE_AFTER: i64 = 2 * SECOND;

pub struct Follower {
    schema: Arc<Schema>,
    search: Search,
    open: Vec<Open>,
    /// Cancelling it is no failure: the follower then ends with the last whole record that is there.
    monitor: Monitor,
    pace: Option<Pace>,
    look_at: Instant,
    search_at: Instant,
    /// What people should know: that a file was rotated or truncated, or cannot be read.
    notes: Vec<String>,
}

pub struct Portion {
    pub events: Events,
    pub malformed: Vec<Malformed>,
    /// By `Origin::input`.
    pub inputs: Vec<Arc<InputInfo>>,
    /// `None` for one that is forgotten.
    pub trails: Vec<(Digest, Option<Trail>)>,
    pub notes: Vec<String>,
}

struct Open {
    /// Its stamp is the last with which it was at its end.
    found: Candidate,
    file: File,
    trail: Digest,
    info: Arc<InputInfo>,
    reading: Reading,
    block: Option<Block>,
    is_at_end: bool,
    /// Since the follower has been cancelled. A file that never rests must not keep it from ending.
    has_read_on: bool,
}

fn now() -> Time {
    trail::time(SystemTime::now())
}

/// As people would have typed it.
fn label(path: &Path) -> String {
    std::env::current_dir().ok().and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path).display().to_string()
}

impl Follower {
    /// `files` are paths or patterns. `trails` are all that are stored for the stream, from any `host`.
    pub fn new(
        schema: &Arc<Schema>,
        files: &[PathBuf],
        host: &str,
        trails: BTreeMap<Digest, Trail>,
        monitor: &Monitor,
    ) -> Result<Self> {
        let (mut wanted, mut notes) = (Vec::new(), Vec::new());
        for file in files {
            let unreadable = |cause: io::Error| read_error(&file.display().to_string(), cause);
            match wanted.push_mut(Wanted::new(file).map_err(unreadable)?) {
                // One that has been followed before may be in the middle of a rotation.
                Wanted::File(path) if trails.values().any(|trail| Path::new(&trail.path) == path) => {}
                Wanted::File(path) => _ = path.metadata().map_err(unreadable)?,
                pattern if pattern.paths().is_empty() => notes.push(format!("no file matches {} yet", file.display())),
                Wanted::Pattern(_) => {}
            }
        }
        let (schema, search, now) = (schema.clone(), Search::new(wanted, host.into(), trails), Instant::now());
        Ok(Self {
            schema,
            search,
            open: Vec::new(),
            monitor: monitor.clone(),
            pace: None,
            look_at: now,
            search_at: now,
            notes,
        })
    }

    /// Makes `next_portion` wait, so that events come evenly at this rate.
    #[must_use]
    pub fn paced(self, events_a_second: Option<f64>) -> Self {
        Self { pace: events_a_second.map(Pace::new), ..self }
    }

    /// Waits until there is anything to tell. `None` once it has been cancelled, and has given all.
    pub fn next_portion(&mut self) -> Result<Option<Portion>> {
        loop {
            // It is asked before the look, so that whatever was written before is still taken.
            let is_last = self.monitor.is_cancelled();
            if is_last || Instant::now() >= self.look_at {
                self.look(is_last)?;
            }
            let is_at_rest = self.open.iter().all(|open| open.is_at_end);
            self.fill()?;
            let portion = self.merge();
            if !portion.trails.is_empty() || !portion.notes.is_empty() {
                return Ok(Some(portion));
            } else if !is_last {
                thread::sleep(self.look_at.saturating_duration_since(Instant::now()));
            } else if is_at_rest {
                self.open.iter_mut().for_each(|open| open.has_read_on = false);
                return Ok(None);
            }
        }
    }

    /// Wakes the files that have changed, and opens new ones.
    fn look(&mut self, is_last: bool) -> Result<()> {
        let (begun, now) = (Instant::now(), now());
        for open in self.open.iter_mut().filter(|open| open.is_at_end) {
            let Candidate { path, id, stamp, .. } = &open.found;
            let named = path.metadata().ok().map(|named| (FileId::of(&named) == *id, named.len()));
            let is_done = match named {
                Some((false, 1..)) => {
                    self.notes.push(format!("{} was rotated", open.info.label));
                    true
                }
                Some((true, _)) if Path::new(&self.search.trails[&open.trail].path) == path => false,
                Some((true, _)) => stamp.modified.plus(ROTATED_IS_DONE_AFTER) < now,
                // Its writer may not have opened the successor yet, which would be read if it had.
                Some((false, 0)) => false,
                None => stamp.modified.plus(MINUTE) < now,
            };
            let has_changed = || open.file.metadata().map_or(true, |metadata| Stamp::of(&metadata) != *stamp);
            if is_done || !open.has_read_on && has_changed() {
                (open.is_at_end, open.has_read_on) = (false, is_last);
                _ = open.reading.orders.send(if is_done { Order::Finish } else { Order::ReadOn });
            }
        }
        self.look_at = begun + LOOK_EVERY.max(IDLE_SHARE * begun.elapsed());
        if is_last || begun >= self.search_at {
            let paths = self.open.iter().map(|open| (open.found.id, open.found.path.clone())).collect();
            let busy = Vec::from_iter(self.open.iter().filter(|open| !open.is_at_end).map(|open| open.trail));
            let (found, has_more) = self.search.find(&paths, &busy, MOST_OPEN - self.open.len(), now);
            let pause = if found.is_empty() { IDLE_SHARE * begun.elapsed() } else { Duration::ZERO };
            self.search_at = begun + SEARCH_EVERY.max(pause);
            if found.is_empty() && !has_more && busy.is_empty() {
                self.notes.extend(self.search.take_lost().iter().map(|Trail { path, sent, .. }| {
                    let (file, line) = (label(Path::new(path)), sent.0);
                    format!(
                        "warning: the earlier {file} cannot be found, so anything after its line {line} is not sent"
                    )
                }));
            }
            for open in self.open.extract_if(.., |open| has_more && open.is_at_end) {
                self.search.change(open.trail).finished = Some(open.found.stamp);
                self.search_at = begun;
            }
            for (candidate, opened) in found {
                match opened.and_then(|(file, trail)| self.start(&candidate, file, trail)) {
                    Ok(open) => self.open.push(open),
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) => self.give_up(&candidate, error.into())?,
                }
            }
        }
        Ok(())
    }

    fn start(&self, found: &Candidate, file: File, trail: Digest) -> io::Result<Open> {
        let Trail { path, sent, .. } = &self.search.trails[&trail];
        let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let task = Task { schema: self.schema.clone(), name, sent: *sent, monitor: self.monitor.clone() };
        let info =
            Arc::new(InputInfo { schema: self.schema.clone(), label: label(&found.path), counts_records: false });
        let reading = Reading::start(file.try_clone()?, &found.path, task)?;
        Ok(Open { found: found.clone(), file, trail, info, reading, block: None, is_at_end: false, has_read_on: false })
    }

    /// A file that only a pattern has brought in does not stop the others.
    fn give_up(&mut self, found: &Candidate, error: ReadError) -> Result<()> {
        if self.search.is_named(&found.path) {
            return Err(read_error(&label(&found.path), error));
        }
        self.notes.push(format!(
            "warning: {} cannot be read, and is tried again when it changes: {error}",
            label(&found.path)
        ));
        self.search.pass_over(found.id, found.stamp);
        Ok(())
    }

    /// Waits until every file has records or is at its end.
    fn fill(&mut self) -> Result<()> {
        let (mut at, count) = (0, self.open.len());
        while let Some(open) = self.open.get_mut(at) {
            if open.block.is_some() || open.is_at_end {
                at += 1;
                continue;
            }
            match open.reading.reports.recv().unwrap_or_else(|gone| Report::Failed(io::Error::other(gone).into())) {
                Report::Block(block) => open.block = Some(block),
                Report::Note(note) => self.notes.push(format!("warning: {}: {note}", open.info.label)),
                Report::AtEnd(stamp) => (open.found.stamp, open.is_at_end) = (stamp, true),
                Report::Truncated => {
                    self.notes.push(format!("{} was truncated", open.info.label));
                    let trail = self.open.remove(at).trail;
                    self.search.orphan(trail);
                    self.search.write_off(trail);
                }
                Report::Finished => {
                    let Open { trail, found, .. } = self.open.remove(at);
                    self.search.change(trail).finished = Some(found.stamp);
                }
                Report::Failed(error) => {
                    let found = self.open.remove(at).found;
                    self.give_up(&found, error)?;
                }
            }
        }
        if self.open.len() < count {
            (self.look_at, self.search_at) = (Instant::now(), Instant::now());
        }
        Ok(())
    }

    /// Takes records until a block is used up, since its file's next might be the earliest.
    fn merge(&mut self) -> Portion {
        let (mut merge, mut rows, mut texts) = (TimeMerge::default(), Batch::new(&self.schema, 0), Vec::new());
        let (mut malformed, mut bytes, mut places) = (Vec::new(), 0, BTreeMap::new());
        for (index, open) in self.open.iter().enumerate() {
            open.block.iter().for_each(|block| merge.ready(index, block.records[0].time, 0));
        }
        let most = self.pace.as_ref().map_or(PORTION_RECORDS, |pace| pace.step().min(PORTION_RECORDS));
        while rows.len() + malformed.len() < most
            && bytes < PORTION_BYTES
            && let Some(Turn::Ready(lead)) = merge.next_turn()
            && let Some(Block { events, records, .. }) = &mut self.open[lead.source].block
            && let Some(record) = records.pop_front()
        {
            let origin = Origin { input: lead.source as u32, line: record.place.0 };
            places.insert(lead.source, record.place);
            if let Some(bad) = record.malformed {
                bytes += bad.record.len();
                malformed.push(Malformed { origin, row: rows.len(), ..bad });
            }
            if let Some(row) = record.row {
                rows.push_from(origin, &events.batch, row);
                bytes += texts.push_mut(events.records.text(row).into_owned()).len();
            }
            let Some(next) = records.front() else { break };
            merge.ready(lead.source, next.time, 0);
        }
        for (index, place) in places {
            let Open { block, trail, .. } = &mut self.open[index];
            let trail = self.search.change(*trail);
            block
                .iter()
                .for_each(|block| (trail.print, trail.sent, trail.finished) = (block.print.clone(), place, None));
            block.take_if(|block| block.records.is_empty());
        }
        if let Some(pace) = self.pace.as_mut().filter(|_| !rows.is_empty()) {
            pace.wait_for_turn(rows.len());
        }
        let changed = std::mem::take(&mut self.search.changed).into_iter();
        Portion {
            events: Events { batch: Arc::new(rows), records: Arc::new(texts) },
            malformed,
            inputs: self.open.iter().map(|open| open.info.clone()).collect(),
            trails: changed.map(|id| (id, self.search.trails.get(&id).cloned())).collect(),
            notes: std::mem::take(&mut self.notes),
        }
    }
}
