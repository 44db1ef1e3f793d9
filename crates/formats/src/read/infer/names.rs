//! Names that need no quotes, made from those that a file has.

use std::collections::BTreeSet;

use epzilla_model::Name;
use epzilla_sql::is_plain_name;

use super::{Guess, words};

/// Keys that only wrap the fields of a record.
const WRAPPERS: [&str; 6] = ["properties", "attributes", "fields", "data", "payload", "_source"];
const MAX_CHARACTERS: usize = 60;

/// The name of a file without its endings.
pub fn stream(file_name: &str) -> String {
    let name = file_name.trim_end_matches(".gz").trim_end_matches(".zst");
    identifier(name.rsplit_once('.').map_or(name, |(stem, _)| stem), "events")
}

/// All different. A field whose own name will do keeps it.
pub fn columns(columns: &[Guess]) -> Vec<String> {
    let full: Vec<_> = columns.iter().map(|column| identifier(&column.field.labels.join(" "), "field")).collect();
    let wanted: BTreeSet<_> = full.iter().map(|name| Name::new(name)).collect();
    let mut taken = BTreeSet::new();
    let name = |(column, full): (&Guess, &String)| {
        let short = match &column.field.labels[..] {
            [wrapper, rest @ ..] if !rest.is_empty() && WRAPPERS.contains(&&**wrapper) => {
                Some(identifier(&rest.join(" "), "field"))
            }
            _ => None,
        };
        let is_free = |name: &String| name == full || !wanted.contains(&Name::new(name));
        let choices = short.into_iter().chain([full.clone()]).chain((2..).map(|nth| format!("{full}_{nth}")));
        choices.filter(is_free).find(|name| taken.insert(Name::new(name))).unwrap_or_default()
    };
    columns.iter().zip(&full).map(name).collect()
}

fn identifier(label: &str, kind: &str) -> String {
    let name: String = words(label).join("_").chars().take(MAX_CHARACTERS).collect();
    let choices = [name.clone(), format!("{name}_"), format!("{kind}_{name}")];
    choices.into_iter().find(|choice| !name.is_empty() && is_plain_name(choice)).unwrap_or(kind.into())
}
