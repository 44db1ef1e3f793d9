//! Random operations, interrupted at any step by a loss of power, against a list in memory.

use std::ops::Range;

use bytes::Bytes;
use epzilla_store::{Log, MemoryDisk, Result};
use fastrand::Rng;

use crate::{FORMAT, all};

/// What the log holds, or may hold after a crash.
#[derive(Clone, Debug, Default)]
struct Model {
    first: u64,
    records: Vec<Bytes>,
    /// The records in it must survive.
    safe: Range<u64>,
}

impl Model {
    fn of(log: &Log) -> Self {
        Self { first: log.range().start, records: all(log), safe: log.range() }
    }

    fn end(&self) -> u64 {
        self.first + self.records.len() as u64
    }

    fn slice(&self, numbers: Range<u64>) -> &[Bytes] {
        &self.records[(numbers.start - self.first) as usize..(numbers.end - self.first) as usize]
    }

    fn allows(&self, found: &Self) -> bool {
        (self.first..=self.safe.start).contains(&found.first)
            && (self.safe.end..=self.end()).contains(&found.end())
            && self.slice(found.first..found.end()) == found.records
    }
}

struct Trial {
    chance: Rng,
    device: MemoryDisk,
    log: Log,
    segment_bytes: u64,
    model: Model,
    /// What an interrupted `restart_at` may have left instead.
    restarted: Option<Model>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let (mut chance, device) = (Rng::with_seed(seed), MemoryDisk::default());
        let segment_bytes = [1, 300, 2_000, 100_000][chance.usize(..4)];
        let log = Log::open(device.mount(), "a/log", &FORMAT, segment_bytes).unwrap();
        Self { chance, device, log, segment_bytes, model: Model::default(), restarted: None }
    }

    fn number(&mut self) -> u64 {
        self.chance.u64(self.model.first..=self.model.end())
    }

    /// Each operation first widens the model to all that a crash in its middle may leave.
    fn step(&mut self) -> Result<()> {
        match self.chance.u8(..20) {
            0..8 => self.append()?,
            8..11 => self.model.safe.end = self.log.sync()?,
            11 => self.log.roll()?,
            12 => self.truncate()?,
            13 => self.cut()?,
            14 if self.chance.bool() => self.restart()?,
            _ => self.read(),
        }
        assert_eq!(self.log.range(), self.model.first..self.model.end());
        Ok(())
    }

    fn append(&mut self) -> Result<()> {
        let longest = self.segment_bytes.max(200) as usize / 8;
        let record = |_| vec![self.chance.u8(..3); self.chance.usize(..longest)].into();
        let records: Vec<Bytes> = (0..1 + self.model.end() % 3).map(record).collect();
        self.model.records.extend(records.clone());
        self.log.append(&records)
    }

    fn truncate(&mut self) -> Result<()> {
        let number = self.number();
        self.model.safe.end = self.model.safe.end.min(number);
        self.log.truncate(number)?;
        self.model.records.truncate((number - self.model.first) as usize);
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        self.model.safe.start = self.number();
        self.log.cut(self.model.safe.start)?;
        let first = self.log.range().start;
        assert!(first <= self.model.safe.start);
        assert!(self.log.segments().get(1).is_none_or(|second| second.first > self.model.safe.start));
        self.model.records.drain(..(first - self.model.first) as usize);
        (self.model.first, self.model.safe.start) = (first, first);
        Ok(())
    }

    fn restart(&mut self) -> Result<()> {
        let first = self.chance.u64(..100);
        self.restarted = Some(Model { first, records: Vec::new(), safe: first..first });
        self.log.restart_at(first)?;
        self.model = self.restarted.take().unwrap();
        Ok(())
    }

    fn read(&mut self) {
        let (from, to, most_bytes) = (self.number(), self.number(), self.chance.usize(..30_000));
        let mut expected = Vec::new();
        for record in self.model.slice(from..to.max(from)) {
            expected.push(record.clone());
            if expected.iter().map(Bytes::len).sum::<usize>() >= most_bytes {
                break;
            }
        }
        assert_eq!(self.log.read(from..to, most_bytes).unwrap(), expected);
    }

    fn crash(&mut self, seed: u64) {
        self.log = loop {
            self.device.crash(self.chance.u64(..));
            self.device.halt_after(self.chance.u64(..40));
            match Log::open(self.device.mount(), "a/log", &FORMAT, self.segment_bytes) {
                Ok(log) => break log,
                Err(error) => assert!(error.to_string().contains("lost power"), "seed {seed}: {error}"),
            }
        };
        let found = Model::of(&self.log);
        let is_restarted = self.restarted.take().is_some_and(|model| model.allows(&found));
        assert!(is_restarted || self.model.allows(&found), "seed {seed}: found {:?}", found.safe);
        assert_eq!(self.device.files().len(), self.log.segments().len(), "seed {seed}: files are left over");
        self.model = found;
    }
}

#[test]
fn a_crash_at_any_step_keeps_what_was_synced_and_invents_nothing() {
    for seed in 0..300 {
        let mut trial = Trial::new(seed);
        for _ in 0..20 {
            trial.device.halt_after(trial.chance.u64(..60));
            let error = std::iter::repeat_with(|| trial.step()).find_map(Result::err).unwrap();
            assert!(error.to_string().contains("lost power"), "seed {seed}: {error}");
            trial.crash(seed);
        }
    }
}
