//! The layout of JSON: where a document has its records, and which fields they have.

use epzilla_model::Name;
use epzilla_model::read::quote;

use super::profile::Profile;
use super::readings::Readings;
use super::{FoundBy, MAX_COLUMNS, Outline, Place};
use crate::read::encoding::as_text;
use crate::read::json::scan::{self, Member, Scanned};
use crate::write::printable;

/// An object further down is one value.
const MAX_DEPTH: usize = 8;
/// So is a nested one with more keys, which are then data and not names.
const MAX_NESTED_KEYS: usize = 200;
const MAX_KEY_BYTES: usize = 256;

/// `head` starts with the first value. If that is the only one, and an object, its longest list has the records.
pub(super) fn outline(head: &[u8]) -> Outline {
    let (head, mut longest) = (as_text(head), None);
    let is_alone = head.starts_with('{')
        && match find_lists(&head, 0, &mut Vec::new(), &mut longest) {
            Ok(end) => !head[end..].contains('{'),
            Err(flaw) => flaw.is_near_end_of(&head),
        };
    let options = longest.filter(|_| is_alone).map(|(_, path)| ("records", path));
    Outline { options: options.into_iter().collect(), ..Outline::default() }
}

/// Keeps the size and path of the longest array of objects or arrays, which may be cut short.
fn find_lists(text: &str, at: usize, keys: &mut Vec<Step>, longest: &mut Option<(usize, String)>) -> Scanned {
    let bytes = text.as_bytes();
    if bytes.get(at) == Some(&b'{') && keys.len() < MAX_DEPTH {
        return scan::members(bytes, at, keys.len(), |member, at| {
            keys.push(Step::of(text, member));
            find_lists(text, at, keys, longest).inspect(|_| _ = keys.pop())
        });
    }
    let scanned = scan::value(bytes, at, keys.len());
    let size = scanned.as_ref().map_or(bytes.len(), |end| *end) - at;
    let is_list = bytes.get(at) == Some(&b'[') && matches!(bytes.get(scan::blanks(bytes, at + 1)), Some(b'{' | b'['));
    if is_list && longest.as_ref().is_none_or(|(most, _)| size > *most) {
        *longest = path(keys).map(|path| (size, path)).or(longest.take());
    }
    scanned
}

#[derive(Clone, PartialEq)]
enum Step {
    Key(Name),
    Index(usize),
}

impl Step {
    fn of(text: &str, member: Member) -> Self {
        match member {
            Member::Key(span) => Self::Key(Name::new(&scan::unquote(&text[span]))),
            Member::Index(index) => Self::Index(index),
        }
    }

    /// As `==`, but letter case counts.
    fn is_spelled_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Key(key), Self::Key(other)) => key.as_str() == other.as_str(),
            _ => self == other,
        }
    }

    fn label(&self) -> String {
        match self {
            Self::Key(key) => key.as_str().into(),
            Self::Index(index) => format!("column_{}", index + 1),
        }
    }
}

/// `None` if rules cannot spell it.
fn path(steps: &[Step]) -> Option<String> {
    let mut path = String::new();
    for step in steps {
        path +=
            &match step {
                Step::Index(index) => format!("[{index}]"),
                Step::Key(key) => {
                    match key.as_str() {
                        key if printable(key) != key => return None,
                        key if !matches!(key, "" | "$") && !key.contains(['.', '[', ']', '"', '\'']) => {
                            if path.is_empty() { key.into() } else { format!(".{key}") }
                        }
                        key => ['"', '\'']
                            .into_iter()
                            .find(|&mark| !key.contains(mark))
                            .map(|mark| format!("[{mark}{key}{mark}]"))?,
                    }
                }
            };
    }
    Some(path)
}

/// The fields of all records so far.
#[derive(Default)]
pub(super) struct Tree {
    root: Node,
    nodes: usize,
    records: u64,
    has_overflowed: bool,
}

#[derive(Default)]
struct Node {
    profile: Profile,
    children: Vec<(Step, Node)>,
    /// Whether its objects count as values, and not as holders of fields.
    is_opaque: bool,
    /// The last record that had it.
    seen_in: u64,
}

