//! Text with placeholders such as `{{row.card}}`.
//!
//! How a value is written follows from where its placeholder stands, so no value can change the text around it. In
//! `{"text": "Card {{row.card}}", "sum": {{row.sum}}}` the first is escaped for a JSON string, and the second is a whole
//! JSON value.

use epzilla_model::Name;
use epzilla_model::words::clip;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::chat;
use crate::sink::{Outgoing, one_line, text_of};

const NAMES: &str = "trigger, id, time, status, incident, summary, row.COLUMN, labels.NAME, row, labels and alert";
const MOST_HEADER_BYTES: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Json,
    Form,
    Text,
    Header,
}

pub struct Template {
    language: Language,
    /// Each with the text before it.
    holes: Vec<(String, Hole)>,
    rest: String,
}

struct Hole {
    part: Part,
    is_in_string: bool,
    is_for_chat: bool,
}

enum Part {
    Trigger,
    Id,
    Time,
    Status,
    Incident,
    Summary,
    Column(Name),
    Label(Name),
    Row,
    Labels,
    Alert,
}

impl Language {
    pub fn of(media_type: &str) -> Result<Self, String> {
        match media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            json if json.ends_with("json") => Ok(Self::Json),
            "application/x-www-form-urlencoded" => Ok(Self::Form),
            "text/plain" => Ok(Self::Text),
            _ => Err("a body's Content-Type is JSON, application/x-www-form-urlencoded or text/plain".into()),
        }
    }
}

impl Template {
    pub fn literal(text: String) -> Self {
        Self { language: Language::Text, holes: Vec::new(), rest: text }
    }

    /// The error says what to write instead.
    pub fn parse(text: &str, language: Language) -> Result<Self, String> {
        let (mut holes, mut rest, mut is_in_string, mut is_escaped) = (Vec::new(), text, false, false);
        while let Some((before, after)) = rest.split_once("{{") {
            for byte in before.bytes() {
                is_in_string ^= byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
            }
            let (inside, after) = after.split_once("}}").ok_or("close each `{{` with `}}`")?;
            let (name, filter) = inside.split_once('|').map_or((inside, None), |(name, it)| (name, Some(it.trim())));
            if filter.is_some_and(|filter| filter != "chat") {
                return Err("the only filter is `chat`, as in {{row.user | chat}}".into());
            }
            let part = Part::parse(name.trim()).ok_or(format!("there is no {{{{{inside}}}}}; there are {NAMES}"))?;
            holes.push((before.to_owned(), Hole { part, is_in_string, is_for_chat: filter.is_some() }));
            rest = after;
        }
        let template = Self { language, holes, rest: rest.into() };
        match language {
            // Neither stand-in could complete a number, a key or an escape.
            Language::Json => match serde_json::from_str::<IgnoredAny>(&template.join(|it| it.stand_in().into())) {
                Ok(_) => Ok(template),
                Err(cause) => Err(format!("write valid JSON, or set another 'header.Content-Type': {cause}")),
            },
            Language::Header if text.contains(char::is_control) => Err("a header's value is one line".into()),
            _ => Ok(template),
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &Name> {
        self.holes.iter().filter_map(|(_, hole)| if let Part::Column(name) = &hole.part { Some(name) } else { None })
    }

    pub fn fill(&self, alert: &Outgoing) -> String {
        self.join(|Hole { part, is_in_string, is_for_chat }| {
            let mut json = part.json(alert);
            if *is_for_chat {
                json = Value::from(chat::harmless(&one_line(&text_of(&json)))).to_string();
            }
            match self.language {
                Language::Json if *is_in_string => {
                    let quoted = Value::from(text_of(&json)).to_string();
                    quoted[1..quoted.len() - 1].into()
                }
                Language::Json => json,
                Language::Form => form_urlencoded::byte_serialize(text_of(&json).as_bytes()).collect(),
                Language::Text => one_line(&text_of(&json)),
                Language::Header => clip(&one_line(&text_of(&json)), MOST_HEADER_BYTES),
            }
        })
    }

    fn join(&self, value: impl Fn(&Hole) -> String) -> String {
        self.holes.iter().fold(String::new(), |text, (before, hole)| text + before + &value(hole)) + &self.rest
    }
}

impl Hole {
    fn stand_in(&self) -> &'static str {
        if self.is_in_string { "x" } else { "null" }
    }
}

impl Part {
    fn parse(text: &str) -> Option<Self> {
        Some(match text.split_once('.').map_or((text, None), |(first, name)| (first, Some(Name::new(name)))) {
            ("trigger", None) => Self::Trigger,
            ("id", None) => Self::Id,
            ("time", None) => Self::Time,
            ("status", None) => Self::Status,
            ("incident", None) => Self::Incident,
            ("summary", None) => Self::Summary,
            ("row", name) => name.map_or(Self::Row, Self::Column),
            ("labels", name) => name.map_or(Self::Labels, Self::Label),
            ("alert", None) => Self::Alert,
            _ => return None,
        })
    }

    /// `null` for what the alert lacks.
    fn json(&self, alert: &Outgoing) -> String {
        let value = match self {
            Self::Trigger => Value::from(alert.trigger()),
            Self::Id => alert.id.to_string().into(),
            Self::Time => alert.time.map(|time| time.to_string()).into(),
            Self::Status => alert.status.word().into(),
            Self::Incident => alert.incident_id().into(),
            Self::Summary => alert.summary().into(),
            Self::Label(name) => alert.item.header.label(name.as_str()).into(),
            Self::Labels => Value::from_iter(alert.item.header.labels.iter().map(|(name, it)| (name.as_str(), &**it))),
            Self::Column(name) => {
                return alert.columns().find(|(own, _)| *own == name).map_or("null".into(), |(_, json)| json);
            }
            Self::Row => {
                let fields = alert.columns().map(|(name, json)| format!("{}:{json}", Value::from(name.as_str())));
                return format!("{{{}}}", Vec::from_iter(fields).join(","));
            }
            Self::Alert => return String::from_utf8_lossy(&alert.json).into_owned(),
        };
        value.to_string()
    }
}
