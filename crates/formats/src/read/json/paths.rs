//! The columns' paths as a tree, and the walk that finds their values in a record of any layout.

use std::ops::Range;

use epzilla_model::read::Step;
use epzilla_model::{Name, Schema};
use foldhash::HashMap;

use super::scan::{self, Member, Scanned};

/// Up to this many keys are compared sooner than one is hashed.
const FEW_KEYS: usize = 16;

#[derive(Default)]
pub(in crate::read) struct Paths {
    /// The columns whose value is here.
    columns: Vec<usize>,
    keys: Vec<(Name, Paths)>,
    /// The places in `keys` of those that differ in letter case at most.
    by_name: HashMap<Name, Vec<usize>>,
    elements: Vec<(usize, Paths)>,
}

/// For each column, where its value is in the block's text, and how many keys on the way there had another letter case.
pub(super) type Found = Vec<Option<(Range<usize>, usize)>>;

/// Gets a column, and the rest as in `Found`.
type Note<'a> = dyn FnMut(usize, Range<usize>, usize) + 'a;

impl Paths {
    pub fn new(schema: &Schema) -> Self {
        let mut root = Self::default();
        for (index, column) in schema.columns.iter().enumerate() {
            // Flattened records have keys such as `reader.zone`.
            let flat = [Step::Key(column.field().into())];
            if column.from.as_ref().is_none_or(|path| !path.steps().contains(&Step::Each)) {
                root.add(&flat, index);
            }
            if let Some(path) = column.from.as_ref().filter(|path| path.steps() != flat) {
                root.add(path.steps(), index);
            }
        }
        root
    }

    /// The only column takes each record as it is.
    pub fn whole_record() -> Self {
        Self { columns: vec![0], ..Self::default() }
    }

    /// Whether a record may be an array.
    pub(super) fn takes_arrays(&self) -> bool {
        !self.elements.is_empty() || !self.columns.is_empty()
    }

    /// The column that takes the value here, if nothing else reads it.
    pub(super) fn only_column(&self) -> Option<usize> {
        match self.columns[..] {
            [column] if self.keys.is_empty() && self.elements.is_empty() => Some(column),
            _ => None,
        }
    }

    /// Whether no column takes the value here as a whole.
    pub(super) fn needs_only_members(&self) -> bool {
        self.columns.is_empty()
    }

    /// With 1 if the key has another letter case.
    pub(super) fn child(&self, key: &str) -> Option<(&Self, usize)> {
        if self.keys.len() > FEW_KEYS {
            let exact = self.place_of(key).map(|at| (&self.keys[at].1, 0));
            return exact.or_else(|| Some((&self.keys[*self.by_name.get(&Name::new(key.trim()))?.first()?].1, 1)));
        }
        let exact = self.keys.iter().find(|(name, _)| name.as_str() == key).map(|(_, child)| (child, 0));
        exact.or_else(|| self.keys.iter().find(|(name, _)| name.is(key.trim())).map(|(_, child)| (child, 1)))
    }

    fn place_of(&self, key: &str) -> Option<usize> {
        self.by_name.get(&Name::new(key))?.iter().copied().find(|&at| self.keys[at].0.as_str() == key)
    }

    /// A path with `[*]` ends at that array here.
    fn add(&mut self, steps: &[Step], column: usize) {
        match steps {
            [] | [Step::Each, ..] => self.columns.push(column),
            [Step::Key(key), rest @ ..] => {
                let at = self.place_of(key).unwrap_or(self.keys.len());
                if at == self.keys.len() {
                    self.by_name.entry(Name::new(key)).or_default().push(at);
                    self.keys.push((Name::new(key), Self::default()));
                }
                self.keys[at].1.add(rest, column);
            }
            [Step::Index(index), rest @ ..] => {
                let at = self.elements.iter().position(|(other, _)| other == index).unwrap_or(self.elements.len());
                if at == self.elements.len() {
                    self.elements.push((*index, Self::default()));
                }
                self.elements[at].1.add(rest, column);
            }
        }
    }

    /// Checks the record at `at`, and fills `found`. Of two keys that fit equally well, the later wins.
    pub(super) fn walk(&self, text: &str, at: usize, columns: usize, found: &mut Found) -> Scanned {
        found.clear();
        found.resize(columns, None);
        self.visit(text, at, 0, 0, &mut |column, span, miscased| {
            if found[column].as_ref().is_none_or(|(_, best)| miscased <= *best) {
                found[column] = Some((span, miscased));
            }
        })
    }

    /// Checks the value at `at`, which has `depth` brackets around it.
    pub(super) fn visit(&self, text: &str, at: usize, depth: usize, miscased: usize, note: &mut Note) -> Scanned {
        let bytes = text.as_bytes();
        let end = if matches!(bytes.get(at), Some(b'{' | b'[')) && !(self.keys.is_empty() && self.elements.is_empty()) {
            scan::members(bytes, at, depth, |member, at| match self.member(text, member) {
                Some((child, penalty)) => child.visit(text, at, depth + 1, miscased + penalty, note),
                None => scan::value(bytes, at, depth + 1),
            })?
        } else {
            scan::value(bytes, at, depth)?
        };
        self.columns.iter().for_each(|&column| note(column, at..end, miscased));
        Ok(end)
    }

    /// As `child`.
    fn member(&self, text: &str, member: Member) -> Option<(&Self, usize)> {
        match member {
            Member::Index(index) => self.elements.iter().find(|(wanted, _)| *wanted == index).map(|(_, it)| (it, 0)),
            Member::Key(span) => self.child(&scan::unquote(&text[span])),
        }
    }
}
