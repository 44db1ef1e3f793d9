//! Syslog messages, one to a line: those of RFC 5424 and of RFC 3164, with or without their priority.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use chrono::{SecondsFormat, Utc};
use epzilla_model::Name;
use epzilla_model::read::{ReadOptions, SYSLOG_FIELDS, Step, json, quote, zone_abbreviations};
use serde_json::Value;
use syslog_loose::{IncompleteDate, ProcId, Protocol, Variant, parse_message_with_year_exact_tz};

use super::field::Field;
use super::rows::Rows;

/// The library needs a year for each time. This one has every day.
const LEAP_YEAR: i32 = 2000;

type Message<'a> = [Option<Cow<'a, str>>; SYSLOG_FIELDS.len()];

/// For each column that a message has, the place of its field there, and its path within that.
pub(super) struct Parts(Vec<Option<(usize, Vec<Step>)>>);

impl Parts {
    /// `None` if a column that is needed names no field of a message.
    pub fn new(fields: &[Field], options: &ReadOptions) -> Option<Self> {
        let part = |Field { def, .. }: &Field| {
            let place = SYSLOG_FIELDS.iter().position(|name| def.outermost_key().eq_ignore_ascii_case(name));
            let steps = def.from.as_ref().map_or(Vec::new(), |path| path.steps()[1..].to_vec());
            (place.is_some() || options.lets_input_lack(def)).then(|| place.map(|place| (place, steps)))
        };
        fields.iter().map(part).collect::<Option<_>>().map(Self)
    }

    pub fn has_any(&self) -> bool {
        self.0.iter().any(Option::is_some)
    }

    pub fn decoder(&self, fields: &[Field]) -> impl FnMut(&mut Rows, Range<usize>) {
        move |rows, span| {
            let line = rows.text[span.clone()].trim_start_matches('\u{feff}').trim_end_matches(['\0', '\r']);
            if line.trim().is_empty() {
                return;
            }
            let Some(message) = parse(line) else {
                return rows.reject(span, format!("the line {} is no syslog message", quote(line)));
            };
            rows.read_fields(span, fields, |index, field, column, separators| {
                let Some((place, steps)) = &self.0[index] else { return field.push_cell(column, "", separators) };
                let text = message[*place].as_deref().unwrap_or_default();
                if steps.is_empty() {
                    return field.push_cell(column, text, separators);
                }
                let found = json::select(text, steps, |wanted, key| Name::new(wanted).is(key));
                field.push_cell(column, &found.as_deref().and_then(json::text).unwrap_or_default(), separators)
            });
        }
    }
}

/// Any line that starts with a time can be parsed, so to tell the format it takes a priority, or a host and a tag.
pub(super) fn is_plainly_message(line: &str) -> bool {
    let Some([_, host, tag, ..]) = parse(line) else { return false };
    let is_host =
        |host: &str| host.parse::<u64>().is_err() && host.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c));
    let is_tag = |tag: &str| [":", "["].iter().any(|mark| line.contains(&format!(" {tag}{mark}")));
    line.starts_with('<') || host.is_some_and(|host| is_host(&host)) && tag.is_some_and(|tag| is_tag(&tag))
}

/// A time without a year stays so.
pub(super) fn parse(line: &str) -> Option<Message<'_>> {
    parse_syslog(line, None)
}

/// The values of a message, in the order of `SYSLOG_FIELDS`. `year_of` gets the month of a time that names no year.
pub fn parse_syslog<'a>(line: &'a str, year_of: Option<&dyn Fn(u32) -> i32>) -> Option<Message<'a>> {
    let message = parse_standard(line, year_of)?;
    // The library takes what some senders put after the clock, as in `13:55:36 PDT 2019 gate`, for the host.
    let [Some(_), Some(Cow::Borrowed(host)), ..] = &message else { return Some(message) };
    let start = host.as_ptr().addr() - line.as_ptr().addr();
    let ending = &line[start..start + time_ending(&line[..start], &line[start..])];
    if ending.is_empty() {
        return Some(message);
    }
    let (before, after) = (line[..start].trim_end(), &line[start + ending.len()..]);
    // With a colon, the header ends. `-` stands for its host and its tag.
    let rest = format!("{before}{}{after}", if after.starts_with(':') { " - -" } else { "" });
    let year_of = year_of.filter(|_| !ending.contains(|c: char| c.is_ascii_digit()));
    let mut message = parse_standard(&rest, year_of)?.map(|value| value.map(|it| Cow::Owned(it.into_owned())));
    message[0] = message[0].take().map(|time| format!("{time} {ending}").into());
    Some(message)
}

