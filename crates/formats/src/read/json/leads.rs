//! Knows keys by their spelling.
//!
//! A **lead** is the text from the end of one value to the start of the next. The record
//! `{"id":1,"shop":{"name":"Nord"}}` has the leads `{"id":`, `,"shop":`, `{"name":` and `}}`. What a lead means depends
//! only on the object in which it starts, so it is parsed once.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32};
use foldhash::HashMap;

use super::paths::Paths;
use super::scan::{self, blanks, past};
use crate::read::MAX_NESTING;

/// Keys that are data, such as ids, never repeat.
const MOST_LEADS: usize = 2_048;
const PLACE_BITS: u32 = 11;
pub(super) const HEAD: usize = 32;

/// Numbers an object that records have at some path. The record itself is 0.
type ObjectId = u16;
type LeadId = u16;

pub(super) struct Leads<'a> {
    objects: Vec<Object<'a>>,
    /// The first stands nowhere.
    leads: Vec<Lead<'a>>,
    by_text: HashMap<(State, &'a [u8]), LeadId>,
    /// Each in the one place that its hash gives.
    recent: [LeadId; 1 << PLACE_BITS],
    text: &'a str,
    /// The place in the grid of values that no column takes.
    unread: usize,
}

struct Object<'a> {
    /// `None` if no path leads into it.
    paths: Option<&'a Paths>,
    outer: ObjectId,
    depth: usize,
    /// By key.
    inner: HashMap<&'a str, ObjectId>,
}

/// Where a lead starts: before an object's brace, or after one of its values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct State(u16);

impl State {
    pub const START: Self = Self(0);
    pub const END: Self = Self(u16::MAX);
    /// Something is unusual about the record.
    pub const DOUBT: Self = Self(u16::MAX - 1);
    const NOWHERE: Self = Self(u16::MAX - 2);

    #[inline(always)]
    pub fn is_open(self) -> bool {
        self.0 < Self::NOWHERE.0
    }

    fn before(object: ObjectId) -> Self {
        Self(2 * object)
    }

    fn within(object: ObjectId) -> Self {
        Self(2 * object + 1)
    }

    fn object(self) -> ObjectId {
        self.0 / 2
    }
}

#[derive(Clone, Copy)]
pub(super) struct Lead<'a> {
    head: [u8; HEAD],
    /// One bit for each byte of the head that counts.
    mask: u32,
    pub text: &'a [u8],
    from: State,
    /// After its value.
    pub to: State,
    /// If its value is an object that can be gone through lead by lead.
    pub inner: Option<State>,
    /// The one column that takes its value, if the value means nothing else.
    pub column: usize,
    /// If it means more.
    pub paths: Option<&'a Paths>,
}

impl Lead<'_> {
    #[inline(always)]
    pub fn stands_at<S: Simd>(&self, simd: S, state: State, bytes: &[u8], at: usize) -> bool {
        let near = bytes.get(at..).and_then(<[u8]>::first_chunk);
        near.is_some_and(|near| self.starts(simd, state, near))
            && (self.text.len() <= HEAD || bytes[at..].starts_with(self.text))
    }

    /// As far as its head can tell.
    #[inline(always)]
    pub fn starts<S: Simd>(&self, simd: S, state: State, near: &[u8; HEAD]) -> bool {
        let same = u8x32::load_array_ref(simd, near).simd_eq(u8x32::load_array_ref(simd, &self.head)).to_bitmask();
        (self.mask & !same as u32 | u32::from(self.from.0 ^ state.0)) == 0
    }
}

impl<'a> Leads<'a> {
    pub fn new(paths: &'a Paths, text: &'a str, columns: usize) -> Self {
        let record = Object { paths: Some(paths), outer: 0, depth: 1, inner: HashMap::default() };
        let (by_text, recent) = (HashMap::default(), [0; _]);
        Self {
            objects: vec![record],
            leads: vec![Lead::new(&[], State::NOWHERE, State::END)],
            by_text,
            recent,
            text,
            unread: columns,
        }
    }

    /// How many brackets are around a value that follows this lead.
    pub fn depth(&self, lead: &Lead) -> usize {
        self.objects[usize::from(lead.to.object())].depth
    }

