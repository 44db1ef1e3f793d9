//! Alerts to bytes: JSON Lines, CSV, or a table for people to read.
//!
//! Writers append to a buffer and do no I/O. What they give never depends on how the alerts were cut into calls.

mod csv;
mod json_lines;
mod table;
mod terminal;

pub use epzilla_alerts::json;
use epzilla_model::Alert;

pub use self::csv::Csv;
pub use self::json_lines::JsonLines;
pub use self::table::{Pace, Table};
pub use self::terminal::printable;

pub trait AlertWriter {
    /// Appends `alert`, or holds it back until a later call.
    fn write(&mut self, alert: &Alert, out: &mut Vec<u8>);

    /// Appends whatever is still held back.
    fn finish(&mut self, _out: &mut Vec<u8>) {}
}

#[cfg(test)]
mod samples {
    use std::sync::Arc;

    use epzilla_model::{Digest, Signature, Time, Value};

    use super::*;

    pub fn trigger(name: &str, columns: &[&str], labels: &[(&str, &str)]) -> Arc<Signature> {
        Arc::new(Signature {
            name: name.into(),
            version: Digest::of(&name),
            columns: columns.iter().map(|&column| column.into()).collect(),
            labels: labels.iter().map(|&(name, text)| (name.into(), text.into())).collect(),
        })
    }

    pub fn alert(trigger: &Arc<Signature>, row: impl Into<Arc<[Value]>>) -> Alert {
        let (position, rank) = Default::default();
        Alert { position, time: Some(Time(0)), trigger: trigger.clone(), rank, row: row.into() }
    }

    /// All that `writer` gives for `alerts`, with `ID` in place of each id.
    pub fn written(mut writer: impl AlertWriter, alerts: &[Alert]) -> String {
        let mut out = Vec::new();
        alerts.iter().for_each(|alert| writer.write(alert, &mut out));
        writer.finish(&mut out);
        alerts.iter().fold(String::from_utf8(out).unwrap(), |text, alert| text.replace(&alert.id().to_string(), "ID"))
    }
}
