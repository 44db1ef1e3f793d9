//! Which alerts are a sink's.

use epzilla_model::{Name, words};
use serde::{Deserialize, Serialize};

use crate::item::Item;

/// A sink gets the alerts of the triggers that name it, those that have its labels, and the withdrawals of both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selector {
    pub sink: Name,
    /// An alert must have each of these labels, with one of its values. Without any, no alert is chosen by label.
    pub labels: Vec<(Name, Vec<String>)>,
    /// The only one whose alerts are chosen by label.
    pub owner: Option<Name>,
}

impl Selector {
    /// From a text such as `severity=high|critical, team=fraud`.
    pub fn parse_labels(text: &str) -> Result<Vec<(Name, Vec<String>)>, String> {
        let label = |text| {
            let (name, values) =
                words::label(text).ok().filter(|(name, _)| !name.is_empty() && !name.ends_with('!'))?;
            Some((Name::new(&name), values.split('|').map(|value| value.trim().into()).collect()))
        };
        let labels: Option<Vec<_>> = words::list(text).map(label).collect();
        labels.filter(|it| !it.is_empty()).ok_or("write labels such as 'severity=high|critical, team=fraud'".into())
    }

    pub fn admits(&self, item: &Item) -> bool {
        let header = &item.header;
        self.chooses(&header.sinks, &header.labels, &header.owner) && (!item.is_reject() || item.withdrawn().is_some())
    }

    /// The alerts of a trigger that has these.
    pub fn chooses(&self, sinks: &[Name], labels: &[(Name, String)], owner: &Name) -> bool {
        let has =
            |(name, values): &(Name, Vec<String>)| labels.iter().any(|own| own.0 == *name && values.contains(&own.1));
        let is_chosen = !self.labels.is_empty()
            && self.owner.as_ref().is_none_or(|own| own == owner)
            && self.labels.iter().all(has);
        is_chosen || sinks.contains(&self.sink)
    }
}
