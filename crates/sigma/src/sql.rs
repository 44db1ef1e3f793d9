//! Writes text and names into SQL, so that nothing in a rule can become syntax.

use std::collections::HashSet;

use epzilla_formats::write::printable;
use epzilla_model::Name;
use epzilla_sql::is_plain_name;

const MOST_NAME_CHARACTERS: usize = 100;

/// False for control characters and the marks that turn text around. The output holds none of them.
pub fn is_printable(c: char) -> bool {
    printable(c.encode_utf8(&mut [0; 4])).chars().eq([c])
}

/// A text constant. Whatever cannot be printed becomes a space.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''").replace(|c| !is_printable(c), " "))
}

/// Lower case as SQL's `lower` makes it, one character for one.
pub fn lower(text: &str) -> String {
    text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect()
}

/// The letters and digits of a text, with `_` between its words.
pub fn slug(text: &str) -> String {
    let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    words.join("_").chars().take(MOST_NAME_CHARACTERS).collect()
}

/// Hands out names that differ and need no quotes.
#[derive(Default)]
pub struct Names(HashSet<Name>);

impl Names {
    pub fn without(reserved: &[&str]) -> Self {
        Self(reserved.iter().map(|name| Name::new(name)).collect())
    }

    pub fn take(&mut self, wish: &str) -> String {
        let mut stem = slug(wish);
        if stem.is_empty() || !is_plain_name(&stem) {
            stem.insert(0, '_');
        }
        let (mut name, mut nth) = (stem.clone(), 1);
        while !self.0.insert(Name::new(&name)) {
            nth += 1;
            name = format!("{stem}_{nth}");
        }
        name
    }
}

/// The only expression, or the first that is not NULL.
pub fn coalesce(expressions: &[String]) -> String {
    match expressions {
        [only] => only.clone(),
        _ => format!("coalesce({})", expressions.join(", ")),
    }
}
