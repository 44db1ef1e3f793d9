//! The formats of an entry in the log, and of the state machine in a checkpoint.

use epzilla_catalog::v1::decode_or_migrate;
use epzilla_model::codec::{self, Envelope, tagged};

use super::{Entry, StateMachine, v1};

const STATE_MACHINE: Envelope = Envelope { what: "a state machine", magic: *b"EPZG", version: 2 };

/// A log is never rewritten, and its entries travel one by one, so each names its format: this byte, and the version.
/// An entry of version 1 has neither. It starts with an integer in bincode, which never starts with this byte.
const VERSION_FOLLOWS: u8 = 0xff;
const ENTRY_VERSION: u8 = 2;

impl Entry {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.bytes() as usize + 512);
        bytes.extend([VERSION_FOLLOWS, ENTRY_VERSION]);
        tagged::encode_into(&mut bytes, self);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, codec::Error> {
        let (version, content) = match bytes {
            [VERSION_FOLLOWS, version, content @ ..] => (*version, content),
            content => (1, content),
        };
        if version > ENTRY_VERSION {
            return Err(codec::Error::Version { what: "it", found: version.into(), known: ENTRY_VERSION.into() });
        }
        decode_or_migrate::<v1::Entry, _>(version.into(), content)
    }
}

impl StateMachine {
    /// Without its catalog.
    pub fn seal(&self) -> Vec<u8> {
        STATE_MACHINE.seal_with(|bytes| tagged::encode_into(bytes, self))
    }

    pub fn open(sealed: &[u8]) -> Result<Self, codec::Error> {
        let (version, content) = STATE_MACHINE.unseal(sealed)?;
        decode_or_migrate::<v1::StateMachine, _>(version, content)
    }
}

#[cfg(test)]
mod tests {
    use epzilla_model::Time;

    use super::*;
    use crate::state_machine::Command;

    #[test]
    fn an_entry_tells_its_format_whatever_its_arrival_time() {
        for arrival in [i64::MIN, -126, -1, 0, 125, 126, 1 << 20, 1 << 50, i64::MAX].map(Time) {
            let barrier_of_version_1 = codec::encode(&(arrival, 1_u32));
            for bytes in [barrier_of_version_1, Entry::new(arrival, Command::Barrier).encode()] {
                let entry = Entry::decode(&bytes).unwrap();
                assert!(entry.arrival == arrival && matches!(entry.command, Command::Barrier));
            }
        }
        assert!(matches!(Entry::decode(&[VERSION_FOLLOWS, 3]), Err(codec::Error::Version { found: 3, .. })));
    }
}
