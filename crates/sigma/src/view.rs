//! The view of one log source: its events, with each field under Sigma's name and in the forms that rules test.
//!
//! So an event is prepared once for all rules, and only for those of its own source.

use std::collections::HashMap;

use crate::form::Form;
use crate::item::Scope;
use crate::logic::Logic;
use crate::mapping::{Origin, Route};
use crate::stream::{Columns, Stream};
use crate::{Outcome, detection};

pub struct View<'a> {
    pub name: String,
    pub route: Route<'a>,
    /// Its place among the streams.
    pub stream: usize,
    condition: Logic,
    /// The inner select list, with the text of each field.
    texts: Columns,
    /// The outer one.
    forms: Columns,
    known: HashMap<(Option<String>, Form), String>,
}

impl<'a> View<'a> {
    pub fn new(name: String, route: Route<'a>, (at, stream): (usize, &mut Stream)) -> Outcome<Self> {
        let mut scope = StreamScope { route: &route, stream };
        let condition = route.condition().map_or(Ok(Logic::TRUE), |it| detection::selection(it, &mut scope));
        let condition = condition.map_err(|reason| format!("the mapping's `where`: {reason}"))?;
        let (texts, forms) = (Columns::new(), Columns::new());
        Ok(Self { name, route, stream: at, condition, texts, forms, known: HashMap::new() })
    }

    pub fn definition(&self, stream: &Stream) -> String {
        let list = |columns: &Columns, gap: &str| {
            let item = |(name, sql): &(String, String)| {
                if name == sql { format!(",{gap}{name}") } else { format!(",{gap}{sql} AS {name}") }
            };
            let time = if stream.time.is_empty() { "" } else { "ts, " };
            format!("{time}record{}", String::from_iter(columns.all.iter().map(item)))
        };
        let (forms, texts) = (list(&self.forms, "\n  "), list(&self.texts, "\n    "));
        let condition = match &self.condition {
            Logic::All(parts) if parts.is_empty() => String::new(),
            condition => format!("\n  WHERE {}", condition.sql(2)),
        };
        let (name, stream) = (&self.name, &stream.name);
        format!("CREATE VIEW {name} AS\nSELECT {forms}\nFROM (\n  SELECT {texts}\n  FROM {stream}{condition});\n")
    }
}

/// For a rule, which reads the view.
pub struct ViewScope<'s, 'a> {
    pub view: &'s mut View<'a>,
    pub stream: &'s mut Stream,
}

impl Scope for ViewScope<'_, '_> {
    fn column(&mut self, field: Option<&str>, form: Form) -> Outcome<String> {
        let key = (field.map(str::to_owned), form);
        if let Some(name) = self.view.known.get(&key) {
            return Ok(name.clone());
        }
        let sql = match field {
            Some(field) => {
                let text = self.stream.text(&origins(&self.view.route, field), form)?;
                form.of_field(&self.view.texts.name_for(text, field))
            }
            None => form.of_record(),
        };
        let name = self.view.forms.name_for(sql, &format!("{} {}", field.unwrap_or("keywords"), form.suffix()));
        self.view.known.insert(key, name.clone());
        Ok(name)
    }

    fn placeholder(&self, name: &str) -> Option<&[String]> {
        self.view.route.placeholder(name)
    }
}

/// For the view's own condition. Its forms are columns of the stream, so that all views share them.
struct StreamScope<'s, 'a> {
    route: &'s Route<'a>,
    stream: &'s mut Stream,
}

impl Scope for StreamScope<'_, '_> {
    fn column(&mut self, field: Option<&str>, form: Form) -> Outcome<String> {
        let sql = match field {
            Some(field) => form.of_field(&self.stream.text(&origins(self.route, field), form)?),
            None => form.of_record(),
        };
        Ok(self.stream.computed(&sql, &format!("source {} {}", field.unwrap_or("keywords"), form.suffix())))
    }

    fn placeholder(&self, name: &str) -> Option<&[String]> {
        self.route.placeholder(name)
    }
}

/// The parser escapes the brackets in a field's name.
fn origins(route: &Route, field: &str) -> Vec<Origin> {
    route.origins(&field.replace(r"\[", "[").replace(r"\]", "]"))
}
