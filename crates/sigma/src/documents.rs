//! Reads the YAML documents of a file as rules, correlations and filters, each with its place.
//!
//! The parser passes over some mistakes and takes only whole numbers as a correlation's bounds, so each document is
//! looked over before it goes there.

use epzilla_sql::Source;
use rsigma_parser::{CorrelationRule, Detection, FilterRule, Level, SigmaCollection, SigmaRule, parse_sigma_yaml};
use yaml_serde::Value;

use crate::{Note, Outcome, numbers};

const COMPARISONS: [(&str, &str); 6] =
    [("gt", ">"), ("gte", ">="), ("lt", "<"), ("lte", "<="), ("eq", "="), ("neq", "<>")];

pub struct Document {
    /// `file:line`
    pub place: String,
    pub title: String,
    pub id: Option<String>,
    pub name: Option<String>,
    pub labels: Vec<(&'static str, String)>,
    pub body: Body,
}

pub enum Body {
    Rule(Box<SigmaRule>),
    Correlation(Box<CorrelationRule>, Bounds),
    Filter(Box<FilterRule>),
}

/// The comparisons in a correlation's `condition`, each as an SQL operator and a number.
pub type Bounds = Vec<(&'static str, f64)>;

impl Document {
    fn new(place: String, body: Body) -> Self {
        let (title, id, name, level, tags, author) = match &body {
            Body::Rule(it) => (&it.title, &it.id, &it.name, it.level, &it.tags, &it.author),
            Body::Correlation(it, _) => (&it.title, &it.id, &it.name, it.level, &it.tags, &it.author),
            Body::Filter(it) => (&it.title, &it.id, &it.name, it.level, &it.tags, &it.author),
        };
        let labels = [
            ("id", id.clone().unwrap_or_default()),
            ("title", title.clone()),
            ("level", level.as_ref().map_or("", Level::as_str).into()),
            ("tags", tags.join(", ")),
            ("author", author.clone().unwrap_or_default()),
        ];
        let labels = labels.into_iter().filter(|(_, value)| !value.trim().is_empty()).collect();
        Self { place, title: title.trim().into(), id: id.clone(), name: name.clone(), labels, body }
    }

    pub fn is_called(&self, reference: &str) -> bool {
        self.name.as_deref() == Some(reference) || self.id.as_ref().is_some_and(|id| id.eq_ignore_ascii_case(reference))
    }

    pub fn note(&self, text: impl Into<String>) -> Note {
        Note { place: self.place.clone(), title: Some(self.title.clone()), text: text.into() }
    }
}

#[derive(Default)]
pub struct Documents {
    pub all: Vec<Document>,
    pub unreadable: Vec<Note>,
    pub warnings: Vec<Note>,
}

impl Documents {
    pub fn read(&mut self, file: &Source) {
        let mut parser = Parser::default();
        let mut is_empty = true;
        for (line, text) in split(&file.text) {
            let place = format!("{}:{line}", file.name);
            let (title, outcome) = match numbers::parse(text) {
                Ok(Value::Null) => continue,
                Ok(value) => (value.get("title").and_then(scalar), parser.parse(value)),
                Err(error) => {
                    // Once more in its place, so that the message has the file's line numbers.
                    let placed = yaml_serde::from_str::<Value>(&("\n".repeat(line - 1) + text));
                    (None, Err(format!("this is not valid YAML: {}", placed.err().unwrap_or(error))))
                }
            };
            is_empty = false;
            let note = |text| Note { place: place.clone(), title: title.clone(), text };
            match outcome {
                Ok((body, warnings)) => {
                    self.warnings.extend(warnings.into_iter().map(note));
                    self.all.extend(body.map(|body| Document::new(place.clone(), body)));
                }
                Err(reason) => self.unreadable.push(note(reason)),
            }
        }
        if is_empty {
            self.warnings.push(Note { place: file.name.clone(), title: None, text: "the file holds no rule".into() });
        }
    }
}

/// The documents, each with its first line, so that a mistake in one does not hide the next.
fn split(text: &str) -> Vec<(usize, &str)> {
    let (mut starts, mut offset) = (vec![(1, 0)], 0);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        if line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace)) {
            starts.push((number, offset));
        }
        offset += line.len();
    }
    let ends = starts.iter().skip(1).map(|(_, start)| *start).chain([text.len()]);
    let all = starts.iter().zip(ends).map(|(&(line, start), end)| (line, &text[start..end]));
    all.filter(|(_, document)| !document.starts_with("%YAML")).collect()
}

/// Parses the documents of one file in turn.
#[derive(Default)]
struct Parser {
    /// The last one with `action: global`, which all after it build on.
    global: String,
    /// The last rule and its repetitions, which one with `action: repeat` builds on.
    previous: String,
}

impl Parser {
    /// Gives no body for a document that only prepares others. The texts are warnings.
    fn parse(&mut self, mut value: Value) -> Outcome<(Option<Body>, Vec<String>)> {
        if !value.is_mapping() {
            return Err("this is not a Sigma rule, which has keys such as `title` and `detection`".into());
        }
        value.apply_merge().map_err(|error| error.to_string())?;
        mend_labels(&mut value);
        for section in ["detection", "filter"].into_iter().filter_map(|key| value.get(key)?.as_mapping()) {
            section.iter().try_for_each(|(name, part)| check_section(name.as_str().unwrap_or_default(), part))?;
        }
        let bounds = value.get_mut("correlation").map_or(Ok(Vec::new()), take_bounds)?;
        let text = format!("---\n{}", yaml_serde::to_string(&value).map_err(|error| error.to_string())?);
        let mut earlier = SigmaCollection::new();
        match value.get("action").and_then(Value::as_str) {
            Some(action @ ("global" | "reset")) => {
                self.global = if action == "global" { text } else { String::new() };
                return Ok((None, Vec::new()));
            }
            Some("repeat") if !self.previous.is_empty() => {
                earlier = parse(&self.previous)?;
                self.previous += &text;
            }
            _ => self.previous = self.global.clone() + &text,
        }
        let mut found = parse(&self.previous)?;
        let messages = found.errors.split_off(earlier.errors.len());
        if found.len() == earlier.len() {
            return Err(Vec::from_iter(messages.iter().map(|message| on_one_line(message))).join("; "));
        }
        let rule = found.rules.pop().map(|rule| Body::Rule(rule.into()));
        let correlation = found.correlations.pop().map(|it| Body::Correlation(it.into(), bounds));
        Ok((rule.or(correlation).or(found.filters.pop().map(|filter| Body::Filter(filter.into()))), messages))
    }
}