    /// Most often the one that stands at these bytes, of which so many are the record's.
    #[inline(always)]
    pub fn guess<S: Simd>(&self, simd: S, state: State, near: &[u8; 16], len: usize) -> &Lead<'a> {
        &self.leads[usize::from(self.recent[place(simd, state, near, len)])]
    }

    /// The lead at the start of `rest`.
    #[inline(always)]
    pub fn find<S: Simd>(&mut self, simd: S, state: State, rest: Range<usize>) -> Option<Lead<'a>> {
        let bytes = self.text.as_bytes();
        let place = place(simd, state, bytes.get(rest.start..)?.first_chunk::<HEAD>()?.first_chunk()?, rest.len());
        if !self.leads[usize::from(self.recent[place])].stands_at(simd, state, bytes, rest.start) {
            self.recent[place] = self.parse(state, rest)?;
        }
        Some(self.leads[usize::from(self.recent[place])])
    }

    #[inline(never)]
    fn parse(&mut self, from: State, rest: Range<usize>) -> Option<LeadId> {
        let (bytes, mut object, mut at) = (&self.text.as_bytes()[..rest.end], from.object(), rest.start);
        if from == State::before(object) {
            at = past(bytes, at, b'{')?;
        } else {
            while let Some(after) = past(bytes, at, b'}') {
                if object == 0 {
                    return self.known(from, &bytes[rest.start..after], |_, text| Lead::new(text, from, State::END));
                }
                (object, at) = (self.objects[usize::from(object)].outer, after);
            }
            at = past(bytes, at, b',')?;
        }
        let start = past(bytes, at, b'"')? - 1;
        let end = scan::string(bytes, start).ok()?;
        let (key, value) = (&self.text[start..end], blanks(bytes, past(bytes, end, b':')?));
        self.known(from, &bytes[rest.start..value], |leads, text| leads.lead_to_member(text, from, object, key))
    }

    fn known(
        &mut self,
        from: State,
        text: &'a [u8],
        make: impl FnOnce(&mut Self, &'a [u8]) -> Lead<'a>,
    ) -> Option<LeadId> {
        let known = self.by_text.get(&(from, text)).copied();
        if known.is_some() || self.leads.len() == MOST_LEADS {
            return known;
        }
        let (lead, id) = (make(self, text), self.leads.len() as LeadId);
        self.leads.push(lead);
        self.by_text.insert((from, text), id);
        Some(id)
    }

    /// `key` has its quotes.
    fn lead_to_member(&mut self, text: &'a [u8], from: State, outer: ObjectId, key: &'a str) -> Lead<'a> {
        let (mut lead, vacant) = (Lead::new(text, from, State::within(outer)), self.objects.len() as ObjectId);
        let Object { paths, depth, inner, .. } = &mut self.objects[usize::from(outer)];
        let paths = paths.and_then(|paths| paths.child(&scan::unquote(key))).map(|(child, _)| child);
        match paths.and_then(Paths::only_column) {
            Some(column) => lead.column = column,
            None => (lead.column, lead.paths) = (self.unread, paths),
        }
        if *depth < MAX_NESTING && paths.is_none_or(Paths::needs_only_members) {
            let (id, depth) = (*inner.entry(key).or_insert(vacant), *depth + 1);
            if id == vacant {
                self.objects.push(Object { paths, outer, depth, inner: HashMap::default() });
            }
            lead.inner = Some(State::before(id));
        }
        lead
    }
}

impl<'a> Lead<'a> {
    fn new(text: &'a [u8], from: State, to: State) -> Self {
        let (mut head, len) = ([0; HEAD], text.len().min(HEAD));
        head[..len].copy_from_slice(&text[..len]);
        let mask = ((1_u64 << len) - 1) as u32;
        Self { head, mask, text, from, to, inner: None, column: 0, paths: None }
    }
}

/// Among the recent leads, by the bytes before the first colon.
#[inline(always)]
fn place<S: Simd>(simd: S, state: State, near: &[u8; 16], len: usize) -> usize {
    let colon = u8x16::load_array_ref(simd, near).simd_eq(b':').to_bitmask().trailing_zeros() as usize;
    let written = u128::from_le_bytes(*near) & MASKS[colon.min(len).min(16)];
    let folded = (written as u64).wrapping_add(state.0.into()) ^ ((written >> 64) as u64).rotate_left(4);
    (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLACE_BITS)) as usize
}

/// By the number of bytes that it keeps.
static MASKS: [u128; 17] = {
    let (mut masks, mut len) = ([u128::MAX; 17], 0);
    while len < 16 {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};
