//! What many items have in common.

use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_model::Name;
use epzilla_model::codec::{self, tagged};
use serde::{Deserialize, Serialize};

/// The definition that an item comes from, as it was at the time. Triggers that differ only in name have the same.
///
/// Its fields are tagged, so it can gain one without a new format version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub kind: Kind,
    pub owner: Name,
    /// Those that the trigger names.
    #[serde(rename = "sink", deserialize_with = "tagged::one_or_many")]
    pub sinks: Vec<Name>,
    /// Of the item's row.
    pub columns: Vec<Name>,
    pub labels: Vec<(Name, String)>,
    /// Of an alert that a late event has added.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_late: bool,
    /// Whether the trigger does, so that its alerts wait for the watermark.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_state: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Trigger,
    View,
    Stream,
    Table,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Trigger => "trigger",
            Self::View => "view",
            Self::Stream => "stream",
            Self::Table => "table",
        }
    }
}

impl Header {
    /// Without sinks and labels, as rejects have it.
    pub fn new(kind: Kind, owner: Name, columns: Vec<Name>) -> Self {
        Self { kind, owner, sinks: Vec::new(), columns, labels: Vec::new(), is_late: false, keeps_state: false }
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(own, _)| own.is(name)).map(|(_, value)| value.as_str())
    }

    pub fn share(self) -> SharedHeader {
        SharedHeader(Arc::new(Shared { encoded: tagged::encode(&self).into(), header: self }))
    }
}

/// A header that is cheap to clone. It keeps its encoding, and so passes on the fields that a later release has added.
#[derive(Clone, Debug)]
pub struct SharedHeader(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    header: Header,
    encoded: Bytes,
}

impl SharedHeader {
    pub(crate) fn decode(encoded: Bytes) -> Result<Self, codec::Error> {
        Ok(Self(Arc::new(Shared { header: tagged::decode(&encoded)?, encoded })))
    }

    pub(crate) fn encoded(&self) -> &Bytes {
        &self.0.encoded
    }
}

impl Deref for SharedHeader {
    type Target = Header;

    fn deref(&self) -> &Header {
        &self.0.header
    }
}

/// Unlike with names, letter case counts.
impl PartialEq for SharedHeader {
    fn eq(&self, other: &Self) -> bool {
        self.encoded() == other.encoded()
    }
}
