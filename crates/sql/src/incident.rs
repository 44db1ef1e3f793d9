//! The two labels by which alerts form incidents.
//!
//! The alerts of a trigger with `incident_key = 'sensor'` that have the same `sensor` are one incident. Another trigger
//! with `resolves = 'too_hot'` and a key of its own closes the incident of `too_hot` that has the same values.

use epzilla_model::{Name, words};

use crate::diagnostic::{Diagnostic, did_you_mean};
use crate::syntax::ast::{CreateDerived, Ident, Kind};

pub const INCIDENT_KEY: &str = "incident_key";
pub const RESOLVES: &str = "resolves";

/// What a trigger with `resolves` expects of the one that it names.
pub struct Resolution {
    pub firing: Ident,
    width: Option<usize>,
}

impl CreateDerived {
    /// How many columns the key has, if it is a trigger that opens incidents.
    pub fn opens_incidents(&self) -> Option<usize> {
        self.key_width().filter(|_| self.kind == Kind::Trigger && self.option(RESOLVES).is_none())
    }

    pub fn resolution(&self) -> Option<Resolution> {
        let value = self.option(RESOLVES)?;
        Some(Resolution { firing: Ident { name: value.text.trim().into(), span: value.span }, width: self.key_width() })
    }

    fn key_width(&self) -> Option<usize> {
        self.option(INCIDENT_KEY).map(|value| words::list(&value.text).count())
    }

    pub(crate) fn mistake_in_incident_key(&self, columns: &[Name]) -> Option<Diagnostic> {
        let value = self.option(INCIDENT_KEY)?;
        let name = words::list(&value.text).find(|name| !columns.iter().any(|column| column.is(name)))?;
        let near = did_you_mean(name, columns.iter().map(Name::as_str));
        let help = near.map_or("add it to the select list".into(), |near| format!("did you mean `{near}`?"));
        Some(Diagnostic::error(value.span, format!("the alerts of `{}` have no column `{name}`", self.name)).help(help))
    }
}

impl Resolution {
    /// `opened` is what `opens_incidents` says of the trigger that it names.
    pub fn mistake(&self, opened: Option<usize>) -> Option<Diagnostic> {
        let Self { firing, width } = self;
        let (message, help) = match opened {
            None => (
                format!("`{firing}` is no trigger of this owner that opens incidents"),
                format!("name one that has an `{INCIDENT_KEY}`, and no `{RESOLVES}`"),
            ),
            Some(columns) if opened != *width => (
                format!("the incidents of `{firing}` have a key of {}", words::counted(columns as u64, "column")),
                format!("give this trigger an `{INCIDENT_KEY}` of as many, in the same order"),
            ),
            Some(_) => return None,
        };
        Some(Diagnostic::error(firing.span, message).help(help))
    }
}
