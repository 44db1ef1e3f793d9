//! Finds a column among the names of a header, however wide that is.

use epzilla_model::Name;
use foldhash::HashMap;

/// The places of the names under each of their three spellings.
#[derive(Default)]
pub struct Names<'a> {
    exact: HashMap<&'a str, Vec<usize>>,
    folded: HashMap<Name, Vec<usize>>,
    essences: HashMap<String, Vec<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(header: &'a [String]) -> Self {
        let mut names = Self::default();
        for (place, name) in header.iter().enumerate() {
            names.exact.entry(name).or_default().push(place);
            names.folded.entry(Name::new(name)).or_default().push(place);
            names.essences.entry(essence(name)).or_default().push(place);
        }
        names
    }

    /// Those that have this name: exactly, or else in any letter case, or else with other spaces and punctuation.
    pub fn find(&self, name: &str) -> &[usize] {
        let places = self.exact.get(name).or_else(|| self.folded.get(&Name::new(name)));
        places.map_or_else(|| self.alike(name), Vec::as_slice)
    }

    /// Those that have its `essence`, if it has one.
    pub fn alike(&self, name: &str) -> &[usize] {
        let core = essence(name);
        self.essences.get(&core).filter(|_| !core.is_empty()).map_or(&[], Vec::as_slice)
    }
}

/// A name without its letter case, spaces and punctuation: `Unit Price` and `unit_price` have the same.
pub(super) fn essence(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
