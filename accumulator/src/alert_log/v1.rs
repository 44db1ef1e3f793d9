//! Version 1 of the alert log, in which an item is JSON text. The stored types here are frozen.
//!
//! JSON does not tell a value's SQL type: `"10.0.0.1"` may be a `VARCHAR` or an `INET`, and `1.5` a `DOUBLE` or a
//! `DECIMAL`. So each value becomes a cell that keeps its JSON. All else, such as the id, the time and the labels, gets its type.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_alerts::{Alert, Body, Cell, Content, FileLine, Header, Kind, Reject, Row};
use epzilla_common::{LogIndex, ShardId};
use epzilla_model::{DAY, Date, Digest, HOUR, MINUTE, Name, Position, SECOND, Text, Time};
use epzilla_protocol::output::Place;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::page;
use crate::merge;

#[derive(Deserialize)]
pub struct Page {
    first: u64,
    since: Position,
    time: Time,
    items: Vec<(Position, Item)>,
    progress: Progress,
}

#[derive(Deserialize)]
struct Progress {
    position: Position,
    seen: u64,
    index: LogIndex,
    shards: BTreeSet<ShardId>,
}

#[derive(Deserialize)]
struct Item {
    is_reject: bool,
    name: Name,
    owner: Name,
    sink: Option<Name>,
    json: Bytes,
}

impl Page {
    pub fn migrate(self) -> page::Page {
        let Self { first, since, time, items, progress: Progress { position, seen, index, shards } } = self;
        let items = items.into_iter().map(|(position, item)| (position, item.migrate())).collect();
        let progress = merge::Progress { place: Place { position, seen }, index, shards: Arc::new(shards) };
        page::Page { first, since, time, items, progress }
    }
}

impl Item {
    /// The result always renders as the bytes that were stored.
    fn migrate(self) -> epzilla_alerts::Item {
        let Self { is_reject, name, owner, sink, json } = self;
        let plain = Header { sinks: Vec::from_iter(sink), ..Header::new(Kind::Trigger, owner, Vec::new()) };
        let parsed = if is_reject { reject(&json, plain.clone()) } else { alert(&json, plain.clone()) };
        let item = |header: Header, body| epzilla_alerts::Item { name: name.clone(), header: header.share(), body };
        match parsed.map(|(header, body)| item(header, body)) {
            Some(typed) if typed.json().is_ok_and(|rendered| rendered.as_bytes() == json) => typed,
            _ => item(plain, Body::Verbatim { is_reject, json }),
        }
    }
}

fn alert(json: &[u8], header: Header) -> Option<(Header, Body)> {
    #[derive(Deserialize)]
    struct Json<'a> {
        id: &'a str,
        time: Option<&'a str>,
        row: Fields,
        labels: Option<Fields>,
    }
    let Json { id, time, row, labels } = serde_json::from_slice(json).ok()?;
    let id = u128::from_str_radix(id, 16).ok()?;
    let label = |(name, value): (Name, Box<RawValue>)| Some((name, serde_json::from_str(value.get()).ok()?));
    let labels = labels.into_iter().flat_map(|fields| fields.0).map(label).collect::<Option<_>>()?;
    let (columns, row) = row.into_row();
    let alert = Alert { id: Digest([(id >> 64) as u64, id as u64]), time: time.and_then(instant), row };
    Some((Header { columns, labels, ..header }, Body::Alert(alert)))
}

fn reject(json: &[u8], header: Header) -> Option<(Header, Body)> {
    #[derive(Deserialize)]
    struct Json<'a> {
        reason: Text,
        message: String,
        view: Option<Text>,
        stream: Option<Text>,
        table: Option<Text>,
        file: Option<Text>,
        line: Option<u64>,
        #[serde(borrow)]
        record: &'a RawValue,
    }
    let Json { reason, message, view, stream, table, file, line, record } = serde_json::from_slice(json).ok()?;
    let named = [(view, Kind::View), (stream, Kind::Stream), (table, Kind::Table)];
    let kind = named.into_iter().find_map(|(name, kind)| name.and(Some(kind))).unwrap_or(Kind::Trigger);
    let (columns, record) = match serde_json::from_str(record.get()).map(Fields::into_row) {
        Ok((columns, row)) => (columns, Content::Row(row)),
        Err(_) => (Vec::new(), Content::from_json(record.get())),
    };
    let place = file.zip(line).map(|(file, line)| FileLine { file, line });
    Some((Header { kind, columns, ..header }, Body::Reject(Arc::new(Reject { reason, message, place, record }))))
}

