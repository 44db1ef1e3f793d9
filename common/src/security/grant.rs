//! What the holder of a token may do.

use std::fmt;
use std::str::FromStr;

use epzilla_model::{Name, Time};
use serde::{Deserialize, Serialize};

/// A right that a token has, or what a call needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Access {
    /// Needs any valid token.
    Any,
    /// Needs `Send` or `Tables`. The handler checks which, once it knows the target.
    Write,
    Send,
    Tables,
    Subscribe,
    Apply,
    /// Includes all those before it.
    Admin,
    /// Includes everything.
    Member,
}

const NAMES: [(Access, &str); 6] = [
    (Access::Send, "send"),
    (Access::Tables, "tables"),
    (Access::Subscribe, "subscribe"),
    (Access::Apply, "apply"),
    (Access::Admin, "admin"),
    (Access::Member, "member"),
];

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let need = if *self == Self::Write { "send` or `tables" } else { "any" };
        f.pad(NAMES.iter().find(|(access, _)| access == self).map_or(need, |(_, name)| name))
    }
}

impl FromStr for Access {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = NAMES.iter().find(|(_, name)| *name == text);
        found.map(|(access, _)| *access).ok_or("write send, tables, subscribe, apply or admin")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grant {
    pub holder: String,
    pub rights: Vec<Access>,
    pub limits: Limits,
}

/// A member that skipped a limit of a later release would allow too much, so it refuses such a token.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// All, if there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub streams: Vec<Name>,
    /// All, if there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Time>,
}

/// The error says what is not allowed.
type Checked = Result<(), String>;

impl Grant {
    pub fn new(holder: &str, rights: &[Access]) -> Self {
        Self { holder: holder.into(), rights: rights.into(), limits: Limits::default() }
    }

    /// What members have, and every caller where there are no credentials.
    pub fn unlimited() -> Self {
        Self::new(&Access::Member.to_string(), &[Access::Member])
    }

    pub fn is_member(&self) -> bool {
        self.rights.contains(&Access::Member)
    }

    pub fn check(&self, needed: Access) -> Checked {
        let suffices = |&right: &Access| match (right, needed) {
            (Access::Member, _) | (_, Access::Any) | (Access::Send | Access::Tables, Access::Write) => true,
            (Access::Admin, _) => needed != Access::Member,
            _ => needed == right,
        };
        if self.rights.iter().any(suffices) {
            return Ok(());
        }
        Err(format!("this needs the right `{needed}`, and the token of `{}` has `{}`", self.holder, self.list()))
    }

    pub fn check_time(&self, now: Time) -> Checked {
        match self.limits.expires {
            Some(end) if end <= now => Err(format!("the token of `{}` expired at {end}", self.holder)),
            _ => Ok(()),
        }
    }

    /// Whether it may send events to this stream, or change the rows of this table.
    pub fn check_writing(&self, name: &Name, is_table: bool) -> Checked {
        self.check(if is_table { Access::Tables } else { Access::Send })?;
        self.check_input(name, is_table)
    }

    /// Whether its limits allow any use of this stream or table.
    pub fn check_input(&self, name: &Name, is_table: bool) -> Checked {
        let (kind, allowed) = if is_table { ("table", &self.limits.tables) } else { ("stream", &self.limits.streams) };
        if allowed.is_empty() || allowed.contains(name) {
            return Ok(());
        }
        let allowed = allowed.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
        Err(format!("the token of `{}` is not for the {kind} `{name}`, but only for {allowed}", self.holder))
    }

    pub fn check_owner(&self, owner: &str) -> Checked {
        match &self.limits.owner {
            Some(own) if own != owner => {
                Err(format!("the token of `{}` is for the owner `{own}`, and not for `{owner}`", self.holder))
            }
            _ => Ok(()),
        }
    }

    /// The owner whose alerts it is given when it asks for those of `wanted`. `None` stands for all.
    pub fn readable_owner(&self, wanted: Option<&Name>) -> Result<Option<Name>, String> {
        let Some(own) = self.limits.owner.as_deref().map(Name::new) else { return Ok(wanted.cloned()) };
        match wanted {
            Some(other) if *other != own => self.check_owner(other.as_str()).map(|()| Some(own)),
            _ => Ok(Some(own)),
        }
    }

    pub(super) fn list(&self) -> String {
        self.rights.iter().map(Access::to_string).collect::<Vec<_>>().join("+")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_right_allows_what_it_says() {
        let allowed = |right| NAMES.map(|(needed, _)| u8::from(Grant::new("", &[right]).check(needed).is_ok()));
        let expected = [
            [1, 0, 0, 0, 0, 0],
            [0, 1, 0, 0, 0, 0],
            [0, 0, 1, 0, 0, 0],
            [0, 0, 0, 1, 0, 0],
            [1, 1, 1, 1, 1, 0],
            [1, 1, 1, 1, 1, 1],
        ];
        assert_eq!(NAMES.map(|(right, _)| allowed(right)), expected);
    }

    #[test]
    fn limits_narrow_the_rights() {
        let limits =
            Limits { streams: vec!["e".into()], tables: vec![], owner: Some("fraud".into()), expires: Some(Time(5)) };
        let grant = Grant { limits, ..Grant::new("till", &[Access::Send]) };
        let writes = [("E", false), ("f", false), ("e", true)];
        assert_eq!(
            writes.map(|(name, is_table)| grant.check_writing(&name.into(), is_table).is_ok()),
            [true, false, false]
        );
        assert!(grant.check_time(Time(4)).is_ok() && grant.check_time(Time(5)).is_err());
        assert_eq!(grant.readable_owner(None), Ok(Some("fraud".into())));
        assert!(grant.readable_owner(Some(&"iot".into())).is_err());
    }
}
