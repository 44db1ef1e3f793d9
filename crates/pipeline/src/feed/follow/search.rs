//! Finds the files that have records to send, and the trail that each goes on with.
//!
//! Names say little, since rotation hands them on. A file is known by its inode together with its content. Where a trail
//! has lost its file, as after `copytruncate` or compression, a file with a rotated name and the same content takes it over.
//! A file with a rotated name that no trail knows, and that was written since its path has been followed, has come and gone
//! while nobody was reading.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use epzilla_model::{DAY, Digest, Time};

use super::trail::{FileId, Likeness, Stamp, Trail, content, is_packed};

/// A trail without a file is kept this long, in case that is only away.
const FORGET_AFTER: i64 = 7 * DAY;

pub struct Search {
    /// Absolute paths, or patterns of them.
    wanted: Vec<Wanted>,
    host: String,
    pub trails: BTreeMap<Digest, Trail>,
    /// The trails that have changed or gone since they were last taken.
    pub changed: BTreeSet<Digest>,
    /// The files that had nothing for us as they then were.
    passed_over: BTreeMap<FileId, Stamp>,
    /// At the last look.
    present: BTreeSet<FileId>,
    /// The names that the candidates then had.
    names: BTreeMap<FileId, PathBuf>,
}

pub enum Wanted {
    File(PathBuf),
    Pattern(glob::Pattern),
}

#[derive(Clone)]
pub struct Candidate {
    pub path: PathBuf,
    pub id: FileId,
    pub stamp: Stamp,
    is_wanted: bool,
}

/// A file that is open, with its trail, or why it cannot be.
pub type Finding = (Candidate, io::Result<(File, Digest)>);

impl Wanted {
    /// A name with `*`, `?` or `[` is a pattern, unless a file has that very name.
    pub fn new(given: &Path) -> io::Result<Self> {
        let path = std::path::absolute(given)?;
        let Some(pattern) = given.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists()) else {
            return Ok(Self::File(path));
        };
        let folder = glob::Pattern::escape(&std::env::current_dir()?.to_string_lossy());
        let whole = std::path::absolute(Path::new(&folder).join(pattern))?;
        glob::Pattern::new(&whole.to_string_lossy()).map(Self::Pattern).map_err(|error| io::Error::other(error.msg))
    }

    fn covers(&self, path: &Path) -> bool {
        let by_folder = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        match self {
            Self::File(own) => own == path,
            Self::Pattern(pattern) => pattern.matches_path_with(path, by_folder),
        }
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        match self {
            Self::File(path) => vec![path.clone()],
            Self::Pattern(pattern) => glob::glob(pattern.as_str()).into_iter().flatten().flatten().collect(),
        }
    }
}

/// Such as `app.log.1`, `app.log-20260301.gz`, `app.log.old` or `app-2026-03-01.0.log`, of `app.log`.
fn is_rotated(path: &Path, original: &str) -> bool {
    let is_dated = |infix: &str| {
        let digits = infix[1..].replacen(['-', '_', '.'], "", 2);
        digits.starts_with("20") && digits.bytes().take_while(u8::is_ascii_digit).count() >= "20260301".len()
    };
    let suffix = path.to_str().and_then(|path| path.strip_prefix(original));
    suffix.is_some_and(|suffix| {
        [".gz", ".zst", ".old"].contains(&suffix) || is_number(suffix.trim_end_matches(".gz").trim_end_matches(".zst"))
    }) || infix(path, original).is_some_and(is_dated)
}

/// `app.1.log` may also be another writer's, so only its content can tell.
fn may_be_rotated(path: &Path, original: &str) -> bool {
    is_rotated(path, original) || infix(path, original).is_some()
}

/// The number that has been put before the extension, with its separator.
fn infix<'a>(path: &'a Path, original: &str) -> Option<&'a str> {
    let (start, extension) = original.rsplit_once('.')?;
    let rest = path.to_str()?.trim_end_matches(".gz").trim_end_matches(".zst").strip_prefix(start)?;
    rest.strip_suffix(extension)?.strip_suffix('.').filter(|infix| is_number(infix))
}

fn is_number(text: &str) -> bool {
    let number = text.strip_prefix(['.', '-', '_']).unwrap_or_default();
    number.starts_with(|first: char| first.is_ascii_digit())
        && number.chars().all(|it| it.is_ascii_digit() || "-_.:TZ".contains(it))
}

