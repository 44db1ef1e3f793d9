//! Mappings, which say where the events of a log source are and what their fields are called.
//!
//! A mapping is a stack of **layers**, one for each file, with the built-in defaults at the bottom. A layer is a list
//! of **entries**, the most specific first; its file's top level is the last, and fits every rule. A rule takes each
//! setting from the first entry that fits it and has that setting.

use std::collections::BTreeMap;

use epzilla_model::read::FieldPath;
use epzilla_sql::{Source, is_plain_name};
use rsigma_parser::{Detection, LogSource, SigmaValue};
use serde::Deserialize;
use yaml_serde::Value;

use crate::sql::is_printable;
use crate::{Outcome, documents};

const DEFAULT: &str = include_str!("../mappings/default.yml");
const SYSMON: &str = include_str!("../mappings/sysmon.yml");
const ECS: &str = include_str!("../mappings/ecs.yml");

pub struct Mapping {
    /// The topmost first. The last has the defaults.
    layers: Vec<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "keys such as `fields` and `logsources`")]
struct Entry {
    product: Option<String>,
    category: Option<String>,
    service: Option<String>,
    stream: Option<StreamName>,
    #[serde(rename = "where")]
    condition: Option<Selection>,
    time: Option<Origins>,
    prefix: Option<String>,
    #[serde(default)]
    fields: Fields,
    #[serde(default)]
    placeholders: BTreeMap<String, Texts>,
    unlisted: Option<Unlisted>,
    #[serde(default)]
    logsources: Vec<Entry>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unlisted {
    Keep,
    Skip,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct StreamName(String);

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Selection(Detection);

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Texts(Vec<String>);

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Origins(Vec<Origin>);

#[derive(Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
struct Fields(Vec<(String, Origins)>);

/// Where an event may have a field's value.
#[derive(Clone, PartialEq)]
pub enum Origin {
    Path(String),
    /// A path that no mapping has chosen, so it may lead through lists of objects.
    Unmapped(String),
    /// An expression, in which `${path}` is the text at that path.
    Sql(String),
}

impl TryFrom<String> for StreamName {
    type Error = String;

    fn try_from(name: String) -> Outcome<Self> {
        if is_plain_name(&name) {
            Ok(Self(name))
        } else {
            Err(format!("`{name}` cannot be a stream's name; use letters, digits and _, and no keyword"))
        }
    }
}

impl TryFrom<Value> for Selection {
    type Error = String;

    fn try_from(value: Value) -> Outcome<Self> {
        documents::selection(&value).map(Self).map_err(|reason| format!("where: {reason}"))
    }
}

impl TryFrom<Value> for Texts {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let texts: Option<_> = listed(&value).iter().map(documents::scalar).collect();
        texts.map(Self).ok_or("a placeholder needs a value or a list of values")
    }
}

impl TryFrom<BTreeMap<String, Value>> for Fields {
    type Error = String;

    fn try_from(fields: BTreeMap<String, Value>) -> Outcome<Self> {
        let field = |(name, value): (String, Value)| match value.try_into() {
            Ok(origins) => Ok((name, origins)),
            Err(reason) => Err(format!("{name}: {reason}")),
        };
        fields.into_iter().map(field).collect::<Outcome<_>>().map(Self)
    }
}

impl TryFrom<Value> for Origins {
    type Error = String;

