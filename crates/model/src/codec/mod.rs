//! The two binary encodings, and the envelope around whatever is stored.
//!
//! [`encode`] and [`decode`] are bincode, which writes values by their place and without names. That is compact and
//! quick, so it carries bulk data: batches, operator state and alerts. But a reader must know the writer's exact types,
//! so any change to such a type needs a new format version.
//!
//! [`tagged`] writes each field with its name, so types can grow. It carries whatever is not bulk.

mod envelope;
pub mod fixed;
pub mod tagged;

use bincode::Options;
pub use envelope::{Envelope, HEAD_BYTES, check, checksum_of};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    encode_into(&mut bytes, value);
    bytes
}

pub fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    bincode::options().serialize_into(bytes, value).expect("every sequence that we encode knows its length");
}

/// Reads what `encode` wrote. No length inside it is believed beyond the length of `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    bincode::options()
        .with_limit(bytes.len() as u64)
        .deserialize(bytes)
        .map_err(|error| Error::Damaged(error.to_string()))
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this is not {0}")]
    Foreign(&'static str),
    #[error("{what} has format version {found}, and this release reads version {known}")]
    Version { what: &'static str, found: u16, known: u16 },
    #[error("the data is damaged: {0}")]
    Damaged(String),
}

/// For `#[serde(with)]`: a decimal as its 16 bytes, which keep its scale.
pub mod decimal {
    use rust_decimal::Decimal;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &Decimal, serializer: S) -> Result<S::Ok, S::Error> {
        value.serialize().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Decimal, D::Error> {
        <[u8; 16]>::deserialize(deserializer).map(Decimal::deserialize)
    }
}