/// The path up to the first dot in its name, with which every rotated name starts.
fn stem(path: &str) -> &str {
    let name = path.rfind(std::path::is_separator).map_or(0, |at| at + 1);
    path[name..].char_indices().find(|(at, it)| *it == '.' && *at > 0).map_or(path, |(dot, _)| &path[..name + dot])
}

impl Search {
    pub fn new(wanted: Vec<Wanted>, host: String, trails: BTreeMap<Digest, Trail>) -> Self {
        Self {
            wanted,
            host,
            trails,
            changed: BTreeSet::new(),
            passed_over: BTreeMap::new(),
            present: BTreeSet::new(),
            names: BTreeMap::new(),
        }
    }

    pub fn is_named(&self, path: &Path) -> bool {
        self.wanted.iter().any(|wanted| matches!(wanted, Wanted::File(own) if own == path))
    }

    pub fn change(&mut self, id: Digest) -> &mut Trail {
        self.changed.insert(id);
        self.trails.get_mut(&id).expect("a trail is kept while its file is there")
    }

    /// Until it changes.
    pub fn pass_over(&mut self, file: FileId, stamp: Stamp) {
        self.passed_over.insert(file, stamp);
    }

    /// The file of this trail has been truncated, so a copy that was passed over may now be all that is left of it.
    pub fn orphan(&mut self, id: Digest) {
        self.change(id).file = None;
        self.passed_over.clear();
    }

    /// Up to `most`, the oldest first, and whether there are more. `open` are being read, each from its path, and `busy`
    /// are the trails of those that are not at their end.
    pub fn find(
        &mut self,
        open: &BTreeMap<FileId, PathBuf>,
        busy: &[Digest],
        most: usize,
        now: Time,
    ) -> (Vec<Finding>, bool) {
        let own =
            self.trails.iter().filter(|(_, trail)| self.wanted.iter().any(|it| it.covers(Path::new(&trail.path))));
        let own = Vec::from_iter(own.map(|(id, _)| *id));
        let candidates = self.candidates(&own);
        let present = BTreeSet::from_iter(candidates.iter().map(|it| it.id).chain(open.keys().copied()));
        self.age(&own, &present, now);
        self.names = candidates.iter().map(|it| (it.id, it.path.clone())).collect();
        let by_file = BTreeMap::from_iter(self.trails.iter().filter_map(|(id, trail)| Some((trail.file?, *id))));
        let (mut found, mut strangers) = (Vec::new(), Vec::new());
        let is_due = |it: &Candidate| !open.contains_key(&it.id) && self.passed_over.get(&it.id) != Some(&it.stamp);
        // All known files come first, since only that shows which trails have lost theirs.
        for candidate in Vec::from_iter(candidates.into_iter().filter(is_due)) {
            let Some(&id) = by_file.get(&candidate.id).filter(|id| self.may_be_of(&self.trails[id], &candidate)) else {
                strangers.push(candidate);
                continue;
            };
            if self.trails[&id].finished == Some(candidate.stamp) {
                continue;
            } else if found.len() == most {
                return (found, true);
            }
            match self.compare(&candidate, id) {
                Ok((file, Likeness::Continues)) => found.push((candidate, Ok((file, id)))),
                Ok(_) => {
                    // It may be a shorter copy that has taken the trail over.
                    self.orphan(id);
                    strangers.push(candidate);
                }
                Err(error) => found.push((candidate, Err(error))),
            }
        }
        // A successor waits until the file that had its name has been read.
        strangers.retain(|it| open.values().all(|path| *path != it.path));
        // So does what may be the copy of a file of which nothing is known yet.
        let mut blank = Vec::from_iter(busy.iter().filter_map(|id| self.blank_path(*id)));
        blank.extend(found.iter().filter_map(|finding| self.blank_original(finding)));
        // Each has a second turn, so that a short copy takes no trail from a whole one.
        let (mut turns, mut has_more) = (VecDeque::from_iter(strangers.into_iter().map(|it| (it, false))), false);
        while let Some((candidate, may_be_short)) = turns.pop_front() {
            has_more = found.len() == most;
            if has_more {
                break;
            } else if blank.iter().any(|original| self.is_rotation(&candidate, original)) {
                continue;
            }
            match self.place(&candidate, may_be_short, &own, &present, now).transpose() {
                Some(opened) => blank.extend(self.blank_original(found.push_mut((candidate, opened)))),
                None if !may_be_short => turns.push_back((candidate, true)),
                None => self.pass_over(candidate.id, candidate.stamp),
            }
        }
        found.sort_by_key(|(candidate, _)| {
            (candidate.stamp.modified, std::cmp::Reverse(candidate.path.as_os_str().len()))
        });
        (found, has_more)
    }

