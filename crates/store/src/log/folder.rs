//! A log's files: their names, and how they come and go.
//!
//! A name is a generation and the first record's number. Only the greatest generation counts, so that one new file
//! replaces all others at a stroke.

use std::sync::Arc;

use epzilla_model::codec::Envelope;

use super::layout;
use super::segment::SegmentFile;
use crate::error::At;
use crate::mend::mend_sealed;
use crate::whole::{self, DRAFT};
use crate::{Disk, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SegmentName {
    pub generation: u32,
    pub first: u64,
}

impl SegmentName {
    fn text(self) -> String {
        format!("{:04}-{:020}.log", self.generation, self.first)
    }

    fn parse(text: &str) -> Option<Self> {
        let (generation, first) = text.strip_suffix(".log")?.split_once('-')?;
        Some(Self { generation: generation.parse().ok()?, first: first.parse().ok()? })
            .filter(|name| name.text() == text)
    }
}

pub struct Folder {
    pub disk: Arc<dyn Disk>,
    pub path: String,
    pub format: &'static Envelope,
}

impl Folder {
    /// Those that count, in order.
    pub fn names(&self) -> Result<Vec<SegmentName>> {
        let mut names: Vec<_> = self.list()?.iter().filter_map(|text| SegmentName::parse(text)).collect();
        names.sort();
        let latest = names.last().map(|name| name.generation);
        names.retain(|name| Some(name.generation) == latest);
        Ok(names)
    }

    pub fn size(&self, name: SegmentName) -> Result<u64> {
        let path = self.path_of(&name.text());
        self.disk.open(&path).and_then(|file| file.size()).at(&*self.disk, &path)
    }

    /// Also returns the number before which its records are known to have been synced.
    pub fn open(&self, name: SegmentName) -> Result<(SegmentFile, u64)> {
        let path = self.path_of(&name.text());
        let file = self.disk.open(&path).at(&*self.disk, &path)?;
        let mut segment = SegmentFile::new(name.first, self.format.version, self.disk.describe(&path), file);
        let mut head = segment.at_most(0, layout::NOTE_AT as usize)?;
        if mend_sealed(&*self.disk, &path, &mut head) {
            segment.overwrite(0, &head)?;
        }
        let synced = segment.read_head(self.format)?;
        Ok((segment, synced))
    }

    /// It appears with its whole head or not at all, and for good after `sync`. It replaces one of the same name.
    pub fn create(&self, name: SegmentName) -> Result<SegmentFile> {
        let path = self.path_of(&name.text());
        let file = whole::place(&*self.disk, &path, &layout::empty(self.format, name.first))?;
        Ok(SegmentFile::new(name.first, self.format.version, self.disk.describe(&path), file))
    }

    /// Durable on return: of several unsynced removals, a crash could keep just one in the middle.
    pub fn remove(&self, name: SegmentName) -> Result<()> {
        self.remove_file(&name.text())?;
        self.sync()
    }

    /// Removes drafts, and the generations before `generation`.
    pub fn tidy(&self, generation: u32) -> Result<()> {
        let is_litter = |text: &&String| match text.strip_suffix(DRAFT) {
            Some(text) => SegmentName::parse(text).is_some(),
            None => SegmentName::parse(text).is_some_and(|name| name.generation < generation),
        };
        self.list()?.iter().filter(is_litter).try_for_each(|text| self.remove_file(text))
    }

    pub fn sync(&self) -> Result<()> {
        self.disk.sync_folder(&self.path).at(&*self.disk, &self.path)
    }

    pub fn refuse_if_read_only(&self) -> Result<()> {
        if self.disk.is_read_only() { self.sync() } else { Ok(()) }
    }

    fn list(&self) -> Result<Vec<String>> {
        self.disk.list(&self.path).at(&*self.disk, &self.path)
    }

    fn remove_file(&self, name: &str) -> Result<()> {
        let path = self.path_of(name);
        self.disk.remove(&path).at(&*self.disk, &path)
    }

    fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}/{name}", self.path) }
    }
}
