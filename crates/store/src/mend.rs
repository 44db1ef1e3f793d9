//! Puts a flipped bit right from its checksum alone, for what no peer has: a vote, a label, an entry that never spread.

use epzilla_model::codec::{self, Envelope};
use serde::de::DeserializeOwned;

use crate::{Disk, Error, Result, read_file, write_file};

/// The search takes the square of the length.
const MAX_BYTES: usize = 32 << 10;

/// Returns whether it has found the one bit without which `bytes` are sound. If not, they are as they were.
pub(crate) fn flip_back(bytes: &mut [u8], is_sound: impl Fn(&[u8]) -> bool) -> bool {
    let bits = if bytes.len() <= MAX_BYTES { 8 * bytes.len() } else { 0 };
    (0..bits).any(|bit| {
        bytes[bit / 8] ^= 1 << (bit % 8);
        let is_it = is_sound(bytes);
        bytes[bit / 8] ^= u8::from(!is_it) << (bit % 8);
        is_it
    })
}

/// Mends an envelope in memory, and says so.
pub(crate) fn mend_sealed(disk: &dyn Disk, path: &str, bytes: &mut [u8]) -> bool {
    let is_sound = |bytes: &[u8]| codec::check(bytes).is_ok();
    let is_mended = !disk.is_read_only() && !is_sound(bytes) && flip_back(bytes, is_sound);
    if is_mended {
        tracing::warn!("{} is damaged: a flipped bit has been put right", disk.describe(path));
    }
    is_mended
}

/// A file that is one small value. `None` if it does not exist. On a disk that takes writes, a flipped bit is mended.
pub fn read_sealed<T: DeserializeOwned>(disk: &dyn Disk, path: &str, format: &Envelope) -> Result<Option<T>> {
    read_sealed_with(disk, path, format, |_, content| codec::decode(content))
}

/// As `read_sealed`. `decode` gets the version that the file was written in, and its content.
pub fn read_sealed_with<T>(
    disk: &dyn Disk,
    path: &str,
    format: &Envelope,
    decode: impl FnOnce(u16, &[u8]) -> std::result::Result<T, codec::Error>,
) -> Result<Option<T>> {
    let Some(mut bytes) = read_file(disk, path)? else { return Ok(None) };
    if mend_sealed(disk, path, &mut bytes) {
        // If this fails, the next reader mends it again.
        _ = write_file(disk, path, &bytes);
    }
    let value = format.unseal(&bytes).and_then(|(version, content)| decode(version, content));
    value.map(Some).map_err(|cause| Error::Format { path: disk.describe(path), cause })
}
