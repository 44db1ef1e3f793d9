//! The encoding for types that change from release to release: CBOR, with the names of fields and variants.
//!
//! A reader skips a field that it does not know, and takes a default for one that is missing. So two releases
//! understand each other if the later one keeps to these rules:
//!
//! - A new field is an `Option`, or has `#[serde(default)]`.
//! - A field or variant that is renamed keeps its old name with `#[serde(rename)]`.
//! - Whatever may grow is a struct with named fields. A tuple, or a struct without braces, cannot.
//! - A new variant is not sent to a reader that lacks it, since that reader would refuse the whole value.

use cbor4ii::core::dec::{Read, Reference};
use cbor4ii::core::error::Never;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Error;

/// How deep lists, structs and variants may nest in what `decode` reads. Each level takes room on the stack.
const MAX_DEPTH: usize = 128;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    encode_into(&mut bytes, value);
    bytes
}

pub fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    *bytes = cbor4ii::serde::to_vec(std::mem::take(bytes), value).expect("only a lack of memory makes it fail");
}

/// For `skip_serializing_if`, together with `default`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Reads a list from a field that release 0.1.0 wrote as one optional value.
pub fn one_or_many<'de, T: serde::Deserialize<'de>, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    #[derive(serde::Deserialize)]
    #[serde(untagged)]
    enum Stored<T> {
        Many(Vec<T>),
        One(Option<T>),
    }
    Ok(match serde::Deserialize::deserialize(from)? {
        Stored::Many(all) => all,
        Stored::One(one) => Vec::from_iter(one),
    })
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    decode_deep(bytes, MAX_DEPTH)
}

/// For a recursive type, whose values may nest `depth` levels.
pub fn decode_deep<T: DeserializeOwned>(bytes: &[u8], depth: usize) -> Result<T, Error> {
    let mut deserializer = cbor4ii::serde::Deserializer::new(Reader { rest: bytes, depth });
    let value = T::deserialize(&mut deserializer).map_err(|error| Error::Damaged(error.to_string()))?;
    match deserializer.into_inner().rest.len() {
        0 => Ok(value),
        extra => Err(Error::Damaged(format!("{extra} bytes follow its end"))),
    }
}

/// The library's own reader of a slice has a fixed depth, and does not tell what is left.
struct Reader<'a> {
    rest: &'a [u8],
    depth: usize,
}

impl<'a> Read<'a> for Reader<'a> {
    type Error = Never;

    fn fill<'short>(&'short mut self, wanted: usize) -> Result<Reference<'a, 'short>, Never> {
        Ok(Reference::Long(&self.rest[..wanted.min(self.rest.len())]))
    }

    fn advance(&mut self, count: usize) {
        self.rest = self.rest.get(count..).unwrap_or_default();
    }

    fn step_in(&mut self) -> bool {
        let has_room = self.depth > 0;
        self.depth -= usize::from(has_room);
        has_room
    }

    fn step_out(&mut self) {
        self.depth += 1;
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Earlier {
        id: u128,
        name: String,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Later {
        id: u128,
        #[serde(default)]
        added: Vec<(i64, Option<f64>, Result<(), u128>)>,
        name: String,
    }

    #[test]
    fn a_type_with_one_more_field_is_read_both_ways() {
        let earlier = Earlier { id: u128::MAX, name: "a".into() };
        let added = vec![(i64::MIN, Some(0.1), Ok(())), (1, None, Err(u128::MAX))];
        let later = Later { id: u128::MAX, added, name: "a".into() };
        assert_eq!(decode(&encode(&earlier)), Ok(Later { added: Vec::new(), name: "a".into(), ..later }));
        assert_eq!(decode(&encode(&later)), Ok(earlier));
    }

    #[test]
    fn what_is_cut_short_too_long_or_too_deep_is_refused() {
        let bytes = encode(&Earlier { id: 7, name: "abc".into() });
        assert!((0..bytes.len()).all(|length| decode::<Earlier>(&bytes[..length]).is_err()));
        assert!(decode::<Earlier>(&[&bytes[..], &[0]].concat()).is_err());
        let nested_lists = [0x81; 100_000];
        assert!(decode::<serde::de::IgnoredAny>(&nested_lists).is_err());
    }
}
