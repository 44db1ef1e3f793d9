//! The options of a view or trigger. Four mean something to the system, and all others are labels.

use epzilla_model::Name;

use crate::diagnostic::Diagnostic;
use crate::syntax::ast::{CreateDerived, Kind, Quoted, Setting};

const RESERVED: [&str; 4] = ["enabled", "history", "sink", "state_ttl"];
/// It is one letter from `sink`, and a usual label.
const LINK: &str = "link";

impl CreateDerived {
    /// Alerts carry them.
    pub fn labels(&self) -> Box<[(Name, String)]> {
        self.options_but(&RESERVED)
    }

    pub fn options_but(&self, reserved: &[&str]) -> Box<[(Name, String)]> {
        let labels = self.options.iter().filter(|option| !reserved.iter().any(|it| option.name.name.is(it)));
        labels.map(|Setting { name, value }| (name.name.clone(), value.text.to_string())).collect()
    }

    /// Whether it has `enabled = 'false'`.
    pub fn is_disabled(&self) -> bool {
        self.has_option("enabled", "false")
    }

    /// Whether it has `history = 'none'`.
    pub fn starts_cold(&self) -> bool {
        self.has_option("history", "none")
    }

    pub(crate) fn option(&self, name: &str) -> Option<&Quoted> {
        self.options.iter().find(|option| option.name.name.is(name)).map(|option| &option.value)
    }

    fn has_option(&self, name: &str, value: &str) -> bool {
        self.option(name).is_some_and(|it| it.text.eq_ignore_ascii_case(value))
    }

    /// Those that its query has no part in.
    pub(crate) fn mistakes_in_options(&self) -> impl Iterator<Item = Diagnostic> {
        self.options.iter().filter_map(|Setting { name, value }| {
            let one_of = |values: [&str; 2]| {
                let message = format!("`{name}` is '{}' or '{}'", values[0], values[1]);
                let is_known = values.iter().any(|it| value.text.eq_ignore_ascii_case(it));
                (!is_known).then(|| Diagnostic::error(value.span, message).help("for a label, choose another name"))
            };
            if name.name.is("enabled") && self.kind == Kind::View {
                let mistake = Diagnostic::error(name.span, "a view gives no alerts, so it cannot be paused");
                Some(mistake.help("pause the triggers that read it"))
            } else if name.name.is("enabled") {
                one_of(["true", "false"])
            } else if name.name.is("history") {
                one_of(["retained", "none"])
            } else {
                let meant = one_slip_from(&name.name)?;
                let message = format!("`{name}` would be only a label, and is nearly the option `{meant}`");
                Some(
                    Diagnostic::error(name.span, message)
                        .help(format!("write `{meant}`, or give the label another name")),
                )
            }
        })
    }
}

/// A slip is a letter too many, too few or wrong, or two that have changed places.
pub fn one_slip_from(label: &Name) -> Option<&'static str> {
    let label = label.folded();
    let is_near =
        |it: &&str| label.as_str().len().abs_diff(it.len()) <= 1 && strsim::osa_distance(label.as_str(), it) == 1;
    RESERVED.into_iter().find(is_near).filter(|_| !label.is(LINK))
}
