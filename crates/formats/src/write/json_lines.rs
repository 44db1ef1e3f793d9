//! JSON Lines, the hot path of a run with many alerts. The text around a trigger's values is rendered once, and then
//! copied, so an alert allocates nothing.

use std::ops::Range;
use std::sync::Arc;

use epzilla_alerts::json::{Times, string, value};
use epzilla_alerts::render::{alert_rest, alert_start};
use epzilla_model::{Alert, Digest, Signature, Value};
use foldhash::HashMap;

use super::AlertWriter;

/// One object a line, with `trigger`, `id`, `time`, `row` and, if the trigger has any, `labels`.
#[derive(Default)]
pub struct JsonLines {
    /// The trigger versions that have fired. One that never fires costs nothing.
    triggers: HashMap<Digest, Template>,
    /// The fixed text of their lines, fragment after fragment.
    text: Vec<u8>,
    /// The fragments before each value and after the last, for each form of row.
    fragments: Vec<Fragment>,
    /// The first fragment of each form. Triggers share them, so that thousands of triggers still fit the cache.
    forms: HashMap<Form, usize>,
    times: Times,
    /// The last row with its form's first fragment, and its text: the next trigger often has the very same.
    last_row: Option<(Arc<[Value]>, usize)>,
    row_text: Vec<u8>,
}

/// A part of the fixed text.
type Fragment = Range<u32>;

/// A trigger's columns and labels, as they are spelled.
type Form = Vec<Vec<u8>>;

#[derive(Clone)]
struct Template {
    name: Fragment,
    first_fragment: usize,
}

impl JsonLines {
    #[cold]
    fn learn(&mut self, trigger: &Signature) -> Template {
        let Self { triggers, text, fragments, forms, .. } = self;
        let mut keep = |fragment: &[u8]| {
            text.extend_from_slice(fragment);
            (text.len() - fragment.len()) as u32..text.len() as u32
        };
        let first_fragment = *forms.entry(form(trigger)).or_insert_with_key(|form| {
            fragments.extend(form.iter().map(|fragment| keep(fragment)));
            fragments.len() - form.len()
        });
        let mut name = Vec::new();
        string(trigger.name.as_str(), &mut name);
        let template = Template { name: keep(&name), first_fragment };
        triggers.insert(trigger.version, template.clone());
        template
    }
}

/// Renders the fragments before each value and after the last.
fn form(trigger: &Signature) -> Form {
    let (mut fragments, mut text) = (Vec::new(), Vec::new());
    let row = trigger.columns.iter().map(|name| (name, ()));
    alert_rest(row, &trigger.labels, &mut text, |(), text| fragments.push(std::mem::take(text)));
    text.extend_from_slice(b"}\n");
    fragments.push(text);
    fragments
}

impl AlertWriter for JsonLines {
    fn write(&mut self, alert: &Alert, out: &mut Vec<u8>) {
        let known = self.triggers.get(&alert.trigger.version).cloned();
        let Template { name, first_fragment } = known.unwrap_or_else(|| self.learn(&alert.trigger));
        let Self { text, fragments, times, last_row, row_text, .. } = self;
        let fixed =
            |fragment: &Fragment, out: &mut Vec<u8>| prefix(&text[fragment.start as usize..], fragment.len(), out);
        alert_start(|out| fixed(&name, out), alert.id(), alert.time, times, out);
        if !last_row.as_ref().is_some_and(|(row, form)| Arc::ptr_eq(row, &alert.row) && *form == first_fragment) {
            *last_row = Some((alert.row.clone(), first_fragment));
            row_text.clear();
            fixed(&fragments[first_fragment], row_text);
            for (cell, after) in alert.row.iter().zip(&fragments[first_fragment + 1..]) {
                match cell {
                    Value::Timestamp(time) => times.write(*time, row_text),
                    _ => value(cell, row_text),
                }
                fixed(after, row_text);
            }
        }
        out.extend_from_slice(row_text);
    }
}

/// Appends the first `len` bytes of `source`. Copying a fixed size and cutting it back saves a call.
#[inline(always)]
fn prefix(source: &[u8], len: usize, out: &mut Vec<u8>) {
    match source.first_chunk::<16>() {
        Some(padded) if len <= padded.len() => {
            let end = out.len() + len;
            out.extend_from_slice(padded);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&source[..len]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::write::samples::{alert, trigger, written};

    #[test]
    fn each_trigger_has_its_own_columns_and_labels() {
        let (plain, labelled) = (trigger("a", &["x", "y\""], &[]), trigger("b", &[], &[("level", "high")]));
        let pair = alert(&plain, [Value::BigInt(-1), Value::Null]);
        let lines = written(JsonLines::default(), &[pair.clone(), alert(&labelled, []), Alert { time: None, ..pair }]);
        let expected = [
            r#"{"trigger":"a","id":"ID","time":"1970-01-01T00:00:00Z","row":{"x":-1,"y\"":null}}"#,
            r#"{"trigger":"b","id":"ID","time":"1970-01-01T00:00:00Z","row":{},"labels":{"level":"high"}}"#,
            r#"{"trigger":"a","id":"ID","time":null,"row":{"x":-1,"y\"":null}}"#,
        ];
        assert_eq!(lines, expected.join("\n") + "\n");
    }
}
