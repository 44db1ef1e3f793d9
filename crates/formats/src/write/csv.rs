//! CSV with one header for all triggers, in which no cell is a spreadsheet formula.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::{iter, mem};

use epzilla_model::{Alert, Digest, Name, Signature, Value};
use foldhash::HashMap;

use super::{AlertWriter, json};

const FIXED: [&str; 3] = ["trigger", "id", "time"];

/// The columns are `trigger`, `id` and `time`, then those of every trigger, then `labels.NAME` for every label.
/// Triggers share a column of one name, and leave empty those that they lack.
pub struct Csv {
    /// Empty once it is written.
    header: Vec<u8>,
    /// The place of each heading after the fixed ones.
    places: BTreeMap<Name, usize>,
    /// For each trigger version that has fired, its places in order, each with an index into its values and labels.
    layouts: HashMap<Digest, Box<[(usize, usize)]>>,
}

impl Csv {
    /// Every alert must come from one of `triggers`.
    pub fn new(triggers: &[Arc<Signature>]) -> Self {
        let mut header = FIXED.join(",").into_bytes();
        let mut places = BTreeMap::new();
        let columns = triggers.iter().flat_map(|trigger| headings(trigger).into_iter().take(trigger.columns.len()));
        let labels = triggers.iter().flat_map(|trigger| headings(trigger).into_iter().skip(trigger.columns.len()));
        for heading in columns.chain(labels) {
            let next = places.len();
            places.entry(heading).or_insert_with_key(|heading: &Name| {
                header.push(b',');
                text(heading.as_str(), &mut header);
                next
            });
        }
        header.push(b'\n');
        Self { header, places, layouts: HashMap::default() }
    }
}

impl AlertWriter for Csv {
    fn write(&mut self, alert: &Alert, out: &mut Vec<u8>) {
        out.extend(mem::take(&mut self.header));
        let layout = self.layouts.entry(alert.trigger.version).or_insert_with(|| {
            let mut layout: Box<[_]> = headings(&alert.trigger).iter().map(|name| self.places[name]).zip(0..).collect();
            layout.sort_unstable();
            layout
        });
        text(alert.trigger.name.as_str(), out);
        out.push(b',');
        out.extend_from_slice(&alert.id().hex());
        out.push(b',');
        cell(&alert.time.map_or(Value::Null, Value::Timestamp), out);
        let mut filled = 0;
        for &(place, source) in layout.iter() {
            out.extend(iter::repeat_n(b',', place + 1 - filled));
            filled = place + 1;
            match alert.row.get(source) {
                Some(value) => cell(value, out),
                None => text(&alert.trigger.labels[source - alert.row.len()].1, out),
            }
        }
        out.extend(iter::repeat_n(b',', self.places.len() - filled));
        out.push(b'\n');
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.header);
    }
}

/// The headings of a trigger's columns and then of its labels. One that is taken gets `row.` in front.
fn headings(trigger: &Signature) -> Vec<Name> {
    let labels = trigger.labels.iter().map(|(name, _)| Name::new(&format!("labels.{name}")));
    let mut headings = Vec::new();
    for mut heading in trigger.columns.iter().cloned().chain(labels) {
        while FIXED.iter().any(|fixed| heading.is(fixed)) || headings.contains(&heading) {
            heading = Name::new(&format!("row.{heading}"));
        }
        headings.push(heading);
    }
    headings
}

fn cell(value: &Value, out: &mut Vec<u8>) {
    let start = out.len();
    match value {
        Value::Null => return,
        Value::Varchar(content) => return text(content, out),
        Value::Boolean(_) | Value::BigInt(_) | Value::Decimal(_) => return json::value(value, out),
        Value::Double(number) if number.is_finite() => return json::value(value, out),
        Value::Timestamp(time) => time.write(out),
        Value::Double(_) | Value::Date(_) | Value::Interval(_) | Value::Inet(_) => _ = write!(out, "{value}"),
        Value::Array(_) => {
            let mut array = Vec::new();
            json::value(value, &mut array);
            return text(&String::from_utf8_lossy(&array), out);
        }
    }
    // `-Infinity` and `-1 days` are no numbers to a spreadsheet, so it would evaluate them.
    if matches!(out[start], b'+' | b'-') {
        out.insert(start, b'\'');
    }
}

fn text(content: &str, out: &mut Vec<u8>) {
    // Some spreadsheets split at semicolons and tabs too. Quotes also tell an empty text from a NULL.
    let quoted = content.is_empty() || content.contains([',', '"', '\n', '\r', ';', '\t']);
    out.extend(quoted.then_some(b'"'));
    out.extend(is_formula(content).then_some(b'\''));
    for part in content.split_inclusive('"') {
        out.extend_from_slice(part.as_bytes());
        out.extend(part.ends_with('"').then_some(b'"'));
    }
    out.extend(quoted.then_some(b'"'));
}

fn is_formula(content: &str) -> bool {
    let is_negative_number = || {
        let digits = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        content.strip_prefix('-').is_some_and(digits) && content.parse::<f64>().is_ok()
    };
    let visible = content.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}');
    content.starts_with(['\t', '\r', '\n'])
        || visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !is_negative_number()
}

#[cfg(test)]
mod tests {
    use epzilla_model::{DAY, Interval};

    use super::*;
    use crate::write::samples::{alert, trigger, written};

    #[test]
    fn triggers_share_one_header() {
        let triggers = [trigger("a", &["x", "id"], &[("level", "high")]), trigger("b", &["=y", "X"], &[])];
        let alerts = [
            alert(&triggers[1], [Value::Double(-1.5), Value::text("say \"a,b\"")]),
            alert(&triggers[0], [Value::text(""), Value::Null]),
        ];
        let header = "trigger,id,time,x,row.id,'=y,labels.level\n";
        let rows = "b,ID,1970-01-01T00:00:00Z,\"say \"\"a,b\"\"\",,-1.5,\na,ID,1970-01-01T00:00:00Z,\"\",,,high\n";
        assert_eq!(written(Csv::new(&triggers), &alerts), [header, rows].concat());
        assert_eq!(written(Csv::new(&triggers), &[]), header);
    }

    #[test]
    fn no_cell_is_a_formula_and_numbers_stay_numbers() {
        let cases = [
            (Value::text("=1+1"), "'=1+1"),
            (Value::text("  @SUM(A1)"), "'  @SUM(A1)"),
            (Value::text("-2+3"), "'-2+3"),
            (Value::text("\tx"), "\"'\tx\""),
            (Value::text("a;=1"), "\"a;=1\""),
            (Value::text("-2.5"), "-2.5"),
            (Value::BigInt(-7), "-7"),
            (Value::Double(f64::NEG_INFINITY), "'-Infinity"),
            (Value::Interval(Interval::of(-2 * DAY)), "'-2 days"),
        ];
        for (given, expected) in cases {
            let mut out = Vec::new();
            cell(&given, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
