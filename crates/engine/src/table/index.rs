//! Finds a table's rows by a key, and perhaps by a range too. It holds only their numbers, and reads the keys from the rows.

use std::borrow::Cow;
use std::sync::Arc;

use epzilla_expr::{Expr, Row};
use epzilla_model::{KeyHash, Value};
use epzilla_sql::plan::TableIndex;
use smallvec::SmallVec;

use super::parted::{Hashed, Parted};
use super::rows::{BLOCK, Block, Fact, Rows};
use super::spans::Spans;
use crate::HashMap;
use crate::prefetch::{prefetch, prefetch_all};

/// A smaller table stays in the cache.
const FEWEST_PREFETCHED_BYTES: usize = 512 << 10;

/// How many keys `guess` takes.
pub const GUESSED: usize = 64;

pub type Key = SmallVec<[Value; 1]>;

#[derive(Clone)]
pub struct Index {
    pub plan: Arc<TableIndex>,
    /// A lookup never meets a row with a NULL in its key, but a write must find the row that it replaces.
    keeps_nulls: bool,
    /// The keys that have one row, and those that have had more.
    singles: Parted<Single>,
    lists: Parted<List>,
    listed: usize,
    /// If the plan has a span, this holds the rows instead.
    spans: Option<Spans>,
}

/// The hash and the two halves of the number, which takes less room than a pair would.
#[derive(Clone)]
struct Single([u32; 3]);

#[derive(Clone)]
struct List {
    hash: u32,
    /// Ascending, and never none.
    numbers: Arc<Vec<u64>>,
}

impl Single {
    #[inline(always)]
    fn number(&self) -> u64 {
        u64::from(self.0[1]) << 32 | u64::from(self.0[2])
    }
}

impl Hashed for Single {
    fn hash(&self) -> u32 {
        self.0[0]
    }
}

impl Hashed for List {
    fn hash(&self) -> u32 {
        self.hash
    }
}

/// The rows of one key, in order.
pub struct Found<'a> {
    rows: &'a Rows,
    single: Option<Fact<'a>>,
    numbers: std::slice::Iter<'a, u64>,
    last_block: Option<(u64, &'a Block)>,
}

impl<'a> Iterator for Found<'a> {
    type Item = Fact<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Fact<'a>> {
        let Some(&number) = self.numbers.next() else { return self.single.take() };
        self.last_block.take_if(|(id, _)| *id != number / BLOCK);
        let (_, block) = self.last_block.get_or_insert_with(|| (number / BLOCK, self.rows.block(number)));
        Some(block.fact(number, self.rows))
    }
}

#[inline(always)]
fn hash_of(key: &[Value]) -> u32 {
    KeyHash::of(key).0 as u32
}

#[inline(always)]
fn has_key(plan: &TableIndex, fact: Fact, key: &[Value]) -> bool {
    if let ([Expr::Column(column)], [wanted]) = (&plan.keys[..], key) {
        return fact.values[*column] == *wanted;
    }
    plan.keys.iter().zip(key).all(|(own, wanted)| own.eval_ref(Row::one(fact.values)).is_ok_and(|own| *own == *wanted))
}

impl Index {
    pub fn of(plan: Arc<TableIndex>, keeps_nulls: bool, rows: &Rows) -> Self {
        let spans = plan.span.as_ref().map(|_| Spans::default());
        let mut index =
            Self { plan, keeps_nulls, singles: Parted::default(), lists: Parted::default(), listed: 0, spans };
        rows.starting_at(0).for_each(|fact| index.insert(rows, fact));
        index
    }

    /// The same index, of other rows.
    pub fn over(&self, rows: &Rows) -> Self {
        Self::of(self.plan.clone(), self.keeps_nulls, rows)
    }

