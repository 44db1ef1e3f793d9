//! A table's rows, by their numbers. A clone shares all blocks that neither has changed since.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use epzilla_model::{Digest, Value};
use smallvec::SmallVec;

use super::parted::{Hashed, Parted};

/// So many consecutive numbers have one block.
pub const BLOCK: u64 = 256;
/// One bit for each.
pub type Presence = [u64; BLOCK as usize / 64];

#[derive(Clone)]
pub struct Rows {
    pub width: usize,
    /// The columns of the primary key.
    pub key: Arc<[usize]>,
    /// The number of the next row.
    pub written: u64,
    /// The numbers of the rows that the table's declaration has given it.
    pub declared: Range<u64>,
    /// The same in all that stem from one `new`, and so share most of their blocks.
    pub family: u64,
    blocks: Parted<(u64, Arc<Block>)>,
    bytes: usize,
}

/// The values of its rows lie end to end.
#[derive(Clone, Default)]
pub struct Block {
    presence: Presence,
    values: Vec<Value>,
}

/// A row of a table.
#[derive(Clone, Copy)]
pub struct Fact<'a> {
    /// Its place in the order of writing, which is the order in which lookups meet rows.
    pub number: u64,
    key: &'a [usize],
    pub values: &'a [Value],
}

impl Fact<'_> {
    /// Of its primary key, or of its number in a table without one.
    pub fn identity(&self) -> Digest {
        if self.key.is_empty() {
            return Digest::default().nth(self.number);
        }
        let key: SmallVec<[Value; 1]> = self.key.iter().map(|&column| self.values[column].canonical()).collect();
        Digest::of(&key)
    }
}

impl Hashed for (u64, Arc<Block>) {
    fn hash(&self) -> u32 {
        self.0 as u32
    }
}

pub fn is_present(presence: &Presence, number: u64) -> bool {
    presence[(number % BLOCK / 64) as usize] >> (number % 64) & 1 == 1
}

impl Block {
    /// How many of its rows come before that number.
    #[inline(always)]
    fn rank(&self, number: u64) -> usize {
        let (word, bit) = ((number % BLOCK / 64) as usize, number % 64);
        let before: u32 = self.presence[..word].iter().map(|word| word.count_ones()).sum();
        (before + (self.presence[word] & ((1 << bit) - 1)).count_ones()) as usize
    }

    fn flip(&mut self, number: u64) {
        self.presence[(number % BLOCK / 64) as usize] ^= 1 << (number % 64);
    }

    #[inline(always)]
    pub fn fact<'a>(&'a self, number: u64, rows: &'a Rows) -> Fact<'a> {
        let is_full = self.values.len() == BLOCK as usize * rows.width;
        let rank = if is_full { (number % BLOCK) as usize } else { self.rank(number) };
        Fact { number, key: &rows.key, values: &self.values[rank * rows.width..][..rows.width] }
    }
}

impl Rows {
    pub fn new(width: usize, key: Arc<[usize]>, written: u64) -> Self {
        static FAMILIES: AtomicU64 = AtomicU64::new(0);
        Self {
            width,
            key,
            written,
            declared: 0..0,
            family: FAMILIES.fetch_add(1, Relaxed),
            blocks: Parted::default(),
            bytes: 0,
        }
    }

    /// That of a row which is there.
    #[inline(always)]
    pub fn block(&self, number: u64) -> &Block {
        let id = number / BLOCK;
        &self.blocks.find(id as u32, |(other, _)| *other == id).expect("an index names only rows that are there").1
    }

    #[inline(always)]
    pub fn get(&self, number: u64) -> Fact<'_> {
        self.block(number).fact(number, self)
    }

    /// `number` is greater than all that it has.
    pub fn push(&mut self, number: u64, values: impl IntoIterator<Item = Value>) {
        let id = number / BLOCK;
        if self.blocks.find(id as u32, |(other, _)| *other == id).is_none() {
            self.blocks.insert((id, Arc::default()));
        }
        let (_, block) = self.blocks.find_mut(id as u32, |(other, _)| *other == id).expect("it was just made");
        let block = Arc::make_mut(block);
        block.flip(number);
        block.values.extend(values);
        let row = &block.values[block.values.len() - self.width..];
        self.bytes += bytes_of(row);
        self.written = self.written.max(number + 1);
        if (number + 1).is_multiple_of(BLOCK) {
            block.values.shrink_to_fit();
        }
    }

    pub fn remove(&mut self, number: u64) {
        let id = number / BLOCK;
        let Some((_, block)) = self.blocks.find_mut(id as u32, |(other, _)| *other == id) else { return };
        let block = Arc::make_mut(block);
        let at = block.rank(number);
        block.flip(number);
        self.bytes -= bytes_of(block.values.drain(at * self.width..(at + 1) * self.width).as_slice());
        if block.values.is_empty() {
            self.blocks.remove(id as u32, |(other, _)| *other == id);
        } else if block.values.len() * 3 < block.values.capacity() * 2 && number / BLOCK < self.written / BLOCK {
            block.values.shrink_to_fit();
        }
    }

    fn blocks_in_order(&self) -> Vec<&(u64, Arc<Block>)> {
        let mut blocks: Vec<_> = self.blocks.iter().collect();
        blocks.sort_unstable_by_key(|(id, _)| *id);
        blocks
    }

    /// Those from number `first` on, in order.
    pub fn starting_at(&self, first: u64) -> impl Iterator<Item = Fact<'_>> {
        self.blocks_in_order().into_iter().filter(move |(id, _)| *id >= first / BLOCK).flat_map(move |(id, block)| {
            let numbers =
                (first.max(id * BLOCK)..(id + 1) * BLOCK).filter(|number| is_present(&block.presence, *number));
            numbers.map(|number| block.fact(number, self))
        })
    }

    /// By block.
    pub fn presence(&self) -> Vec<(u64, Presence)> {
        self.blocks_in_order().into_iter().map(|(id, block)| (*id, block.presence)).collect()
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.blocks.bytes()
    }
}

fn bytes_of(row: &[Value]) -> usize {
    size_of_val(row) + row.iter().map(Value::heap_bytes).sum::<usize>()
}
