//! Names the kind and format version of stored bytes, and detects damage to them.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Error, decode, encode_into};

/// A kind of stored data. Its bytes are the magic, the version, a checksum of all the rest, and the content.
pub struct Envelope {
    pub what: &'static str,
    pub magic: [u8; 4],
    /// The one that this release writes. It reads all from 1 up to this.
    pub version: u16,
}

const KIND_BYTES: usize = 6;
/// All before the content.
pub const HEAD_BYTES: usize = KIND_BYTES + 8;

impl Envelope {
    pub fn seal(&self, value: &impl Serialize) -> Vec<u8> {
        self.seal_with(|bytes| encode_into(bytes, value))
    }

    /// `append` writes the content.
    pub fn seal_with(&self, append: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let mut bytes = [&self.magic[..], &self.version.to_le_bytes(), &[0; 8]].concat();
        append(&mut bytes);
        let (head, rest) = bytes.split_at_mut(KIND_BYTES);
        let (sum, content) = rest.split_at_mut(8);
        sum.copy_from_slice(&checksum(head, content));
        bytes
    }

    /// For a format whose content is the same type in every version.
    pub fn open<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, Error> {
        decode(self.unseal(bytes)?.1)
    }

    /// The version that it was written in, and its content. The caller migrates an earlier version's.
    pub fn unseal<'a>(&self, bytes: &'a [u8]) -> Result<(u16, &'a [u8]), Error> {
        let rest = bytes.strip_prefix(&self.magic).ok_or(Error::Foreign(self.what))?;
        let found = rest.first_chunk().map_or(self.version, |version| u16::from_le_bytes(*version));
        if !(1..=self.version).contains(&found) {
            return Err(Error::Version { what: self.what, found, known: self.version });
        }
        Ok((found, check(bytes)?))
    }
}

/// Checks an envelope of any kind and version, and gives its content.
pub fn check(sealed: &[u8]) -> Result<&[u8], Error> {
    let parts = sealed.split_at_checked(KIND_BYTES).and_then(|(head, rest)| Some((head, rest.split_first_chunk()?)));
    let (head, (sum, content)) = parts.ok_or_else(|| Error::Damaged("it ends early".into()))?;
    if *sum == checksum(head, content) { Ok(content) } else { Err(Error::Damaged("its checksum is wrong".into())) }
}

/// The one that its head names, which tells it from other sealed bytes.
pub fn checksum_of(sealed: &[u8]) -> u64 {
    sealed.get(KIND_BYTES..).and_then(<[u8]>::first_chunk).map_or(0, |sum| u64::from_le_bytes(*sum))
}

fn checksum(head: &[u8], content: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(content, xxh3_64(head)).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTE: Envelope = Envelope { what: "a note", magic: *b"NOTE", version: 1 };

    #[test]
    fn any_flipped_bit_or_cut_is_refused() {
        let sealed = NOTE.seal(&"hello");
        assert_eq!(NOTE.open::<String>(&sealed).unwrap(), "hello");
        for at in 0..sealed.len() {
            let mut damaged = sealed.clone();
            damaged[at] ^= 4;
            assert!(NOTE.open::<String>(&damaged).is_err());
            assert!(NOTE.open::<String>(&sealed[..at]).is_err());
        }
    }

    #[test]
    fn a_newer_version_is_named() {
        let newer = Envelope { version: 2, ..NOTE }.seal(&1);
        assert_eq!(NOTE.open::<i32>(&newer), Err(Error::Version { what: "a note", found: 2, known: 1 }));
    }

    #[test]
    fn an_earlier_version_is_handed_over_with_its_number() {
        let earlier = NOTE.seal_with(|bytes| bytes.extend(b"old"));
        assert_eq!(Envelope { version: 2, ..NOTE }.unseal(&earlier), Ok((1, &b"old"[..])));
    }
}
