//! Declares a stream with the fields that its rules read. All are text, so no value can make an event unreadable.

use std::collections::HashMap;

use epzilla_model::read::Step;

use crate::Outcome;
use crate::form::Form;
use crate::mapping::{Origin, parse_path};
use crate::sql::{Names, coalesce, lower, quote};

/// In a longer path, only one step is tried as a list at a time, since each step doubles the choices.
const MOST_STEPS_WITH_SEVERAL_LISTS: usize = 4;

/// The columns of a stream or a select list, each of which is defined once.
pub struct Columns {
    names: Names,
    by_definition: HashMap<String, usize>,
    /// Names and definitions.
    pub all: Vec<(String, String)>,
}

impl Columns {
    pub fn new() -> Self {
        Self { names: Names::without(&["ts", "record"]), by_definition: HashMap::new(), all: Vec::new() }
    }

    pub fn name_for(&mut self, definition: String, wish: &str) -> String {
        let at = *self.by_definition.entry(definition).or_insert_with_key(|definition| {
            self.all.push((self.names.take(wish), definition.clone()));
            self.all.len() - 1
        });
        self.all[at].0.clone()
    }
}

pub struct Stream {
    pub name: String,
    columns: Columns,
    /// The first spelling of each path and of each start of one, by its lower case. The reader follows only one of two
    /// keys that differ in case.
    spellings: HashMap<String, String>,
    /// Where the time may be. Without any, the stream has no time.
    pub time: Vec<Origin>,
}

impl Stream {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), columns: Columns::new(), spellings: HashMap::new(), time: Vec::new() }
    }

    pub fn add_time(&mut self, origins: &[Origin]) {
        for origin in origins {
            if !self.time.contains(origin) {
                self.time.push(origin.clone());
            }
        }
    }

    pub fn computed(&mut self, expression: &str, wish: &str) -> String {
        self.columns.name_for(format!("AS {expression}"), wish)
    }

    fn read(&mut self, path: &str) -> Outcome<String> {
        parse_path(path)?;
        let path = self.spelled(path);
        Ok(self.columns.name_for(format!("VARCHAR FROM {}", quote(&path)), &path))
    }

    fn spelled(&mut self, path: &str) -> String {
        let mut spelled = String::new();
        for (nth, key) in path.split('.').enumerate() {
            let start = if nth == 0 { key.into() } else { format!("{spelled}.{key}") };
            spelled = self.spellings.entry(lower(&start)).or_insert(start).clone();
        }
        spelled
    }

    /// An expression for what `form` is computed from: the field's text, or for `Presence` any text if it is there.
    pub fn text(&mut self, origins: &[Origin], form: Form) -> Outcome<String> {
        let mut choices = Vec::new();
        for origin in origins {
            match origin {
                Origin::Sql(sql) => choices.push(format!("CAST({} AS VARCHAR)", self.filled(sql)?)),
                Origin::Path(path) | Origin::Unmapped(path) => {
                    choices.push(self.read(path)?);
                    if matches!(origin, Origin::Unmapped(_)) {
                        choices.extend(self.through_lists(path, form == Form::Terms)?);
                    }
                    if form == Form::Presence {
                        choices.push(null_at(path)?);
                    }
                }
            }
        }
        Ok(coalesce(&choices))
    }

    fn filled(&mut self, sql: &str) -> Outcome<String> {
        let (mut filled, mut rest) = (String::new(), sql);
        while let Some((before, after)) = rest.split_once("${") {
            let (path, after) = after.split_once('}').ok_or_else(|| format!("`{sql}` lacks a closing }}"))?;
            filled += &format!("{before}{}", self.read(path)?);
            rest = after;
        }
        Ok(filled + rest)
    }

    /// The list of all `a.b.c`, in an event whose `a` or `b` is a list of objects.
    fn through_lists(&mut self, path: &str, ignore_case: bool) -> Outcome<Option<String>> {
        let keys = Vec::from_iter(path.split('.'));
        if keys.iter().any(|key| key.is_empty() || key.contains(['[', '"', '\'', '$', '*'])) {
            return Ok(None);
        }
        let root = self.read(keys[0])?;
        let steps = keys.len() - 1;
        let choices: Vec<u64> = if keys.len() <= MOST_STEPS_WITH_SEVERAL_LISTS {
            (1..1 << steps).collect()
        } else {
            (0..steps).map(|nth| 1 << nth).collect()
        };
        // Bit n of `lists` says that key n holds a list.
        let query = |lists: u64| {
            let step = |(nth, key)| format!("{}.{key}", if lists >> nth & 1 == 1 { "[*]" } else { "" });
            let path = String::from_iter(keys[1..].iter().enumerate().map(step));
            let (json, path) =
                if ignore_case { (format!("lower({root})"), lower(&path)) } else { (root.clone(), path) };
            format!("nullif(json_query({json}, {}), '[]')", quote(&format!("${path}")))
        };
        Ok(Some(format!("if({root} LIKE '%[%{{%', {})", coalesce(&Vec::from_iter(choices.into_iter().map(query))))))
    }

    /// `delay` is an interval.
    pub fn declaration(mut self, delay: &str) -> Outcome<String> {
        let mut lines = vec!["record VARCHAR METADATA FROM 'record'".to_owned()];
        let time = match std::mem::take(&mut self.time).as_slice() {
            [] => None,
            [Origin::Path(path)] => Some(format!("FROM {}", quote(&self.spelled(path)))),
            origins => {
                let read = |origin| {
                    Ok(format!("TRY_CAST({} AS TIMESTAMP)", self.text(std::slice::from_ref(origin), Form::Text)?))
                };
                Some(format!("AS {}", coalesce(&origins.iter().map(read).collect::<Outcome<Vec<_>>>()?)))
            }
        };
        lines.extend(self.columns.all.iter().map(|(name, definition)| format!("{name} {definition}")));
        if let Some(time) = time {
            lines.extend([format!("ts TIMESTAMP {time}"), format!("WATERMARK FOR ts AS ts - {delay}")]);
        }
        Ok(format!("CREATE STREAM {} (\n  {}\n) WITH (sparse = 'true');\n", self.name, lines.join(",\n  ")))
    }
}

/// A text if the record has `null` at this path, which a column cannot tell from nothing.
fn null_at(path: &str) -> Outcome<String> {
    if path.contains('"') {
        return Err("`exists` cannot test a field that has a quote in its name".into());
    }
    let path = lower(path);
    let step = |step: &Step| match step {
        Step::Key(key) => format!("[\"{key}\"]"),
        Step::Index(index) => format!("[{index}]"),
        Step::Each => "[*]".into(),
    };
    let mut spellings = vec![String::from_iter(parse_path(&path)?.steps().iter().map(step)), step(&Step::Key(path))];
    spellings.dedup();
    let exists = |spelling| format!("json_exists(lower(record), {})", quote(&format!("${spelling}")));
    let tests = Vec::from_iter(spellings.iter().map(exists));
    Ok(format!("if(contains(record, 'null') AND ({}), '')", tests.join(" OR ")))
}
