//! The settings as a file: reads it with the line of each key, and rewrites it with its comments kept.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use epzilla_model::read::document;
use toml_edit::{Document, DocumentMut, Item, TableLike};

use crate::keys::{KEYS, Key, hint};
use crate::{Error, Settings, rules};

const MAX_FILE_BYTES: u64 = 1 << 20;
const REQUIRED: [&str; 2] = ["name", "founders"];

/// A valid file, which may still lack the keys that are required.
#[derive(Debug, Default)]
pub struct SettingsFile {
    path: String,
    document: DocumentMut,
    /// Of the keys that it has.
    lines: BTreeMap<&'static str, usize>,
    settings: Settings,
}

impl SettingsFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (shown, mut bytes) = (path.display(), Vec::new());
        match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)) {
            Ok(length) if (length as u64) < MAX_FILE_BYTES => match document(&bytes) {
                Ok(text) => Self::parse(&shown.to_string(), &text),
                Err(flaw) => Err(Error(format!("cannot read the settings in {shown}: {}", flaw.in_full()))),
            },
            Ok(_) => Err(Error(format!("{shown} is too large to be a file of settings"))),
            Err(error) => Err(Error(format!("cannot read the settings in {shown}: {error}"))),
        }
    }

    /// `path` is what errors call the text.
    pub fn parse(path: &str, text: &str) -> Result<Self, Error> {
        let mut file = Self { path: path.into(), ..Self::default() };
        let document = Document::parse(text).map_err(|error| file.error(line(text, error.span()), error.message()))?;
        file.take(text, None, document.as_table())?;
        file.document = document.into_mut();
        if !file.has("network.ttl") {
            file.settings.network.ttl = (!file.settings.network.address.is_loopback()).into();
        }
        rules::check(&file.settings)
            .map_err(|(key, message)| file.error(file.lines.get(key).copied(), format!("`{key}`: {message}")))?;
        Ok(file)
    }

    /// `key` is `section.key`, or a bare key at the top.
    pub fn has(&self, key: &str) -> bool {
        self.lines.contains_key(key)
    }

    /// With the defaults for all that it lacks.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn complete(self) -> Result<Settings, Error> {
        match REQUIRED.into_iter().find(|key| !self.has(key)) {
            Some(key) => Err(self.error(None, format!("`{key}` is missing; every system needs `name` and `founders`"))),
            None => Ok(self.settings),
        }
    }

    /// Its text, changed no more than it takes to hold `settings`.
    pub fn rewritten(&self, settings: &Settings) -> String {
        let mut document = self.document.clone();
        for key in KEYS {
            let mut value = (key.write)(settings);
            let is_changed = value.to_string() != (key.write)(&self.settings).to_string();
            // The default of `ttl` depends on the address.
            let is_due =
                REQUIRED.contains(&key.path) || key.path == "network.ttl" && !settings.network.address.is_loopback();
            if is_changed || is_due && !self.has(key.path) {
                let item = match key.section() {
                    Some(section) => &mut document.entry(section).or_insert_with(toml_edit::table)[key.name()],
                    None => &mut document[key.name()],
                };
                *value.decor_mut() = item.as_value().map(|old| old.decor().clone()).unwrap_or_default();
                *item = Item::Value(value);
            }
        }
        document.to_string()
    }

    fn take(&mut self, text: &str, section: Option<&str>, table: &dyn TableLike) -> Result<(), Error> {
        for (name, item) in table.iter() {
            let line = line(text, table.key(name).and_then(toml_edit::Key::span));
            if let Some(key) = KEYS.iter().find(|key| key.section() == section && key.name() == name) {
                self.set(key, item).map_err(|message| self.error(line, format!("`{}`: {message}", key.path)))?;
                self.lines.insert(key.path, line.unwrap_or(1));
            } else if section.is_none() && KEYS.iter().any(|key| key.section() == Some(name)) {
                let wrong = || self.error(line, format!("`{name}` is a section; write `[{name}]`"));
                self.take(text, Some(name), item.as_table_like().ok_or_else(wrong)?)?;
            } else {
                let shown: String = name.escape_debug().take(crate::MAX_NAME_BYTES).collect();
                let place = section.map(|section| format!(" under `[{section}]`")).unwrap_or_default();
                return Err(self.error(line, format!("unknown key `{shown}`{place}; {}", hint(section, &shown))));
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &Key, item: &Item) -> Result<(), String> {
        (key.read)(&mut self.settings, item.as_value().ok_or("expected a value, not a section")?)
    }

    fn error(&self, line: Option<usize>, message: impl Display) -> Error {
        Error(format!("{}{}: {message}", self.path, line.map(|line| format!(":{line}")).unwrap_or_default()))
    }
}

fn line(text: &str, span: Option<Range<usize>>) -> Option<usize> {
    Some(1 + text.bytes().take(span?.start).filter(|&byte| byte == b'\n').count())
}