impl Tree {
    pub fn add(&mut self, record: &str, readings: &Readings) {
        self.records += 1;
        let mut root = std::mem::take(&mut self.root);
        // The reader has checked the record.
        _ = self.visit(&mut root, record, 0, 0, readings);
        self.root = root;
    }

    fn visit(&mut self, node: &mut Node, text: &str, at: usize, depth: usize, readings: &Readings) -> Scanned {
        let bytes = text.as_bytes();
        node.seen_in = self.records;
        if depth == 0 || (bytes.get(at) == Some(&b'{') && depth < MAX_DEPTH && !node.is_opaque) {
            let mut next = 0;
            let end =
                scan::members(bytes, at, depth, |member, at| match self.child(node, Step::of(text, member), next) {
                    Some(child) => {
                        next = child + 1;
                        self.visit(&mut node.children[child].1, text, at, depth + 1, readings)
                    }
                    None => scan::value(bytes, at, depth + 1),
                })?;
            if depth > 0 && node.children.len() > MAX_NESTED_KEYS {
                self.nodes -= node.descendants();
                (node.children, node.is_opaque) = (Vec::new(), true);
            }
            node.profile.holds_objects |= depth > 0;
            return Ok(end);
        }
        let end = scan::value(bytes, at, depth)?;
        match &text[at..end] {
            "null" => {}
            string if string.starts_with('"') => node.profile.add(&scan::unquote(string), readings),
            token => node.profile.add_token(token, readings),
        }
        Ok(end)
    }

    /// Keys that differ only in letter case are one field, as they are to the reader, unless a record has both.
    fn child(&mut self, node: &mut Node, step: Step, likely: usize) -> Option<usize> {
        let children = &mut node.children;
        let known = Some(likely)
            .filter(|&likely| children.get(likely).is_some_and(|(other, _)| other.is_spelled_as(&step)))
            .or_else(|| children.iter().position(|(other, _)| other.is_spelled_as(&step)))
            .or_else(|| children.iter().position(|(other, child)| *other == step && child.seen_in != self.records));
        if known.is_some() {
            return known;
        }
        if self.nodes == MAX_COLUMNS || matches!(&step, Step::Key(key) if key.as_str().len() > MAX_KEY_BYTES) {
            self.has_overflowed = true;
            return None;
        }
        self.nodes += 1;
        children.push((step, Node::default()));
        Some(children.len() - 1)
    }

    /// In the order in which they first appeared.
    pub fn columns(self, doubts: &mut Vec<String>) -> Vec<(Place, Profile)> {
        if self.has_overflowed {
            doubts.push(format!(
                "fields after the first {MAX_COLUMNS}, or with keys of over {MAX_KEY_BYTES} bytes, are left out"
            ));
        }
        let mut columns = Vec::new();
        self.root.collect(&mut Vec::new(), &mut columns, doubts);
        columns
    }
}

impl Node {
    fn descendants(&self) -> usize {
        self.children.iter().map(|(_, child)| 1 + child.descendants()).sum()
    }

    fn collect(&self, steps: &mut Vec<Step>, columns: &mut Vec<(Place, Profile)>, doubts: &mut Vec<String>) {
        for (step, child) in &self.children {
            steps.push(step.clone());
            let labels: Vec<_> = steps.iter().map(Step::label).collect();
            let has_twin = self.children.iter().filter(|(other, _)| other == step).count() > 1;
            let found_by = if has_twin { FoundBy::Spelling } else { FoundBy::AnyCase };
            match path(steps) {
                None => {
                    doubts.push(format!("the field {} is left out, as no path can name it", quote(&labels.join("."))))
                }
                Some(path) => {
                    if child.children.is_empty() || child.profile.values > 0 {
                        columns.push((
                            Place { labels, path, found_by, format: None, stated: None },
                            child.profile.clone(),
                        ));
                    }
                    child.collect(steps, columns, doubts);
                }
            }
            steps.pop();
        }
    }
}
