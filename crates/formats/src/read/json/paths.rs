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

/// What a walk found. Positions are in the block's text.
#[derive(Default)]
pub(super) struct Found {
    /// For each column, its value and how many keys on the way there had another letter case.
    pub values: Vec<Option<(Range<usize>, usize)>>,
    /// The values that no path leads into, in their order. Others may stand there without changing the walk.
    pub leaves: Vec<Range<usize>>,
}

/// What a key of the record itself leads to.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Nothing,
    Column(usize),
    /// Several columns, or values inside its own.
    More,
}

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

    pub(super) fn is_flat(&self) -> bool {
        self.keys.iter().all(|(key, _)| !matches!(self.meaning(key.as_str()), Meaning::More))
    }

    pub(super) fn meaning(&self, key: &str) -> Meaning {
        match self.child(key) {
            _ if !self.columns.is_empty() => Meaning::More,
            None => Meaning::Nothing,
            Some((Self { columns, keys, elements, .. }, _)) => match columns[..] {
                [column] if keys.is_empty() && elements.is_empty() => Meaning::Column(column),
                _ => Meaning::More,
            },
        }
    }

    /// With 1 if the key has another letter case.
    fn child(&self, key: &str) -> Option<(&Self, usize)> {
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
        found.values.clear();
        found.values.resize(columns, None);
        found.leaves.clear();
        self.visit(text, at, 0, 0, found)
    }

    fn visit(&self, text: &str, at: usize, depth: usize, miscased: usize, found: &mut Found) -> Scanned {
        let bytes = text.as_bytes();
        let end = if self.keys.is_empty() && self.elements.is_empty() {
            scan::value(bytes, at, depth).inspect(|&end| found.leaves.push(at..end))?
        } else if matches!(bytes.get(at), Some(b'{' | b'[')) {
            scan::members(bytes, at, depth, |member, at| {
                self.visit_member(text, member, at, depth + 1, miscased, found)
            })?
        } else {
            scan::value(bytes, at, depth)?
        };
        for &column in &self.columns {
            if found.values[column].as_ref().is_none_or(|(_, best)| miscased <= *best) {
                found.values[column] = Some((at..end, miscased));
            }
        }
        Ok(end)
    }

    fn visit_member(
        &self,
        text: &str,
        member: Member,
        at: usize,
        depth: usize,
        miscased: usize,
        found: &mut Found,
    ) -> Scanned {
        let child = match member {
            Member::Index(index) => {
                self.elements.iter().find(|(wanted, _)| *wanted == index).map(|(_, child)| (child, 0))
            }
            Member::Key(span) => self.child(&scan::unquote(&text[span])),
        };
        match child {
            Some((child, penalty)) => child.visit(text, at, depth, miscased + penalty, found),
            None => Self::default().visit(text, at, depth, miscased, found),
        }
    }
}
