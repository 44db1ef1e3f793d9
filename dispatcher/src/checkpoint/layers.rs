//! A part's files. One with a single layer is that layer. Any other is a list, and each layer is a file beside it.
//!
//! Checkpoints share layers by hard links. So each folder is complete by itself, and a layer goes with the last folder
//! that has it. Every call blocks.

use bytes::Bytes;
use epzilla_common::LogIndex;
use epzilla_member::Fatal;
use epzilla_model::codec::{self, Envelope};
use epzilla_protocol::checkpoint::{Part, PartPage, ReadPart};
use epzilla_store::{Result as Stored, link_files, read_file, write_file};

use super::files::{CheckpointFiles, folder, path};
use crate::fault::fault;

const LIST: Envelope = Envelope { what: "a list of layers", magic: *b"EPZL", version: 1 };

#[derive(Clone)]
pub struct Layer {
    checksum: u64,
    pub size: u64,
    path: String,
}

impl CheckpointFiles {
    /// The lowest first.
    pub fn layers(&self, index: LogIndex, part: Part) -> Result<Vec<Layer>, Fatal> {
        let path = path(index, part);
        let (head, size) = self.read_range(&path, 0, codec::HEAD_BYTES)?;
        if !head.starts_with(&LIST.magic) {
            return Ok(vec![Layer { checksum: codec::checksum_of(&head), size, path }]);
        }
        let list: Vec<(u64, u64)> =
            LIST.open(&self.read_whole(&path)?).map_err(|cause| fault(&*self.0, &path, cause))?;
        Ok(list.into_iter().map(|(checksum, size)| Layer { checksum, size, path: beside(&path, checksum) }).collect())
    }

    /// Writes a part of `new` layers, on top of some of an earlier checkpoint's.
    pub fn write_layers(&self, index: LogIndex, part: Part, lower: &[Layer], new: &[Bytes]) -> Stored<()> {
        let (disk, path) = (&*self.0, path(index, part));
        match (lower, new) {
            ([], [only]) => return write_file(disk, &path, only),
            ([only], []) => return link_files(disk, &folder(index), [(&*only.path, path)]),
            _ => {}
        }
        link_files(disk, &folder(index), lower.iter().map(|layer| (&*layer.path, beside(&path, layer.checksum))))?;
        let mut list: Vec<_> = lower.iter().map(|layer| (layer.checksum, layer.size)).collect();
        for layer in new {
            write_file(disk, &beside(&path, codec::checksum_of(layer)), layer)?;
            list.push((codec::checksum_of(layer), layer.len() as u64));
        }
        write_file(disk, &path, &LIST.seal(&list))
    }

    /// Still sealed, with its checksum checked.
    pub fn read_layer(&self, Layer { path, checksum, .. }: &Layer) -> Result<Bytes, Fatal> {
        let bytes = self.read_whole(path)?;
        codec::check(&bytes).map_err(|cause| fault(&*self.0, path, cause))?;
        if codec::checksum_of(&bytes) == *checksum {
            Ok(bytes.into())
        } else {
            Err(fault(&*self.0, path, "it is not the layer that its list names"))
        }
    }

    pub fn read_part(&self, index: LogIndex, part: Part) -> Result<Vec<Bytes>, Fatal> {
        self.layers(index, part)?.iter().map(|layer| self.read_layer(layer)).collect()
    }

    pub fn check_part(&self, index: LogIndex, part: Part) -> Result<(), Fatal> {
        self.layers(index, part)?.iter().try_for_each(|layer| self.read_layer(layer).map(drop))
    }

    /// The first page of a layer is given only if all of it is sound.
    pub fn read_page(&self, ReadPart { barrier, part, layer, offset, .. }: ReadPart) -> Result<PartPage, Fatal> {
        let all = self.layers(barrier, part)?;
        let bytes = match all.get(layer) {
            Some(layer) if offset == 0 => {
                let whole = self.read_layer(layer)?;
                Bytes::copy_from_slice(&whole[..whole.len().min(PartPage::BYTES)])
            }
            Some(layer) => self.read_range(&layer.path, offset, PartPage::BYTES)?.0.into(),
            None => Bytes::new(),
        };
        Ok(PartPage { layers: all.iter().map(|it| (it.checksum, it.size)).collect(), is_on_top: false, bytes })
    }

    /// Whether the folder, which has these files, has all the layers that a part lists. Damage is left to the scrub.
    pub fn has_layers(&self, index: LogIndex, part: Part, names: &[String]) -> bool {
        let is_there = |layer: &Layer| names.iter().any(|name| layer.path.rsplit('/').next() == Some(name));
        self.layers(index, part).map_or(true, |layers| layers.iter().all(is_there))
    }

    pub(super) fn read_whole(&self, path: &str) -> Result<Vec<u8>, Fatal> {
        read_file(&*self.0, path)?.ok_or_else(|| fault(&*self.0, path, "there is no such file"))
    }

    /// With the file's size.
    fn read_range(&self, path: &str, offset: u64, most: usize) -> Result<(Vec<u8>, u64), Fatal> {
        let read = self.0.open(path).and_then(|file| {
            let size = file.size()?;
            let mut bytes = vec![0; size.saturating_sub(offset).min(most as u64) as usize];
            file.read_at(offset.min(size), &mut bytes).map(|()| (bytes, size))
        });
        read.map_err(|cause| fault(&*self.0, path, cause))
    }
}

fn beside(list: &str, checksum: u64) -> String {
    format!("{list}.{checksum:016x}")
}
