//! A stable external merge sort of byte strings by time.
//!
//! Sorted runs go to temporary files that have no name, so nothing is left behind. Only neighbouring runs are merged,
//! and the earlier wins a tie. Memory and open files grow with the logarithm of the input at most.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Seek, Write};
use std::mem;
use std::ops::Range;

use epzilla_model::Time;
use epzilla_model::merge::{Lead, TimeMerge, Turn};

use crate::Monitor;

const FAN_IN: usize = 64;
/// A merge of runs can take seconds, so it looks for a cancellation after so many items.
const ITEMS_UNCHECKED: usize = 4096;
const READ_BUFFER_BYTES: usize = 32 << 10;
const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// Items in order, each as its time, its length and its bytes.
type Run = Box<dyn Read + Send>;

pub struct Sorter {
    memory_bytes: usize,
    monitor: Monitor,
    bytes: Vec<u8>,
    items: Vec<(Time, Range<usize>)>,
    /// Oldest first, each with the number of merges that made it. That number never rises along the list.
    runs: Vec<(u32, Run)>,
}

impl Sorter {
    pub fn new(memory_bytes: usize, monitor: Monitor) -> Self {
        Self { memory_bytes, monitor, bytes: Vec::new(), items: Vec::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, time: Time, item: &[u8]) -> io::Result<()> {
        self.items.push((time, self.bytes.len()..self.bytes.len() + item.len()));
        self.bytes.extend_from_slice(item);
        if self.held_bytes() >= self.memory_bytes { self.spill() } else { Ok(()) }
    }

    /// Gives everything that was pushed, and leaves the sorter empty. A small input never touches the disk.
    pub fn finish(&mut self) -> io::Result<SortedItems> {
        if self.held_bytes() > self.memory_bytes / 2 {
            self.spill()?;
        }
        while self.runs.len() > FAN_IN {
            self.merge_last()?;
        }
        let mut rest = Vec::with_capacity(self.held_bytes());
        self.write_held(&mut rest)?;
        let spilled =
            mem::replace(self, Self::new(self.memory_bytes, self.monitor.clone())).runs.into_iter().map(|(_, run)| run);
        SortedItems::new(spilled.chain([Box::new(Cursor::new(rest)) as Run]))
    }

    fn held_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.items[..])
    }

    fn write_held(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.items.sort_unstable_by_key(|(time, range)| (*time, range.start));
        self.items.drain(..).try_for_each(|(time, range)| write_item(out, time, &self.bytes[range]))?;
        self.bytes.clear();
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let run = write_run(|out| self.write_held(out))?;
        self.runs.push((0, run));
        while self.runs.last_chunk::<FAN_IN>().is_some_and(|last| last[0].0 == last[FAN_IN - 1].0) {
            self.merge_last()?;
        }
        Ok(())
    }

    fn merge_last(&mut self) -> io::Result<()> {
        let last = self.runs.split_off(self.runs.len() - FAN_IN);
        let level = last[0].0 + 1;
        let mut merge = SortedItems::new(last.into_iter().map(|(_, run)| run))?;
        let run = write_run(|out| {
            let (mut item, mut count) = (Vec::new(), 0);
            while let Some(time) = merge.next(&mut item)? {
                write_item(out, time, &item)?;
                count += 1;
                if count % ITEMS_UNCHECKED == 0 {
                    self.monitor.check()?;
                }
            }
            Ok(())
        })?;
        self.runs.push((level, run));
        Ok(())
    }
}

fn write_run(fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<Run> {
    let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, tempfile::tempfile()?);
    fill(&mut out)?;
    let mut file = out.into_inner()?;
    file.rewind()?;
    Ok(Box::new(file))
}

fn write_item(out: &mut impl Write, time: Time, item: &[u8]) -> io::Result<()> {
    out.write_all(&time.0.to_le_bytes())?;
    out.write_all(&(item.len() as u64).to_le_bytes())?;
    out.write_all(item)
}

pub struct SortedItems {
    /// Each is read up to the time of its next item.
    runs: Vec<BufReader<Run>>,
    merge: TimeMerge,
}

impl SortedItems {
    fn new(runs: impl Iterator<Item = Run>) -> io::Result<Self> {
        let runs = runs.map(|run| BufReader::with_capacity(READ_BUFFER_BYTES, run)).collect();
        let mut items = Self { runs, merge: TimeMerge::default() };
        (0..items.runs.len()).try_for_each(|run| items.read_head(run))?;
        Ok(items)
    }

    /// Puts the next item into `item`, and returns its time.
    pub fn next(&mut self, item: &mut Vec<u8>) -> io::Result<Option<Time>> {
        let Some(Turn::Ready(Lead { source: run, time, .. })) = self.merge.next_turn() else { return Ok(None) };
        item.resize(u64::from_le_bytes(self.read_word(run)?) as usize, 0);
        self.runs[run].read_exact(item)?;
        self.read_head(run)?;
        Ok(Some(time))
    }

    fn read_head(&mut self, run: usize) -> io::Result<()> {
        if !self.runs[run].fill_buf()?.is_empty() {
            let time = Time(i64::from_le_bytes(self.read_word(run)?));
            self.merge.ready(run, time, 0);
        }
        Ok(())
    }

    fn read_word(&mut self, run: usize) -> io::Result<[u8; 8]> {
        let mut word = [0; 8];
        self.runs[run].read_exact(&mut word).map(|()| word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sort_is_stable_with_any_amount_of_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut items: Vec<_> = (0..4300).map(|n| (Time(random.i64(-20..20)), format!("{n}").into_bytes())).collect();
        let sorted = [1, 100, 1000, 150_000, 1 << 20].map(|memory_bytes| {
            let mut sorter = Sorter::new(memory_bytes, Monitor::default());
            for (time, item) in &items {
                sorter.push(*time, item).unwrap();
                assert!(sorter.runs.len() < 2 * FAN_IN);
            }
            let (mut merge, mut item) = (sorter.finish().unwrap(), Vec::new());
            std::iter::from_fn(|| Some((merge.next(&mut item).unwrap()?, item.clone()))).collect::<Vec<_>>()
        });
        items.sort_by_key(|(time, _)| *time);
        assert!(sorted.iter().all(|sorted| *sorted == items));
    }
}
