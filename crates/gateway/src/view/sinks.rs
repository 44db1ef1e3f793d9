//! Silences, and the alerts that receivers have refused.

use std::collections::BTreeMap;

use epzilla_alerts::{Item, page};
use epzilla_catalog as catalog;
use epzilla_model::{Name, Time, words};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Silence {
    pub id: String,
    pub triggers: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub columns: BTreeMap<String, String>,
    pub owner: Option<String>,
    pub from: String,
    pub until: String,
    pub reason: String,
}

/// It keeps the alerts that meet all its conditions from every sink.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewSilence {
    /// Any of them.
    pub triggers: Vec<String>,
    #[schema(value_type = Object)]
    pub labels: BTreeMap<String, Value>,
    #[schema(value_type = Object)]
    pub columns: BTreeMap<String, Value>,
    pub owner: Option<String>,
    /// A time. The default is now.
    pub from: Option<String>,
    /// A time, in place of `for`.
    pub until: Option<String>,
    /// A length, such as `2h`.
    pub r#for: Option<String>,
    pub reason: String,
}

#[derive(Serialize, ToSchema)]
pub struct Refused {
    pub id: String,
    pub refused_at: String,
    /// The receiver's.
    pub explanation: String,
    /// As `epzilla tail` prints it.
    #[schema(value_type = Object)]
    pub alert: Box<RawValue>,
    /// The `after` that lists those that follow.
    pub cursor: String,
}

impl Silence {
    pub fn of(row: catalog::Silence) -> Self {
        let pairs = |all: Vec<(Name, String)>| all.into_iter().map(|(name, value)| (name.to_string(), value)).collect();
        Self {
            id: format!("{:08x}", row.id),
            triggers: row.triggers.iter().map(Name::to_string).collect(),
            labels: pairs(row.labels),
            columns: pairs(row.columns),
            owner: row.owner,
            from: row.from.to_string(),
            until: row.until.to_string(),
            reason: row.reason,
        }
    }

    pub fn parse_id(text: &str) -> Result<u32, String> {
        u32::from_str_radix(text, 16).map_err(|_| "a silence's id has 8 hexadecimal digits".into())
    }
}

impl NewSilence {
    pub fn into_row(self, id: u32, now: Time) -> Result<catalog::Silence, String> {
        let time = |name: &str, text: &str| {
            epzilla_model::read::TimeReader::default().time(text.trim()).map_err(|why| format!("`{name}`: {why}"))
        };
        let from = self.from.as_deref().map_or(Ok(now), |text| time("from", text))?;
        let until = match (&self.until, &self.r#for) {
            (Some(until), None) => time("until", until)?,
            (None, Some(length)) => from.plus(words::span(length).map_err(|why| format!("`for`: {why}"))?),
            _ => return Err("a silence needs either `for` or `until`".into()),
        };
        let pair = |(name, value): (String, Value)| {
            (Name::new(&name), value.as_str().map_or_else(|| value.to_string(), Into::into))
        };
        Ok(catalog::Silence {
            id,
            triggers: self.triggers.iter().map(|name| Name::new(name)).collect(),
            labels: self.labels.into_iter().map(pair).collect(),
            columns: self.columns.into_iter().map(pair).collect(),
            owner: self.owner,
            from,
            until,
            reason: self.reason,
        })
    }
}

impl Refused {
    pub fn of(row: &catalog::Refused) -> Self {
        let json = page::decode::<((), Item)>(&row.page).ok().and_then(|mut page| page.pop()?.1.json().ok());
        Self {
            id: row.id.clone(),
            refused_at: row.time.to_string(),
            explanation: row.explanation.clone(),
            alert: json.and_then(|json| RawValue::from_string(json).ok()).unwrap_or_default(),
            cursor: format!("{}-{}", row.count, row.id),
        }
    }
}
