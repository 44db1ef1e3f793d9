//! bincode with numbers at their full width, for what is only on its way and mostly hashes and times. That takes a fraction of the time.

use bincode::Options;
use bincode::config::{AllowTrailing, DefaultOptions, FixintEncoding, WithOtherIntEncoding, WithOtherTrailing};
use bincode::de::read::SliceReader;
use serde::{Deserialize, Serialize};

use super::Error;

type Fixed = WithOtherTrailing<WithOtherIntEncoding<DefaultOptions, FixintEncoding>, AllowTrailing>;

#[inline(always)]
fn options() -> Fixed {
    DefaultOptions::new().with_fixint_encoding().allow_trailing_bytes()
}

#[inline(always)]
pub fn encode_into(bytes: &mut Vec<u8>, value: &impl Serialize) {
    options().serialize_into(bytes, value).expect("every sequence that we encode knows its length");
}

/// Reads values that were encoded one after the other.
pub struct Reader<'a>(bincode::Deserializer<SliceReader<'a>, Fixed>);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bincode::Deserializer::from_slice(bytes, options()))
    }

    #[inline(always)]
    pub fn read<T: Deserialize<'a>>(&mut self) -> Result<T, Error> {
        T::deserialize(&mut self.0).map_err(|error| Error::Damaged(error.to_string()))
    }
}