    /// Whether its name is a rotated one of `original`. `app.1.log` is, once a file that was read as `app.log` has turned
    /// up under such a name, as `app.2.log`. One that is wanted under its own name has a trail of its own instead.
    fn is_rotation(&self, candidate: &Candidate, original: &str) -> bool {
        let separator = |path: &Path| infix(path, original)?.chars().next();
        let is_rotated_with = |own: char| {
            let files = self.trails.values().filter(|trail| trail.path == original).filter_map(|trail| trail.file);
            files.filter_map(|file| self.names.get(&file)).any(|name| separator(name) == Some(own))
        };
        is_rotated(&candidate.path, original)
            || !candidate.is_wanted && separator(&candidate.path).is_some_and(is_rotated_with)
    }

    /// The path of a trail that has no fingerprint yet.
    fn blank_path(&self, id: Digest) -> Option<String> {
        self.trails.get(&id).filter(|trail| trail.print.bytes == 0).map(|trail| trail.path.clone())
    }

    /// The same, if its file has content and has not been rotated.
    fn blank_original(&self, (candidate, opened): &Finding) -> Option<String> {
        let path = self.blank_path(opened.as_ref().ok()?.1)?;
        (candidate.stamp.bytes > 0 && candidate.path == Path::new(&path)).then_some(path)
    }

    /// Of the patterns that cover a path.
    fn followed_since(&self, path: &Path, own: &[Digest]) -> Option<Time> {
        let patterns = Vec::from_iter(self.wanted.iter().filter(|wanted| wanted.covers(path)));
        let is_peer =
            |trail: &&Trail| trail.host == self.host && patterns.iter().any(|it| it.covers(Path::new(&trail.path)));
        own.iter().filter_map(|id| self.trails.get(id)).find(is_peer).map(|trail| trail.since)
    }

    /// The trails whose files have gone before they were finished, each only once.
    pub fn take_lost(&mut self) -> Vec<Trail> {
        let is_lost = |trail: &Trail| {
            trail.finished.is_none()
                && trail.print.bytes > 0
                && trail.host == self.host
                && trail.file.is_none_or(|file| !self.present.contains(&file))
                && self.wanted.iter().any(|it| it.covers(Path::new(&trail.path)))
        };
        let lost = Vec::from_iter(self.trails.iter().filter(|(_, trail)| is_lost(trail)).map(|(id, _)| *id));
        lost.into_iter().map(|id| self.write_off(id).clone()).collect()
    }

    /// Nothing more is expected of it, though a copy may still take it over.
    pub fn write_off(&mut self, id: Digest) -> &Trail {
        let trail = self.change(id);
        trail.finished = Some(Stamp { modified: trail.seen, bytes: 0 });
        trail
    }

    /// The wanted files and those that may be rotated ones, the oldest first.
    fn candidates(&self, own: &[Digest]) -> Vec<Candidate> {
        let stems = BTreeSet::from_iter(own.iter().map(|id| stem(&self.trails[id].path)));
        let folders = BTreeSet::from_iter(own.iter().filter_map(|id| Path::new(&self.trails[id].path).parent()));
        let is_relative = |path: &PathBuf| {
            let text = path.to_string_lossy();
            text.char_indices().any(|(end, _)| stems.contains(&text[..end])) || stems.contains(&*text)
        };
        let neighbours = folders.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let wanted = self.wanted.iter().flat_map(Wanted::paths).map(|path| (path, true));
        let mut all = BTreeMap::new();
        for (path, is_wanted) in wanted.chain(neighbours.filter(is_relative).map(|path| (path, false))) {
            if let Some(metadata) = path.metadata().ok().filter(|metadata| metadata.is_file()) {
                let (id, stamp) = (FileId::of(&metadata), Stamp::of(&metadata));
                all.entry(id).or_insert(Candidate { path, id, stamp, is_wanted });
            }
        }
        let mut all = Vec::from_iter(all.into_values());
        all.sort_by(|a, b| (a.stamp.modified, &a.path).cmp(&(b.stamp.modified, &b.path)));
        all
    }

    fn age(&mut self, own: &[Digest], present: &BTreeSet<FileId>, now: Time) {
        // What was passed over as a copy may be needed once its original has gone.
        if !std::mem::replace(&mut self.present, present.clone()).is_subset(present) {
            self.passed_over.clear();
        }
        for id in own {
            let Trail { host, path, file, seen, .. } = &self.trails[id];
            let is_there = file.is_some_and(|file| present.contains(&file));
            let folder_is_there = || Path::new(path).parent().is_some_and(Path::is_dir);
            if is_there && seen.plus(DAY) < now {
                self.change(*id).seen = now;
            } else if !is_there && *host == self.host && seen.plus(FORGET_AFTER) < now && folder_is_there() {
                self.changed.insert(*id);
                self.trails.remove(id);
            }
        }
    }