/// The length of the words at the start of `rest` that belong to the time with which `header` ends.
fn time_ending(header: &str, rest: &str) -> usize {
    let time = header.rsplit('>').next().unwrap_or(header).trim_start();
    if !time.starts_with(char::is_alphabetic) {
        return 0;
    }
    let mut lacks_year = time.split_whitespace().count() == 3;
    let (mut words, mut len) = (rest.split(' ').peekable(), 0);
    for _ in ["PM", "zone", "year"] {
        let Some(word) = words.next() else { break };
        let bare = word.strip_suffix(':').unwrap_or(word);
        let is_year = lacks_year && bare.len() == 4 && bare.parse().is_ok_and(|year: u32| (1970..2100).contains(&year));
        let is_zone = bare.len() > 2 && zone_abbreviations().any(|(name, _)| name.eq_ignore_ascii_case(bare));
        let is_ending = is_year || !bare.contains(char::is_lowercase) && is_zone || bare == "AM" || bare == "PM";
        // The word before a tag is the host, whatever it looks like.
        if !is_ending || bare == word && words.peek().is_none_or(|next| next.contains('[') || next.ends_with(':')) {
            break;
        }
        (len, lacks_year) = (len + usize::from(len > 0) + bare.len(), lacks_year && !is_year);
        if bare != word {
            break;
        }
    }
    len
}

fn parse_standard<'a>(line: &'a str, year_of: Option<&dyn Fn(u32) -> i32>) -> Option<Message<'a>> {
    let lacks_year = Cell::new(false);
    let year = |(month, ..): IncompleteDate| {
        lacks_year.set(year_of.is_none());
        year_of.map_or(LEAP_YEAR, |year_of| year_of(month))
    };
    let parsed = parse_message_with_year_exact_tz(line, year, Some(Utc), Variant::Either).ok()?;
    let without_priority = line.strip_prefix('<').and_then(|rest| rest.split_once('>')).map_or(line, |(_, rest)| rest);
    // What the time does not say is left to the options `year` and `timezone`.
    let timestamp = parsed.timestamp.map(|time| {
        if lacks_year.get() {
            time.format("%b %d %H:%M:%S%.f").to_string()
        } else if without_priority.trim_start().starts_with(char::is_alphabetic) {
            time.naive_local().to_string()
        } else {
            time.to_rfc3339_opts(SecondsFormat::Micros, true)
        }
    });
    let (mut content, mut data) = (parsed.msg, None);
    if parsed.protocol == Protocol::RFC3164 {
        // It has no structured data. What looks like some, such as `[UFW BLOCK]`, is part of the text.
        let first = parsed.structured_data.first().map(|element| element.id.as_ptr().addr() - line.as_ptr().addr());
        content = first.and_then(|id| line[..id].rfind('[')).map_or(content, |start| &line[start..]);
        // Nor does a `-` stand for none, so `-bash` and `-5` keep theirs.
        let before = line.get(..content.as_ptr().addr().wrapping_sub(line.as_ptr().addr())).unwrap_or_default();
        if let Some(header) = before.trim_end().strip_suffix('-')
            && (header.trim_end().ends_with(':') || parsed.appname.is_some() && header.ends_with([' ', '\t']))
        {
            content = line[header.len()..].trim_end();
        }
    } else if !parsed.structured_data.is_empty() {
        let elements = parsed.structured_data.iter();
        let elements = elements.map(|it| (it.id, Value::from_iter(it.params().map(|(name, value)| (*name, value)))));
        data = Some(Value::from_iter(elements).to_string());
    }
    let procid = parsed.procid.map(|id| match id {
        ProcId::PID(number) => number.to_string().into(),
        ProcId::Name(name) => name.into(),
    });
    Some([
        timestamp.map(Cow::Owned),
        parsed.hostname.map(Cow::Borrowed),
        parsed.appname.map(Cow::Borrowed),
        procid,
        parsed.msgid.map(Cow::Borrowed),
        parsed.facility.map(|facility| facility.as_str().into()),
        parsed.severity.map(|severity| severity.as_str().into()),
        Some(content.trim_start_matches('\u{feff}').into()),
        data.map(Cow::Owned),
        // Only a listener knows the peer.
        None,
    ])
}