    /// `guess` is from the function of that name.
    #[inline(always)]
    pub fn find<'a>(&'a self, rows: &'a Rows, key: Option<&[Value]>, guess: Option<Fact<'a>>) -> Found<'a> {
        let mut found = Found { rows, single: None, numbers: [].iter(), last_block: None };
        let Some(key) = key else { return found };
        if guess.is_some_and(|fact| has_key(&self.plan, fact, key)) {
            return Found { single: guess, ..found };
        }
        let hash = hash_of(key);
        found.single =
            self.singles.with_hash(hash).map(|it| rows.get(it.number())).find(|fact| has_key(&self.plan, *fact, key));
        if found.single.is_none()
            && self.listed > 0
            && let Some(list) = self.lists.find(hash, |list| has_key(&self.plan, rows.get(list.numbers[0]), key))
        {
            found.numbers = list.numbers.iter();
        }
        found
    }

    /// For each key, a row that very probably has it, if the table is large. Each loop is short, so that the processor waits
    /// for the memory of many keys at once.
    #[inline(always)]
    pub fn guess<'a, 'k>(
        &'a self,
        rows: &'a Rows,
        keys: impl Iterator<Item = Option<Cow<'k, [Value]>>>,
    ) -> [Option<Fact<'a>>; GUESSED] {
        let mut facts = [None; GUESSED];
        if rows.bytes() < FEWEST_PREFETCHED_BYTES {
            return facts;
        }
        let (mut hashes, mut singles, mut count) = ([0; GUESSED], [None; GUESSED], 0);
        for (hash, key) in hashes.iter_mut().zip(keys) {
            (*hash, count) = (key.map_or(0, |key| hash_of(&key)), count + 1);
        }
        for (single, &hash) in singles.iter_mut().zip(&hashes[..count]) {
            *single = self.singles.guess(hash).inspect(|it| prefetch(*it));
        }
        for ((fact, single), &hash) in facts.iter_mut().zip(singles).zip(&hashes[..count]) {
            *fact = single.filter(|single| single.hash() == hash).map(|single| rows.get(single.number()));
            fact.iter().for_each(|fact| prefetch_all(fact.values));
        }
        facts
    }

    /// The rows of that key whose span may hold the value, in order.
    pub fn holding<'a>(
        &'a self,
        rows: &'a Rows,
        key: Option<Key>,
        value: &Value,
    ) -> impl Iterator<Item = Fact<'a>> + use<'a> {
        let numbers =
            self.spans.as_ref().zip(key.as_ref()).map(|(spans, key)| spans.candidates(KeyHash::of(key), value));
        let key = key.unwrap_or_default();
        numbers
            .into_iter()
            .flatten()
            .map(|number| rows.get(number))
            .filter(move |fact| has_key(&self.plan, *fact, &key))
    }

    fn spanned(&self, fact: Fact) -> Option<(KeyHash, [Value; 2], u64)> {
        let range = self.plan.span.as_ref()?.each_ref().map(|end| end.eval(Row::one(fact.values)).unwrap_or_default());
        Some((KeyHash::of(&self.key(fact)?), range, fact.number))
    }

    /// `None` if the row is not in the index.
    fn key(&self, fact: Fact) -> Option<Key> {
        self.plan.filter.test(Row::one(fact.values)).ok().filter(|passes| *passes)?;
        let part = |key: &Expr| key.eval(Row::one(fact.values)).ok();
        self.plan.keys.iter().map(|key| part(key).filter(|value| self.keeps_nulls || !value.is_null())).collect()
    }

    /// The row is the last of `rows`, or later than all that are in the index.
    pub fn insert(&mut self, rows: &Rows, fact: Fact) {
        if let (Some((key, range, number)), Some(spans)) = (self.spanned(fact), &mut self.spans) {
            return spans.insert(key, &range, number);
        }
        let Some(key) = self.key(fact) else { return };
        let (hash, number, plan) = (hash_of(&key), fact.number, &self.plan);
        if let Some(list) = self.lists.find_mut(hash, |list| has_key(plan, rows.get(list.numbers[0]), &key)) {
            Arc::make_mut(&mut list.numbers).push(number);
            self.listed += 1;
        } else if let Some(first) = self.singles.remove(hash, |single| has_key(plan, rows.get(single.number()), &key)) {
            self.lists.insert(List { hash, numbers: Arc::new(vec![first.number(), number]) });
            self.listed += 2;
        } else {
            self.singles.insert(Single([hash, (number >> 32) as u32, number as u32]));
        }
    }

    /// `numbers` are ascending, and still in `rows`. Taking many out of one list one by one would be quadratic.
    pub fn remove(&mut self, rows: &Rows, numbers: &[u64]) {
        let spanned = Vec::from_iter(numbers.iter().filter_map(|&number| self.spanned(rows.get(number))));
        if let Some(spans) = &mut self.spans {
            return spans.remove(spanned.into_iter());
        }
        let mut listed = HashMap::<Key, SmallVec<[u64; 1]>>::default();
        for (key, number) in
            numbers.iter().filter_map(|&number| Some((self.key(rows.get(number))?, number))).collect::<Vec<_>>()
        {
            if self.singles.remove(hash_of(&key), |single| single.number() == number).is_none() {
                listed.entry(key).or_default().push(number);
            }
        }
        for (key, gone) in listed {
            let (hash, is_it) = (hash_of(&key), |list: &List| list.numbers.binary_search(&gone[0]).is_ok());
            let Some(List { mut numbers, .. }) = self.lists.remove(hash, is_it) else { continue };
            match gone[..] {
                [one] => _ = numbers.binary_search(&one).map(|at| Arc::make_mut(&mut numbers).remove(at)),
                _ => Arc::make_mut(&mut numbers).retain(|number| gone.binary_search(number).is_err()),
            }
            self.listed -= gone.len();
            if !numbers.is_empty() {
                self.lists.insert(List { hash, numbers });
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.spans.as_ref().map_or(0, Spans::bytes)
            + self.singles.bytes()
            + 3 * self.lists.bytes()
            + self.listed * size_of::<u64>() * 3 / 2
    }
}