    /// A container gets a new host name with each start, and keeps its files. But an empty file proves nothing.
    fn may_be_of(&self, trail: &Trail, candidate: &Candidate) -> bool {
        (candidate.id.born.is_some() || Path::new(&trail.path).parent() == candidate.path.parent())
            && (trail.host == self.host || trail.print.bytes > 0)
    }

    fn compare(&self, candidate: &Candidate, id: Digest) -> io::Result<(File, Likeness)> {
        let file = open(candidate)?;
        let likeness = self.trails[&id].print.compare(content(file.try_clone()?, &candidate.path)?)?;
        Ok((file, likeness))
    }

    /// Of a file that no trail has. `None` if it is not to be read, or not yet.
    fn place(
        &mut self,
        candidate: &Candidate,
        may_be_short: bool,
        own: &[Digest],
        present: &BTreeSet<FileId>,
        now: Time,
    ) -> io::Result<Option<(File, Digest)>> {
        let (path, name) = (&candidate.path, candidate.path.to_string_lossy());
        let trails =
            own.iter().filter_map(|id| Some((*id, self.trails.get(id)?))).filter(|(_, it)| it.host == self.host);
        let mut related = Vec::from_iter(trails.filter(|(_, trail)| name.starts_with(stem(&trail.path))));
        related.sort_by_key(|(_, trail)| std::cmp::Reverse(trail.begun));
        let original = related.iter().map(|(_, trail)| *trail).find(|trail| self.is_rotation(candidate, &trail.path));
        let last_here = related.iter().find(|(_, trail)| trail.path == name);
        // It may be a copy that has only been begun.
        if original.is_some() && candidate.stamp.bytes == 0 || is_packed(path) && path.with_extension("").exists() {
            return Ok(None);
        }
        for &(id, trail) in related.iter().filter(|(_, trail)| trail.print.bytes > 0) {
            let has_file = trail.file.is_some_and(|it| present.contains(&it));
            // A copy is made just before a truncation, and is no longer than the original.
            let could_be_copied = || fs::metadata(&trail.path).is_ok_and(|it| it.len() >= candidate.stamp.bytes);
            let is_copy = self.is_rotation(candidate, &trail.path)
                || may_be_rotated(path, &trail.path) && (!has_file || could_be_copied());
            // As when an editor or rsync has replaced it.
            let is_rewritten = last_here.is_some_and(|(last, _)| *last == id) && trail.file.is_some() && !has_file;
            if is_copy || is_rewritten || is_packed(path) {
                match self.compare(candidate, id)? {
                    (_, Likeness::Differs) => {}
                    (_, Likeness::Begins) if !is_copy => {}
                    (_, Likeness::Begins) if !may_be_short => return Ok(None),
                    _ if has_file => return Ok(None),
                    (file, _) => {
                        self.change(id).file = Some(candidate.id);
                        return Ok(Some((file, id)));
                    }
                }
            }
        }
        let missed = original.filter(|trail| candidate.stamp.modified > trail.since);
        let (path, since) = match (original, last_here) {
            _ if missed.is_none() && !candidate.is_wanted => return Ok(None),
            (Some(trail), _) | (None, Some(&(_, trail))) => (trail.path.clone(), trail.since),
            // It may have been rotated already, while nobody was following its pattern.
            (None, None) => (name.into_owned(), self.followed_since(path, own).unwrap_or(now)),
        };
        // Two senders that find the same file make up the same id, so only one of them can store it.
        let first = Digest::of(&(&self.host, &path, candidate.id));
        let id = (0..).map(|nth| first.nth(nth)).find(|id| !self.trails.contains_key(id)).unwrap_or(first);
        let (file, (print, sent)) = (open(candidate)?, Default::default());
        let (host, begun, seen) = (self.host.clone(), now, now);
        self.trails.insert(
            id,
            Trail { host, path, file: Some(candidate.id), print, sent, finished: None, since, begun, seen },
        );
        self.changed.insert(id);
        Ok(Some((file, id)))
    }
}

/// `NotFound` if its name has meanwhile gone to another.
fn open(candidate: &Candidate) -> io::Result<File> {
    let file = File::open(&candidate.path)?;
    if FileId::of(&file.metadata()?) == candidate.id { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
}