    fn try_from(value: Value) -> Outcome<Self> {
        const HELP: &str = "a field needs a path such as process.name, or {sql: ...}, or a list of those";
        let origin = |value: &Value| match (value.as_str(), value.get("sql").and_then(Value::as_str)) {
            (Some(path), _) => parse_path(path).map(|_| Origin::Path(path.into())),
            (_, Some(sql)) => Ok(Origin::Sql(sql.trim().into())),
            _ => Err(HELP.into()),
        };
        let origins = listed(&value).iter().map(origin).collect::<Outcome<Vec<_>>>()?;
        if origins.is_empty() { Err(HELP.into()) } else { Ok(Self(origins)) }
    }
}

fn listed(value: &Value) -> &[Value] {
    value.as_sequence().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub fn parse_path(path: &str) -> Outcome<FieldPath> {
    if !path.chars().all(is_printable) {
        return Err("a field's name cannot hold a control character".into());
    }
    FieldPath::parse(path)
}

impl Entry {
    fn keys(&self) -> [Option<&str>; 3] {
        [&self.product, &self.category, &self.service].map(Option::as_deref)
    }
}

/// The product, category and service. A missing one is empty.
pub fn keys(source: &LogSource) -> [&str; 3] {
    [&source.product, &source.category, &source.service].map(|key| key.as_deref().unwrap_or_default())
}

/// Whether the source has each key that is wanted.
pub fn fits(wanted: [Option<&str>; 3], source: &LogSource) -> bool {
    wanted.iter().zip(keys(source)).all(|(wanted, key)| wanted.is_none_or(|it| it.eq_ignore_ascii_case(key)))
}

fn layer(text: &str) -> Outcome<Vec<Entry>> {
    let mut top: Entry = yaml_serde::from_str(text).map_err(|error| error.to_string())?;
    let mut entries = std::mem::take(&mut top.logsources);
    if let Some(at) = entries.iter().position(|entry| !entry.logsources.is_empty() || entry.unlisted.is_some()) {
        return Err(format!("logsources[{at}]: `logsources` and `unlisted` belong at the top of the file"));
    } else if top.keys() != [None; 3] {
        return Err("`product`, `category` and `service` belong in an entry of `logsources`".into());
    }
    entries.push(top);
    order(&mut entries);
    Ok(entries)
}

fn order(entries: &mut [Entry]) {
    entries.sort_by_key(|entry| entry.keys().iter().filter(|key| key.is_none()).count());
}

fn built_in(text: &str) -> Vec<Entry> {
    layer(text).expect("a built-in mapping is valid")
}

/// Lets an event pass each test of a field that it lacks.
fn relax(selection: &mut Detection) {
    match selection {
        Detection::AllOf(items) => {
            let strict = items.iter_mut().filter(|item| !item.values.contains(&SigmaValue::Null));
            strict.for_each(|item| item.values.push(SigmaValue::Null));
        }
        Detection::AnyOf(choices) => choices.iter_mut().for_each(relax),
        _ => {}
    }
}

impl Default for Mapping {
    /// It keeps an event that names its log source from the rules of other sources.
    fn default() -> Self {
        let mut windows = built_in(SYSMON);
        windows.retain(|entry| entry.condition.is_some());
        windows.iter_mut().flat_map(|entry| &mut entry.condition).for_each(|condition| relax(&mut condition.0));
        let mut entries = built_in(DEFAULT);
        entries.extend(windows);
        order(&mut entries);
        Self { layers: vec![entries] }
    }
}

impl Mapping {
    /// Lays `sysmon` or `ecs` on top. False for any other name.
    pub fn add_built_in(&mut self, name: &str) -> bool {
        let texts: &[&str] = match name {
            "sysmon" => &[SYSMON],
            "ecs" => &[ECS, SYSMON],
            _ => return false,
        };
        self.layers.splice(..0, texts.iter().map(|text| built_in(text)));
        true
    }

    /// Lays a file on top.
    pub fn add(&mut self, file: &Source) -> Outcome<()> {
        self.layers.insert(0, layer(&file.text).map_err(|reason| format!("{}: {reason}", file.name))?);
        Ok(())
    }

    pub(crate) fn streams(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().flatten().filter_map(|entry| Some(entry.stream.as_ref()?.0.as_str()))
    }

    /// `None` if the mapping leaves this source out.
    pub(crate) fn route(&self, source: &LogSource) -> Option<Route<'_>> {
        let fitting = self.layers.iter().map(|layer| layer.iter().filter(|it| fits(it.keys(), source)).collect());
        let route = Route { layers: fitting.collect() };
        let is_listed = route.given().any(|entry| entry.stream.is_some() || entry.condition.is_some());
        let is_skipped = !is_listed && route.entries().find_map(|entry| entry.unlisted) == Some(Unlisted::Skip);
        if is_skipped { None } else { Some(route) }
    }
}

/// The entries that fit one log source.
pub struct Route<'a> {
    layers: Vec<Vec<&'a Entry>>,
}

impl PartialEq for Route<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.entries().map(std::ptr::from_ref).eq(other.entries().map(std::ptr::from_ref))
    }
}

impl<'a> Route<'a> {
    fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.layers.iter().flatten().copied()
    }

    /// Those that are not defaults.
    fn given(&self) -> impl Iterator<Item = &'a Entry> {
        self.layers[..self.layers.len() - 1].iter().flatten().copied()
    }

    /// Such as `windows process_creation`, or empty if only top levels fit.
    pub fn name(&self) -> String {
        let keys = (0..3).filter_map(|nth| self.entries().find_map(|entry| entry.keys()[nth]));
        Vec::from_iter(keys).join(" ").trim().into()
    }

    pub fn stream(&self) -> Option<&'a str> {
        self.entries().find_map(|entry| Some(entry.stream.as_ref()?.0.as_str()))
    }

    pub fn condition(&self) -> Option<&'a Detection> {
        self.entries().find_map(|entry| Some(&entry.condition.as_ref()?.0))
    }

    pub fn placeholder(&self, name: &str) -> Option<&'a [String]> {
        let mut all = self.entries().flat_map(|entry| &entry.placeholders);
        all.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, values)| &values.0[..])
    }

    pub fn names_time(&self) -> bool {
        self.given().any(|entry| entry.time.is_some())
    }

    pub fn time(&self) -> &'a [Origin] {
        self.entries().find_map(|entry| entry.time.as_ref()).map_or(&[], |origins| &origins.0)
    }

    /// The places to try, in order. A layer that does not rename the field puts its prefix before what the layers
    /// beneath it make of it.
    pub fn origins(&self, field: &str) -> Vec<Origin> {
        let mut prefix = String::new();
        for layer in &self.layers {
            let mut renamed = layer.iter().flat_map(|entry| &entry.fields.0);
            if let Some((_, origins)) = renamed.find(|(name, _)| name.eq_ignore_ascii_case(field)) {
                let prefixed = |origin: &Origin| match origin {
                    Origin::Path(path) | Origin::Unmapped(path) => Origin::Path(format!("{prefix}{path}")),
                    Origin::Sql(sql) => Origin::Sql(sql.replace("${", &format!("${{{prefix}"))),
                };
                return origins.0.iter().map(prefixed).collect();
            }
            prefix += layer.iter().find_map(|entry| entry.prefix.as_deref()).unwrap_or_default();
        }
        let path = format!("{prefix}{field}");
        vec![if field.contains('.') { Origin::Unmapped(path) } else { Origin::Path(path) }]
    }
}
