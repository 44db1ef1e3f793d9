//! A message of RFC 5424 or RFC 3164 as JSON. Text that is neither is all `message`, as RFC 3164 asks.

use chrono::{SecondsFormat, Utc};
use epzilla_model::Time;
use serde_json::{Value, json};
use syslog_loose::{IncompleteDate, ProcId, Protocol, Variant, decompose_pri, parse_message_with_year_exact_tz};

use crate::connector::Message;

pub fn json(text: &str, message: &Message) -> String {
    let (text, received) = (text.trim_end_matches(['\0', '\r', '\n']), message.time.unwrap_or(Time(0)));
    let peer = message.headers.first().map(|(_, peer)| String::from_utf8_lossy(peer));
    let mut fields = json!({"timestamp": received.to_string(), "peer": peer});
    let (priority, rest) = priority(text).map_or((None, text), |(priority, rest)| (Some(priority), rest));
    let (facility, severity) = priority.map(decompose_pri).unwrap_or_default();
    (fields["facility"], fields["severity"]) =
        (facility.map(|it| it.as_str()).into(), severity.map(|it| it.as_str()).into());
    let Ok(parsed) = parse_message_with_year_exact_tz(text, |date| year(date, received), Some(Utc), Variant::Either)
    else {
        fields["message"] = rest.into();
        return fields.to_string();
    };
    match parsed.timestamp {
        // One that starts with its month names no zone. The option `timezone` says where that is.
        Some(time) if rest.trim_start().starts_with(char::is_alphabetic) => {
            fields["timestamp"] = time.naive_local().to_string().into()
        }
        Some(time) => fields["timestamp"] = time.to_rfc3339_opts(SecondsFormat::Micros, true).into(),
        None => {}
    }
    fields["procid"] = match parsed.procid {
        Some(ProcId::PID(number)) => number.to_string().into(),
        Some(ProcId::Name(name)) => name.into(),
        None => Value::Null,
    };
    (fields["hostname"], fields["appname"], fields["msgid"]) =
        (parsed.hostname.into(), parsed.appname.into(), parsed.msgid.into());
    let mut content = parsed.msg;
    if parsed.protocol == Protocol::RFC3164 {
        // It has no structured data. What looks like some, such as `[UFW BLOCK]`, is part of the text.
        let first = parsed.structured_data.first().map(|element| element.id.as_ptr().addr() - text.as_ptr().addr());
        content = first.and_then(|id| text[..id].rfind('[')).map_or(content, |start| &text[start..]);
    } else {
        let elements = parsed
            .structured_data
            .iter()
            .map(|it| (it.id, Value::from_iter(it.params().map(|(name, value)| (*name, value)))));
        fields["data"] = elements.collect();
    }
    fields["message"] = content.trim_start_matches('\u{feff}').into();
    fields.to_string()
}

fn priority(text: &str) -> Option<(u8, &str)> {
    let (number, rest) = text.strip_prefix('<')?.split_once('>')?;
    Some((number.parse().ok()?, rest))
}

/// The latest in which the date is not more than a month ahead.
fn year((month, ..): IncompleteDate, received: Time) -> i32 {
    let (year, this_month, _) = received.date().civil();
    match (month, u32::from(this_month)) {
        (1, 12) => year + 1,
        (month, this_month) if month > this_month + 1 => year - 1,
        _ => year,
    }
}