/// The reverse of `Time::write`. The readers of events take only the years 1 to 9999, and an alert may lie beyond them.
fn instant(text: &str) -> Option<Time> {
    let (date, clock) = text.strip_suffix('Z')?.split_once('T')?;
    let [day, month, year] = Vec::from_iter(date.rsplitn(3, '-')).try_into().ok()?;
    let date = Date::from_civil(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?);
    let (clock, fraction) = clock.split_once('.').unwrap_or((clock, ""));
    let mut micros = i128::from(date.0) * i128::from(DAY) + i128::from(format!("{fraction:0<6}").parse::<u32>().ok()?);
    for (count, unit) in clock.split(':').zip([HOUR, MINUTE, SECOND]) {
        micros += i128::from(count.parse::<u8>().ok()?) * i128::from(unit);
    }
    micros.try_into().ok().map(Time)
}

/// A JSON object's fields in their order, with their values unread. A name may come twice.
struct Fields(Vec<(Name, Box<RawValue>)>);

impl Fields {
    fn into_row(self) -> (Vec<Name>, Row) {
        let (columns, cells): (_, Vec<_>) =
            self.0.into_iter().map(|(name, json)| (name, Cell::Json(json.into()))).unzip();
        (columns, Row::of_cells(&cells))
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn migrated(is_reject: bool, json: &str) -> epzilla_alerts::Item {
        let item = Item { is_reject, name: "t".into(), owner: "o".into(), sink: None, json: json.to_owned().into() };
        let item = item.migrate();
        assert_eq!((item.json().unwrap().as_str(), item.is_reject()), (json, is_reject));
        item
    }

    #[test]
    fn an_alert_gets_its_id_and_time_whatever_its_row_holds() {
        let row = r#"{"a\"":1.10,"A":[1e300,"NaN",null],"A":"é\n\u001b","d":12345678901234567890123.456}"#;
        let times = [0, -1, 1_500_000, Time::LATEST.0 + 1, Time::EARLIEST.0 - 400 * DAY, i64::MIN, i64::MAX];
        for (time, id) in times.map(|time| (Time(time), Digest::of(&time))) {
            let json = format!(r#"{{"trigger":"t","id":"{id}","time":"{time}","row":{row},"labels":{{"l":"\""}}}}"#);
            let item = migrated(false, &json);
            assert_eq!(item.as_alert().map(|alert| (alert.id, alert.time)), Some((id, Some(time))));
            assert_eq!((item.header.columns.len(), &item.header.labels[..]), (4, &[("l".into(), "\"".into())][..]));
        }
    }

    #[test]
    fn each_form_of_reject_gets_its_type() {
        let forms = [
            (Kind::Trigger, r#""record":null"#),
            (Kind::View, r#""record":{}"#),
            (Kind::Stream, r#""file":"a\\b","line":7,"record":"{\"n\":""#),
            (Kind::Table, r#""file":"","line":0,"record":{"n":1.0}"#),
        ];
        for (kind, rest) in forms {
            let item = migrated(true, &format!(r#"{{"reason":"error","message":"m","{}":"t",{rest}}}"#, kind.word()));
            assert!(matches!(item.body, Body::Reject(_)) && item.header.kind == kind, "{rest}");
        }
    }

    #[test]
    fn any_other_text_is_kept_as_it_is() {
        for json in ["", "[3,0]", r#"{"trigger":"t","id":"0b","time":null,"row":{}}"#] {
            assert!(matches!(migrated(false, json).body, Body::Verbatim { .. }));
        }
    }
}