fn parse(text: &str) -> Outcome<SigmaCollection> {
    parse_sigma_yaml(text).map_err(|error| error.to_string())
}

/// The parser draws a mistake in a condition on several lines, with a mark under it and its grammar's names below.
fn on_one_line(message: &str) -> String {
    let place = message.strip_prefix("Condition parse error at ").and_then(|rest| rest.split_once(": "));
    let column = place.and_then(|(place, _)| place.split_once(':')).map(|(_, column)| column);
    match column.zip(message.lines().nth(2).and_then(|line| line.split_once("| "))) {
        Some((column, (_, condition))) => format!("the condition `{condition}` has a mistake at character {column}"),
        None => message.into(),
    }
}

/// A selection that stands outside any rule.
pub fn selection(value: &Value) -> Outcome<Detection> {
    let is_fields = value.is_mapping() || value.as_sequence().is_some_and(|all| all.iter().all(Value::is_mapping));
    if !is_fields {
        return Err("write fields and their values, such as {EventID: 1}, or a list of those".into());
    }
    let mut rule: Value =
        yaml_serde::from_str("{title: it, detection: {condition: it}}").map_err(|error| error.to_string())?;
    rule["detection"]["it"] = value.clone();
    match Parser::default().parse(rule)? {
        (Some(Body::Rule(mut rule)), _) => rule.detection.named.remove("it"),
        _ => None,
    }
    .ok_or_else(|| "this is not a selection".into())
}

pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(truth) => Some(truth.to_string()),
        _ => None,
    }
}

/// The parser would drop a number as an id, a list of authors or `level: High`.
fn mend_labels(document: &mut Value) {
    for key in ["id", "name", "title", "author", "level"] {
        let Some(value) = document.get_mut(key) else { continue };
        let list = value.as_sequence().map(|all| Vec::from_iter(all.iter().filter_map(scalar)).join(", "));
        if let Some(text) = list.or_else(|| scalar(value)) {
            *value = if key == "level" { text.to_lowercase() } else { text }.into();
        }
    }
}

fn check_section(name: &str, part: &Value) -> Outcome<()> {
    let items = part.as_sequence().map_or(std::slice::from_ref(part), Vec::as_slice);
    match name {
        "condition" if items.iter().filter_map(Value::as_str).any(|condition| condition.contains('|')) => {
            Err("a condition with `|` is from Sigma 1; write a correlation for it".into())
        }
        "condition" | "rules" => Ok(()),
        _ => check_selection(part),
    }
}

/// The parser would search for its own description of a value that is not plain, and take a number for no field.
fn check_selection(selection: &Value) -> Outcome<()> {
    let is_plain = |value: &Value| value.is_null() || scalar(value).is_some();
    match selection {
        Value::Sequence(choices) => choices.iter().try_for_each(check_selection),
        Value::Mapping(items) => items.iter().try_for_each(|(field, values)| match (field, values) {
            (Value::String(_), Value::Sequence(values)) if values.iter().all(is_plain) => Ok(()),
            (Value::String(_), value) if is_plain(value) => Ok(()),
            (Value::String(field), _) => Err(format!(
                "{field}: a value must be text or a number; put it in quotes, or name a nested field as a.b"
            )),
            _ => Err(format!("the field {} needs quotes", scalar(field).unwrap_or("without a name".into()))),
        }),
        Value::Tagged(tagged) => Err(format!("the keyword {} needs quotes", tagged.tag)),
        _ => Ok(()),
    }
}

/// Leaves whole numbers in their place, for the parser.
fn take_bounds(correlation: &mut Value) -> Outcome<Bounds> {
    const KEYS: [&str; 10] =
        ["type", "rules", "group-by", "timespan", "timeframe", "condition", "aliases", "generate", "window", "gap"];
    let keys = correlation.as_mapping().into_iter().flat_map(|all| all.keys().filter_map(scalar));
    if let Some(key) = keys.into_iter().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(format!("a correlation has no `{key}`; it has {}", KEYS[..8].join(", ")));
    }
    let mut bounds = Vec::new();
    for (key, value) in correlation.get_mut("condition").and_then(Value::as_mapping_mut).into_iter().flatten() {
        let key = scalar(key).unwrap_or_default();
        match COMPARISONS.iter().find(|(name, _)| *name == key) {
            Some((_, operator)) => {
                let number = scalar(value).and_then(|text| text.parse().ok()).filter(|it: &f64| it.is_finite());
                bounds.push((*operator, number.ok_or_else(|| format!("`{key}` needs a number"))?));
                *value = 0.into();
            }
            None if key == "field" || key == "percentile" => {}
            None => return Err(format!("a condition has no `{key}`; it has gt, gte, lt, lte, eq, neq and field")),
        }
    }
    Ok(bounds)
}
