//! The options of a running sink or source, and the secrets that they name.

use std::collections::BTreeMap;
use std::time::Duration;

use epzilla_model::read;

use super::rule;
use crate::failure::Result;

const MOST_FILE_BYTES: u64 = 4 << 20;

/// By their names in lower case.
pub struct Options(pub BTreeMap<String, String>);

impl Options {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn says(&self, name: &str, word: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    pub fn duration(&self, name: &str) -> Option<Duration> {
        rule::duration(self.get(name)?).ok()
    }

    /// The value of the variable that the option `NAME_env` names, or else the option `NAME`.
    pub fn secret(&self, name: &str) -> Result<Option<String>> {
        let Some(variable) = self.get(&format!("{name}_env")) else { return Ok(self.get(name).map(Into::into)) };
        // The error itself may quote the value.
        let value =
            std::env::var(variable).map_err(|_| format!("the variable {variable} is not set for this member"))?;
        Ok(Some(value.trim_end_matches(['\r', '\n']).into()))
    }

    /// The rest of each name that starts with `family`, without any `_env`.
    pub fn family<'a>(&'a self, family: &'a str) -> impl Iterator<Item = &'a str> {
        let names = self.0.keys().filter_map(move |name| name.strip_prefix(family));
        names.map(|name| name.strip_suffix("_env").unwrap_or(name))
    }

    /// The values of all the variables that it names.
    pub fn secrets(&self) -> Vec<String> {
        self.0.keys().filter_map(|name| self.secret(name.strip_suffix("_env")?).ok()?).collect()
    }

    /// The text of the file that an option names, on this member's host.
    pub fn file(&self, name: &str) -> Result<Option<String>> {
        let Some(path) = self.get(name) else { return Ok(None) };
        let read = || match std::fs::metadata(path)? {
            found if found.is_file() && found.len() <= MOST_FILE_BYTES => std::fs::read(path),
            _ => Err(std::io::Error::other("it is no file of up to 4 MiB")),
        };
        let bytes = read().map_err(|cause| format!("this member cannot read `{name}`, {path}: {cause}"))?;
        Ok(Some(read::document(&bytes).map_err(|flaw| format!("{path}: {}", flaw.in_full()))?.into_owned()))
    }

    /// The user and the password.
    pub fn login(&self) -> Result<Option<(String, String)>> {
        Ok(self.get("user").map(String::from).zip(self.secret("password")?))
    }
}

/// Of the user or the password in a URL.
pub fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
