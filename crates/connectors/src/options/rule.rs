//! What a connector says of each of its options, and the rules that several share. Options name secrets, and never hold
//! one.

use std::ops::RangeInclusive;
use std::time::Duration;

use epzilla_model::read::{self, quote};
use epzilla_model::{Type, Value};

use super::Options;

/// So that whoever may apply rules cannot have any other variable of a member sent to them.
const SECRET_PREFIX: &str = "EPZILLA_SECRET_";

/// The error says what to write instead.
pub type Verdict = Result<(), String>;

/// A mistake that takes several options to see: the one to blame, and what to write instead.
pub type Conflict = (&'static str, String);

/// All that one sink or source takes.
pub struct Rules {
    pub groups: &'static [&'static [Rule]],
    /// Is asked once each option has passed its own rule.
    pub conflict: fn(&Options) -> Option<Conflict>,
}

impl Rules {
    pub const fn of(groups: &'static [&'static [Rule]]) -> Self {
        Self { groups, conflict: |_| None }
    }

    pub fn each(&self) -> impl Iterator<Item = &'static Rule> + Clone + use<> {
        self.groups.iter().copied().flatten()
    }
}

pub struct Rule {
    /// One that ends with a dot stands for all that start so. Each of those may end with `_env`, and name a secret.
    pub name: &'static str,
    /// `NAME_env` will do in its place, if the connector takes that.
    pub is_required: bool,
    /// An option without which this one makes no sense.
    pub needs: Option<&'static str>,
    pub check: fn(&str) -> Verdict,
}

impl Rule {
    pub const fn optional(name: &'static str, check: fn(&str) -> Verdict) -> Self {
        Self { name, is_required: false, needs: None, check }
    }

    pub const fn required(name: &'static str, check: fn(&str) -> Verdict) -> Self {
        Self { is_required: true, ..Self::optional(name, check) }
    }

    /// Its value names an environment variable.
    pub const fn secret(name: &'static str) -> Self {
        Self::optional(name, variable)
    }

    pub const fn needs(self, other: &'static str) -> Self {
        Self { needs: Some(other), ..self }
    }
}

pub const LOGIN: &[Rule] =
    &[Rule::optional("user", word).needs("password_env"), Rule::secret("password_env").needs("user")];
pub const URL_ENV: Rule = Rule::secret("url_env");
pub const TOKEN: Rule = Rule::secret("token_env");
pub const ON_GAP: Rule = Rule::optional("on_gap", |text| one_of(text, &["stop", "skip"]));
pub const START: Rule = Rule::optional("start", |text| one_of(text, &["earliest", "latest"]));
pub const PARTITION_TIMEOUT: Rule = Rule::optional("partition_timeout", |text| duration(text).map(drop));

/// One address, which starts with either scheme.
pub fn url(text: &str, schemes: [&str; 2]) -> Verdict {
    let rest = schemes.iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or_default();
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    if host.is_empty() {
        Err(format!("write {}HOST or {}HOST", schemes[0], schemes[1]))
    } else if host.contains('@') {
        Err("keep secrets out of the SQL: use `user` and `password_env`".into())
    } else if host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']') && port.parse::<u16>().is_err()) {
        Err("a port is a number up to 65535".into())
    } else {
        word(text)
    }
}

pub fn text(text: &str) -> Verdict {
    if text.trim().is_empty() { Err("it must not be empty".into()) } else { Ok(()) }
}

pub fn number(text: &str, range: RangeInclusive<f64>) -> Verdict {
    let is_within = text.parse().is_ok_and(|number| range.contains(&number));
    if is_within { Ok(()) } else { Err(format!("write a number from {} to {}", range.start(), range.end())) }
}

pub fn word(text: &str) -> Verdict {
    let is_word = !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control());
    if is_word { Ok(()) } else { Err("it must not be empty, or have blanks".into()) }
}

pub fn one_of(text: &str, words: &[&str]) -> Verdict {
    let is_known = words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_known { Ok(()) } else { Err(format!("write one of {}", words.join(", "))) }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let micros =
        if let Ok(Value::Interval(interval)) = read::parse(&Type::Interval, text) { interval.fixed() } else { None };
    let length = micros.and_then(|micros| micros.try_into().ok()).map(Duration::from_micros);
    length.ok_or_else(|| format!("{} is no length of time; write one such as '5s'", quote(text)))
}

pub fn variable(text: &str) -> Verdict {
    let is_name = text.starts_with(SECRET_PREFIX) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name { Ok(()) } else { Err(format!("name an environment variable that starts with {SECRET_PREFIX}")) }
}
