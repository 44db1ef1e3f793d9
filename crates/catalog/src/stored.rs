//! How the catalog is encoded, and how a row keeps the fields that this release does not know.
//!
//! During a rolling upgrade a dispatcher of the later release may write a row with a new field. If an earlier
//! dispatcher dropped that field, its checkpoints would lack it, and it would still differ from the others after its
//! own upgrade. So a row travels as bytes of its own, and whoever cannot reproduce those bytes keeps them and passes
//! them on.

use std::ops::Deref;

use bytes::Bytes;
use epzilla_model::codec::{self, Envelope, tagged};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Catalog, v1};

const CATALOG: Envelope = Envelope { what: "a catalog", magic: *b"EPZC", version: 2 };

impl Catalog {
    /// As a part of a checkpoint.
    pub fn seal(&self) -> Vec<u8> {
        CATALOG.seal_with(|bytes| tagged::encode_into(bytes, self))
    }

    /// Reads what this release or an earlier one has sealed.
    pub fn open(sealed: &[u8]) -> Result<Self, codec::Error> {
        let (version, content) = CATALOG.unseal(sealed)?;
        v1::decode_or_migrate::<v1::Catalog, _>(version, content)
    }
}

/// A row as it was written. A row that is made from a clone of it has only the fields that this release knows.
#[derive(Debug)]
pub struct Stored<R> {
    row: R,
    /// Only if another release wrote it with other fields.
    original: Option<Bytes>,
}

impl<R> Stored<R> {
    pub(crate) fn new(row: R) -> Self {
        Self { row, original: None }
    }
}

impl<R> Deref for Stored<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.row
    }
}

impl<R: PartialEq> PartialEq for Stored<R> {
    fn eq(&self, other: &Self) -> bool {
        self.row == other.row
    }
}

impl<R: Serialize> Serialize for Stored<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.original {
            Some(original) => serializer.serialize_bytes(original),
            None => serializer.serialize_bytes(&tagged::encode(&self.row)),
        }
    }
}

impl<'de, R: Serialize + DeserializeOwned> Deserialize<'de> for Stored<R> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Bytes::deserialize(deserializer)?;
        let row: R = tagged::decode(&bytes).map_err(D::Error::custom)?;
        let original = if tagged::encode(&row) == bytes { None } else { Some(bytes) };
        Ok(Self { row, original })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::LoadIndex;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct LaterLoadIndex {
        cluster: String,
        index: u8,
        trend: Option<i8>,
    }

    #[test]
    fn a_row_passes_through_this_release_with_the_fields_of_a_later_one() {
        let later = Stored::new(LaterLoadIndex { cluster: "a".into(), index: 3, trend: Some(-1) });
        let here: Stored<LoadIndex> = tagged::decode(&tagged::encode(&later)).unwrap();
        assert_eq!(*here, LoadIndex { cluster: "a".into(), index: 3 });
        assert_eq!(tagged::decode(&tagged::encode(&here)), Ok(later));
    }

    #[test]
    fn a_row_of_this_release_is_not_kept_twice() {
        let own = tagged::encode(&Stored::new(LoadIndex { cluster: "a".into(), index: 3 }));
        assert_eq!(tagged::decode::<Stored<LoadIndex>>(&own).unwrap().original, None);
    }
}
