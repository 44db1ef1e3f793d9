//! Writes a damaged record again, in its place.

use std::sync::Arc;

use epzilla_model::codec::Envelope;

use super::Log;
use super::folder::Folder;
use super::layout::{HEADER_BYTES, Header};
use super::segment::SegmentFile;
use crate::mend::flip_back;
use crate::{Disk, Result};

impl Log {
    /// Mends the record that an `Error::Damaged` names, from another log's `copy` or else from its own checksums, and
    /// returns whether it could. The log may be open.
    ///
    /// Another log may hold something else under that number. So unless the caller `is_sure`, a copy is believed only
    /// if the header or the content that is still here agrees with it. A copy of which the caller is sure is in the
    /// present format version, so for a segment of an earlier one it must agree too.
    pub fn mend(
        disk: Arc<dyn Disk>,
        folder: &str,
        format: &'static Envelope,
        number: u64,
        copy: Option<&[u8]>,
        is_sure: bool,
    ) -> Result<bool> {
        let folder = Folder { disk, path: folder.into(), format };
        let Some(name) = folder.names()?.into_iter().rfind(|name| name.first <= number) else { return Ok(false) };
        let file = folder.open(name)?.0;
        let offset = file.seek(number, file.size()?)?.at.offset;
        let is_sure = is_sure && file.version == format.version;
        let content = match copy {
            Some(copy) => (is_sure || agrees(&file, offset, number, copy)?).then(|| copy.to_vec()),
            None => work_out(&file, offset, number)?,
        };
        let Some((header, content)) = content.and_then(|it| Some((Header::of(number, &it)?, it))) else {
            return Ok(false);
        };
        file.overwrite(offset, &[&header.encode(number)[..], &content].concat()).map(|()| true)
    }
}

fn agrees(file: &SegmentFile, offset: u64, number: u64, copy: &[u8]) -> Result<bool> {
    let stored = file.at_most(offset, HEADER_BYTES + copy.len())?;
    let Some((header, content)) = stored.split_at_checked(HEADER_BYTES) else { return Ok(false) };
    Ok(content == copy || Header::decode(number, header) == Header::of(number, copy))
}

fn work_out(file: &SegmentFile, offset: u64, number: u64) -> Result<Option<Vec<u8>>> {
    let mut header = file.at_most(offset, HEADER_BYTES)?;
    if Header::decode(number, &header).is_none() {
        flip_back(&mut header, |bytes| Header::decode(number, bytes).is_some());
    }
    let Some(header) = Header::decode(number, &header) else { return Ok(None) };
    let mut content = file.at_most(offset + HEADER_BYTES as u64, header.length as usize)?;
    let is_sound = |bytes: &[u8]| Header::of(number, bytes) == Some(header);
    Ok((is_sound(&content) || flip_back(&mut content, is_sound)).then_some(content))
}
