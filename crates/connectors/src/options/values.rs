//! The options of a running sink or source, and the secrets that they name.

use std::collections::BTreeMap;
use std::time::Duration;

use super::rule;
use crate::failure::Result;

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

    /// The user and the password.
    pub fn login(&self) -> Result<Option<(String, String)>> {
        Ok(self.get("user").map(String::from).zip(self.secret("password")?))
    }
}
