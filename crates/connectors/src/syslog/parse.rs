//! A message of RFC 5424 or RFC 3164 as JSON. Text that is neither is all `message`, as RFC 3164 asks.

use epzilla_formats::parse_syslog;
use epzilla_model::Time;
use epzilla_model::read::SYSLOG_FIELDS;
use serde_json::json;
use syslog_loose::decompose_pri;

use crate::connector::Message;

pub fn json(text: &str, message: &Message) -> String {
    let (text, received) = (text.trim_end_matches(['\0', '\r', '\n']), message.time.unwrap_or(Time(0)));
    let peer = message.headers.first().map(|(_, peer)| String::from_utf8_lossy(peer));
    let mut fields = json!({"timestamp": received.to_string(), "peer": peer});
    let (priority, rest) = priority(text).map_or((None, text), |(priority, rest)| (Some(priority), rest));
    let (facility, severity) = priority.map(decompose_pri).unwrap_or_default();
    (fields["facility"], fields["severity"]) =
        (facility.map(|it| it.as_str()).into(), severity.map(|it| it.as_str()).into());
    let Some(values) = parse_syslog(text, Some(&|month| year(month, received))) else {
        fields["message"] = rest.into();
        return fields.to_string();
    };
    for (name, value) in SYSLOG_FIELDS.into_iter().zip(values) {
        match value {
            Some(data) if name == "data" => fields[name] = serde_json::from_str(&data).unwrap_or_default(),
            Some(value) => fields[name] = value.into(),
            None => {}
        }
    }
    fields.to_string()
}

fn priority(text: &str) -> Option<(u8, &str)> {
    let (number, rest) = text.strip_prefix('<')?.split_once('>')?;
    Some((number.parse().ok()?, rest))
}

/// The latest in which the date is not more than a month ahead.
fn year(month: u32, received: Time) -> i32 {
    let (year, this_month, _) = received.date().civil();
    match (month, u32::from(this_month)) {
        (1, 12) => year + 1,
        (month, this_month) if month > this_month + 1 => year - 1,
        _ => year,
    }
}
