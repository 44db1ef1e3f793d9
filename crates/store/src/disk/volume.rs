//! What a memory disk holds: for contents and for names, what is seen, what is durable, and the changes in between.
//!
//! A crash keeps any subset of those changes, and any stretches of a write, which is all that POSIX promises.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::parent;

pub type Inode = Arc<Mutex<Content>>;

#[derive(Default)]
pub struct Content {
    seen: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Edit>,
}

pub enum Edit {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Edit {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Self::Write(offset, bytes) => {
                content.resize(content.len().max(offset + bytes.len()), 0);
                content[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Resize(size) => content.resize(*size, 0),
        }
    }

    fn apply_torn(&self, content: &mut Vec<u8>, chance: &mut Rng) {
        let Self::Write(offset, bytes) = self else { return };
        let piece_bytes = chance.usize(1..=bytes.len().max(1));
        for (number, piece) in bytes.chunks(piece_bytes).enumerate().filter(|_| chance.bool()) {
            Self::Write(offset + number * piece_bytes, piece.into()).apply(content);
        }
    }
}

impl Content {
    pub fn bytes(&self) -> &[u8] {
        &self.seen
    }

    pub fn edit(&mut self, edit: Edit) {
        edit.apply(&mut self.seen);
        self.unsynced.push(edit);
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|edit| edit.apply(&mut self.durable));
    }

    /// As on Linux, the writes can still be read, but no later sync stores them.
    pub fn fail_sync(&mut self) {
        self.unsynced.retain(|edit| matches!(edit, Edit::Resize(_)));
    }

    pub fn flip(&mut self, offset: usize, bit: u8) {
        self.sync();
        [&mut self.seen, &mut self.durable]
            .into_iter()
            .filter_map(|it| it.get_mut(offset))
            .for_each(|it| *it ^= 1 << bit);
    }

    fn crash(&mut self, chance: &mut Rng) {
        for edit in self.unsynced.drain(..) {
            match chance.u8(..4) {
                0 => {}
                1 => edit.apply_torn(&mut self.durable, chance),
                _ => edit.apply(&mut self.durable),
            }
        }
        self.seen.clone_from(&self.durable);
    }
}

/// Folders exist only as parts of their files' paths.
#[derive(Default)]
pub struct Names {
    seen: BTreeMap<String, Inode>,
    durable: BTreeMap<String, Inode>,
    unsynced: Vec<Naming>,
}

/// Happens whole or not at all.
struct Naming {
    /// Whose sync makes it durable.
    folder: String,
    paths: Vec<(String, Option<Inode>)>,
}

impl Naming {
    fn apply(&self, names: &mut BTreeMap<String, Inode>) {
        for (path, inode) in &self.paths {
            match inode {
                Some(inode) => names.insert(path.clone(), inode.clone()),
                None => names.remove(path),
            };
        }
    }
}

impl Names {
    pub fn files(&self) -> &BTreeMap<String, Inode> {
        &self.seen
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let names = self.seen.keys().filter_map(|path| path.strip_prefix(&prefix)?.split('/').next());
        names.collect::<BTreeSet<_>>().into_iter().map(String::from).collect()
    }

    pub fn create(&mut self, path: &str) -> Inode {
        if let Some(inode) = self.seen.get(path) {
            inode.lock().edit(Edit::Resize(0));
            return inode.clone();
        }
        let inode = Inode::default();
        self.change(parent(path), vec![(path.into(), Some(inode.clone()))]);
        inode
    }

    /// Returns false if there is no `from`.
    pub fn rename(&mut self, from: &str, to: &str) -> bool {
        let moved =
            |(path, inode): (String, Inode)| [(format!("{to}{}", &path[from.len()..]), Some(inode)), (path, None)];
        let paths: Vec<_> = self.under(from).into_iter().flat_map(moved).collect();
        let exists = !paths.is_empty();
        self.change(parent(to), paths);
        exists
    }

    /// Returns false if there is no `from`.
    pub fn link(&mut self, from: &str, to: &str) -> bool {
        let Some(inode) = self.seen.get(from).cloned() else { return false };
        self.change(parent(to), vec![(to.into(), Some(inode))]);
        true
    }

    pub fn remove(&mut self, path: &str) {
        for (file, _) in self.under(path) {
            self.change(parent(path), vec![(file, None)]);
        }
    }

    pub fn sync(&mut self, folder: &str) {
        for naming in mem::take(&mut self.unsynced) {
            if naming.folder != folder {
                self.unsynced.push(naming);
                continue;
            }
            naming.apply(&mut self.durable);
            for earlier in &mut self.unsynced {
                earlier.paths.retain(|(path, _)| naming.paths.iter().all(|(settled, _)| settled != path));
            }
        }
    }

    pub fn crash(&mut self, chance: &mut Rng) {
        self.unsynced.drain(..).filter(|_| chance.bool()).for_each(|naming| naming.apply(&mut self.durable));
        self.durable.values().for_each(|inode| inode.lock().crash(chance));
        self.seen.clone_from(&self.durable);
    }

    /// The file with this path, or all that are in the folder with it.
    fn under(&self, top: &str) -> Vec<(String, Inode)> {
        let is_under = |path: &str| path.strip_prefix(top).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.seen.iter().filter(|(path, _)| is_under(path)).map(|(path, inode)| (path.clone(), inode.clone())).collect()
    }

    fn change(&mut self, folder: &str, paths: Vec<(String, Option<Inode>)>) {
        let naming = Naming { folder: folder.into(), paths };
        naming.apply(&mut self.seen);
        self.unsynced.push(naming);
    }
}
