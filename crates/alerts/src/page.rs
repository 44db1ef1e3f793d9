//! A list of items as one string of bytes, for `#[serde(with = "epzilla_alerts::page")]`.
//!
//! The bytes are a format version (two bytes, little-endian) and then a bincode `Page`, in which each header stands
//! once. A reader refuses a version that it does not know, also inside a tagged message.

use std::sync::Arc;

use bytes::Bytes;
use epzilla_model::codec::{self, Error};
use epzilla_model::{Digest, Name, Time};
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::header::SharedHeader;
use crate::item::{Alert, Body, Item, Reject};
use crate::row::Row;

const VERSION: u16 = 1;

/// An item together with its place in some order.
pub trait Keyed {
    type Key: Serialize + DeserializeOwned;

    fn split(&self) -> (Self::Key, &Item);
    fn join(key: Self::Key, item: Item) -> Self;
}

impl<K: Copy + Serialize + DeserializeOwned> Keyed for (K, Item) {
    type Key = K;

    fn split(&self) -> (K, &Item) {
        (self.0, &self.1)
    }

    fn join(key: K, item: Item) -> Self {
        (key, item)
    }
}

#[derive(Serialize, Deserialize)]
struct Page<K> {
    headers: Vec<Bytes>,
    entries: Vec<Entry<K>>,
    /// The alerts' rows, one after another. They are decoded as slices of this, so that an alert costs no allocation.
    rows: Bytes,
}

#[derive(Serialize, Deserialize)]
struct Entry<K> {
    key: K,
    name: Name,
    /// An index into the page's.
    header: usize,
    body: EntryBody,
}

/// Stored pages hold a variant's index: add new ones at the end.
#[derive(Serialize, Deserialize)]
enum EntryBody {
    Alert { id: Digest, time: Option<Time>, row_bytes: usize },
    Reject(Arc<Reject>),
    Verbatim { is_reject: bool, json: Bytes },
}

pub fn serialize<T: Keyed, S: Serializer>(items: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(&encode(items))
}

pub fn deserialize<'de, T: Keyed, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    decode(&Bytes::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

pub fn encode<T: Keyed>(items: &[T]) -> Vec<u8> {
    let (mut headers, mut indexes, mut rows) = (Vec::new(), HashMap::default(), Vec::new());
    let mut entries = Vec::with_capacity(items.len());
    for (key, item) in items.iter().map(T::split) {
        let header = *indexes.entry(item.header.encoded()).or_insert_with(|| {
            headers.push(item.header.encoded().clone());
            headers.len() - 1
        });
        let body = match &item.body {
            Body::Alert(Alert { id, time, row }) => {
                rows.extend_from_slice(&row.0);
                EntryBody::Alert { id: *id, time: *time, row_bytes: row.0.len() }
            }
            Body::Reject(reject) => EntryBody::Reject(reject.clone()),
            Body::Verbatim { is_reject, json } => EntryBody::Verbatim { is_reject: *is_reject, json: json.clone() },
        };
        entries.push(Entry { key, name: item.name.clone(), header, body });
    }
    let mut bytes = VERSION.to_le_bytes().to_vec();
    codec::encode_into(&mut bytes, &Page { headers, entries, rows: rows.into() });
    bytes
}

pub fn decode<T: Keyed>(bytes: &[u8]) -> Result<Vec<T>, Error> {
    let damaged = |what: &str| Error::Damaged(format!("a page of alerts {what}"));
    let (version, content) = bytes.split_first_chunk().ok_or_else(|| damaged("ends early"))?;
    let found = u16::from_le_bytes(*version);
    if found != VERSION {
        return Err(Error::Version { what: "a page of alerts", found, known: VERSION });
    }
    let Page { headers, entries, mut rows } = codec::decode(content)?;
    let headers = headers.into_iter().map(SharedHeader::decode).collect::<Result<Vec<_>, _>>()?;
    let mut items = Vec::with_capacity(entries.len());
    for Entry { key, name, header, body } in entries {
        let header = headers.get(header).ok_or_else(|| damaged("lacks a header"))?.clone();
        let body = match body {
            EntryBody::Alert { row_bytes, .. } if row_bytes > rows.len() => return Err(damaged("lacks a row")),
            EntryBody::Alert { id, time, row_bytes } => {
                Body::Alert(Alert { id, time, row: Row(rows.split_to(row_bytes)) })
            }
            EntryBody::Reject(reject) => Body::Reject(reject),
            EntryBody::Verbatim { is_reject, json } => Body::Verbatim { is_reject, json },
        };
        items.push(T::join(key, Item { name, header, body }));
    }
    Ok(items)
}
