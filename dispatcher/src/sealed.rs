//! Reads files that are one value in an envelope.

use std::fmt::Display;

use epzilla_common::member::Fatal;
use epzilla_model::codec::{self, Envelope};
use epzilla_store::{Disk, read_file};
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

/// `None` if the file does not exist.
pub fn read<T: DeserializeOwned>(disk: &dyn Disk, path: &str, format: &Envelope) -> Result<Option<T>, Fatal> {
    read_file(disk, path)?.map(|bytes| format.open(&bytes).map_err(|cause| fault(disk, path, cause))).transpose()
}

/// Checks the checksum of an envelope of any kind and version, such as a node's.
pub fn check(sealed: &[u8]) -> Result<(), codec::Error> {
    const MAGIC_AND_VERSION_BYTES: usize = 6;
    match sealed.get(MAGIC_AND_VERSION_BYTES..).and_then(<[u8]>::split_first_chunk) {
        Some((checksum, content)) if u64::from_le_bytes(*checksum) == xxh3_64(content) => Ok(()),
        _ => Err(codec::Error::Damaged("its checksum is wrong".into())),
    }
}

pub fn fault(disk: &dyn Disk, path: &str, cause: impl Display) -> Fatal {
    Fatal(format!("{}: {cause}", disk.describe(path)))
}
