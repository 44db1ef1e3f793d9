//! Internal to epzilla, with no stable API: bytes to events, alerts to bytes

pub mod write;

mod read;

pub use read::{
    Block, Decoded, MAX_NESTING, MAX_QUOTED_LINES, MAX_RECORD_BYTES, MAX_TITLE_LINES, Malformed, Names, ReadError,
    Reader, append_as_utf_8, decompressed, infer, json_of_double, likeness, parse_syslog, unknown_fields,
};
