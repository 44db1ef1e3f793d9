//! A folder's log and checkpoints, as a rehearsal reads them.

use bytes::Bytes;
use epzilla_catalog::{Barrier, Catalog, LogStart, TableVersion};
use epzilla_common::LogIndex;
use epzilla_dispatcher::offline::{Folder, Replay};
use epzilla_engine::TableRows;
use epzilla_model::Position;
use epzilla_node::compute::{self, Archive, Origin, Script, Sent, Starting};
use epzilla_protocol::checkpoint::Part;
use epzilla_protocol::log::{Action, BackfillBatch, LogPage, ReadLog, Step};
use epzilla_protocol::output::Record;

type Result<T> = std::result::Result<T, compute::Error>;

/// An entry can give several steps, so later pages are numbered from here on, past all entries.
const FIRST_PAGE: u64 = 1 << 63;

/// Each page has one step.
pub struct Pass<'a> {
    folder: &'a Folder,
    replay: Replay<'a>,
    /// What the next page is to be asked for by. Anything else is the entry after a checkpoint.
    next: LogIndex,
    /// The batch of the last page.
    pub sent: Option<Sent>,
    /// What the dispatchers have rejected in the last page.
    pub rejects: Vec<Record>,
}

impl<'a> Pass<'a> {
    /// `None` if the folder no longer has the script's start.
    pub fn open(folder: &'a Folder, script: &Script) -> Result<Option<Self>> {
        Self::after(folder, script.start.checkpoint.as_ref())
    }

    pub fn from_the_start(folder: &'a Folder) -> Result<Self> {
        Ok(Self::of(folder, folder.replay().map_err(unreadable)?))
    }

    fn after(folder: &'a Folder, checkpoint: Option<&Barrier>) -> Result<Option<Self>> {
        let replay = folder.replay_after(checkpoint.map(|barrier| barrier.index)).map_err(unreadable)?;
        Ok(replay.map(|replay| Self::of(folder, replay)))
    }

    fn of(folder: &'a Folder, replay: Replay<'a>) -> Self {
        Self {
            folder,
            next: replay.start().map_or(LogIndex(0), Barrier::next),
            replay,
            sent: None,
            rejects: Vec::new(),
        }
    }

    fn go_to(&mut self, entry: LogIndex) -> Result<()> {
        if entry != self.next {
            let replay = self.folder.replay_after(entry.0.checked_sub(1).map(LogIndex)).map_err(unreadable)?;
            *self = Self::of(self.folder, replay.ok_or_else(|| unreadable("the log's start is missing"))?);
        }
        Ok(())
    }
}

impl Archive for Pass<'_> {
    fn turn_to(&mut self, start: &LogStart) -> Result<bool> {
        Ok(Self::after(self.folder, start.checkpoint.as_ref())?.map(|pass| *self = pass).is_some())
    }

    fn origin(&mut self, script: &Script, barrier: &Barrier) -> Result<Origin> {
        self.go_to(barrier.next())?;
        origin(self.folder, script, barrier, self.replay.catalog())
    }

    fn page(&mut self, request: &ReadLog) -> Result<LogPage> {
        self.go_to(request.from)?;
        self.next.0 = self.next.0.max(FIRST_PAGE) + 1;
        let mut page =
            LogPage { steps: Vec::new(), next: self.next, frontier: Position(u64::MAX), is_before_large: false };
        self.rejects.clear();
        match self.replay.next().transpose().map_err(unreadable)? {
            Some(Step { action: Action::Rejects(records), first, .. }) => {
                (self.rejects, page.frontier) = (records, first)
            }
            Some(step) => {
                self.sent = if let Action::Events(events) = &step.action {
                    Some(Sent { source: events.source.clone(), first: step.first })
                } else {
                    None
                };
                (page.frontier, page.steps) = (step.end, vec![step]);
            }
            None => {}
        }
        Ok(page)
    }

    fn backfill(&mut self, index: LogIndex) -> Result<BackfillBatch> {
        self.folder
            .backfill(index)
            .map_err(unreadable)?
            .ok_or_else(|| unreadable(format_args!("the log has no batch at entry {index}")))
    }
}

pub fn origin(folder: &Folder, starting: &impl Starting, barrier: &Barrier, catalog: &Catalog) -> Result<Origin> {
    let table = |version: TableVersion| {
        let layers = folder.part(barrier.index, Part::Table(version.table_id())).map_err(unreadable)?;
        Ok((version, TableRows::open(layers).map_err(unreadable)?))
    };
    let tables = starting.tables(barrier, catalog).into_iter().map(table).collect::<Result<_>>()?;
    Ok(Origin {
        catalog: catalog.clone(),
        barrier: barrier.clone(),
        parts: parts(folder, starting, barrier, catalog)?,
        tables,
    })
}

pub fn parts(
    folder: &Folder,
    starting: &impl Starting,
    barrier: &Barrier,
    catalog: &Catalog,
) -> Result<Vec<Vec<Bytes>>> {
    starting
        .parts(barrier, catalog)
        .into_iter()
        .map(|part| folder.part(barrier.index, part).map_err(unreadable))
        .collect()
}

fn unreadable(cause: impl std::fmt::Display) -> compute::Error {
    compute::Error::new(cause.to_string())
}
