//! The canonical form of a statement: the bytes that its version hashes.
//!
//! An alert's id comes from its trigger's version, so the version must not change when the parser does. The form is
//! therefore written out by hand, and owes nothing to the order or the names of Rust's fields and variants. It has no
//! layout or comments, and names are in lower case. Two statements count as the same if their forms are equal.
//!
//! | Part | Bytes |
//! | --- | --- |
//! | number | itself if below 251. Else 251, 252 or 253, and then 2, 4 or 8 bytes with the lowest first |
//! | signed number | the number 2n, or -2n-1 if n is negative |
//! | truth | 0 or 1 |
//! | text | its length, and its UTF-8 |
//! | optional part | 0, or 1 and the part |
//! | list | its length, and its items |
//! | one of several constructs | the construct's tag, which is a number, and its parts |
//!
//! For example `N > 1` is a binary operation (10) with the operator `>` (11), a column (5) of no table (0) with the
//! name `n` (1, `n`), and a number (2) with the digits `1` (1, `1`).
//!
//! # When the language grows
//!
//! SQL that a release accepted keeps its form for ever, and tests pin that. Give a new construct an unused tag. Write a
//! new clause of an existing construct only where it is present, as the byte 255, the clause's name and its parts. No
//! other part starts with that byte. Every node is taken apart field by field, so the compiler points at a new one.

mod expr;
mod query;
mod statement;

use epzilla_model::{Digest, Name, Text};

pub trait Canonical {
    fn write(&self, form: &mut Form);

    fn digest(&self) -> Digest {
        Form::new().put(self).digest()
    }
}

#[derive(Default)]
pub struct Form(Vec<u8>);

impl Form {
    pub fn new() -> Self {
        Self(Vec::with_capacity(256))
    }

    pub fn put(&mut self, part: &(impl Canonical + ?Sized)) -> &mut Self {
        part.write(self);
        self
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        let (marker, length) = match number {
            0..251 => (number as u8, 0),
            251..=0xffff => (251, 2),
            0x1_0000..=0xffff_ffff => (252, 4),
            _ => (253, 8),
        };
        self.0.push(marker);
        if length > 0 {
            self.0.extend_from_slice(&number.to_le_bytes()[..length]);
        }
        self
    }

    /// Says which of several constructs follows.
    fn tag(&mut self, tag: u8) -> &mut Self {
        self.number(tag.into())
    }

    /// A clause that a construct has gained since its first release.
    pub fn gained(&mut self, name: &str, clause: Option<&(impl Canonical + ?Sized)>) -> &mut Self {
        if let Some(clause) = clause {
            self.0.push(255);
            self.put(name).put(clause);
        }
        self
    }

    pub fn list<'a, T: Canonical + 'a>(&mut self, items: impl ExactSizeIterator<Item = &'a T>) -> &mut Self {
        self.number(items.len() as u64);
        items.fold(self, Self::put)
    }

    pub fn digest(&self) -> Digest {
        Digest::of_bytes(&self.0)
    }
}

impl Canonical for bool {
    fn write(&self, form: &mut Form) {
        form.number((*self).into());
    }
}

impl Canonical for u32 {
    fn write(&self, form: &mut Form) {
        form.number((*self).into());
    }
}

impl Canonical for i64 {
    fn write(&self, form: &mut Form) {
        form.number(((self << 1) ^ (self >> 63)) as u64);
    }
}

impl Canonical for str {
    fn write(&self, form: &mut Form) {
        form.number(self.len() as u64).0.extend_from_slice(self.as_bytes());
    }
}

impl Canonical for Text {
    fn write(&self, form: &mut Form) {
        form.put(self.as_str());
    }
}

/// As it is spelled. An `Ident` is in lower case.
impl Canonical for Name {
    fn write(&self, form: &mut Form) {
        form.put(self.as_str());
    }
}

impl Canonical for Digest {
    fn write(&self, form: &mut Form) {
        form.number(self.0[0]).number(self.0[1]);
    }
}

impl<T: Canonical> Canonical for Option<T> {
    fn write(&self, form: &mut Form) {
        match self {
            None => form.tag(0),
            Some(part) => form.tag(1).put(part),
        };
    }
}

impl<T: Canonical> Canonical for Vec<T> {
    fn write(&self, form: &mut Form) {
        form.list(self.iter());
    }
}

impl<T: Canonical> Canonical for Box<T> {
    fn write(&self, form: &mut Form) {
        form.put(&**self);
    }
}

impl<A: Canonical, B: Canonical> Canonical for (A, B) {
    fn write(&self, form: &mut Form) {
        form.put(&self.0).put(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::ast::Branch;

    #[test]
    fn the_form_is_as_described() {
        let query = crate::syntax::parse_ad_hoc(0, "SELECT 1 FROM e WHERE (N > 1)", &mut Vec::new()).1.unwrap().0;
        let [Branch::Select(select)] = &query.branches[..] else { panic!("{query:?}") };
        assert_eq!(Form::new().put(select.filter.as_ref().unwrap()).0, [10, 11, 5, 0, 1, b'n', 2, 1, b'1']);
        assert_eq!(Form::new().number(250).number(251).put(&-3_i64).0, [250, 251, 251, 0, 5]);
        assert_eq!(Form::new().number(1 << 16).number(1 << 32).0, [252, 0, 0, 1, 0, 253, 0, 0, 0, 0, 1, 0, 0, 0]);
    }
}
