//! The pipeline itself: it owns the log's end and the shards, and every way in leads through both.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{iter, thread};

use epzilla_engine::{Limits, Shard};
use epzilla_formats::Malformed;
use epzilla_model::{Name, Origin, Schema, Sequencer, TableChange, Time, Value};
use epzilla_pool::Pool;
use epzilla_sql::Program;

use crate::input::{given, values};
use crate::log::{Interleaver, LogWriter};
use crate::report::Reporter;
use crate::saved::{Pushed, Saved};
use crate::shards::{self, Shards};
use crate::{Error, Events, Given, InputInfo, InputReport, Inputs, Next, Result, Results, Sink};

/// Few enough that alerts are still in the cache when the sink gets them.
const OUTPUT_ROWS: usize = 2048;

#[derive(Clone, Debug)]
pub struct Options {
    /// The calling thread is one of them. The default is one for each core.
    pub threads: usize,
    /// The most rows that one operator keeps for one key slot. A row beyond that is rejected.
    pub max_state_rows: usize,
}

impl Default for Options {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self { threads: cores.min(Self::MAX_THREADS), max_state_rows: Limits::default().state_rows }
    }
}

impl Options {
    pub const MAX_THREADS: usize = 256;

    pub fn limits(&self) -> Limits {
        Limits { state_rows: self.max_state_rows, output_rows: OUTPUT_ROWS }
    }

    pub(crate) fn pool(&self) -> Result<Pool> {
        let threads = NonZeroUsize::new(self.threads.min(Self::MAX_THREADS));
        Pool::new(threads.unwrap_or(NonZeroUsize::MIN)).map_err(Error::Thread)
    }
}

pub struct Pipeline {
    /// Unless it is shared, it has lost the plans that the shards have taken over.
    program: Arc<Program>,
    views: BTreeSet<Name>,
    /// Each after its stream.
    columns_read: BTreeSet<(Name, Name)>,
    inputs: Vec<Arc<InputInfo>>,
    pushed: BTreeMap<Name, Pushed>,
    log: LogWriter,
    shards: Shards,
    pool: Pool,
    /// Set while a call is under way, so that it stays set if the call fails or panics.
    is_broken_off: bool,
}

impl Pipeline {
    /// Starts with empty state, and with the tables as the rules' own `INSERT` and `DELETE` leave them.
    pub fn new(program: impl Into<Arc<Program>>, options: &Options) -> Result<Self> {
        let (mut program, pool) = (program.into(), options.pool()?);
        let shards = shards::load(&mut program, &options.limits(), &pool);
        let log = LogWriter::opening(&program);
        let mut pipeline = Self::assemble(program, log, shards, pool);
        // The compiler has tried these changes, so they give no reject.
        pipeline.apply(&mut Results::default())?;
        Ok(pipeline)
    }

    /// Goes on from what `save` gave. The rules must be the same, and the number of threads need not.
    pub fn restore(program: impl Into<Arc<Program>>, options: &Options, saved: &[u8]) -> Result<Self> {
        let (mut program, pool) = (program.into(), options.pool()?);
        let saved = Saved::open(saved, &program)?;
        let mut shards = shards::load(&mut program, &options.limits(), &pool);
        epzilla_engine::restore(&mut shards, &saved.state).map_err(|cause| Error::Restore(cause.to_string()))?;
        let log = LogWriter::new(Sequencer::resume(saved.sequencer));
        let pipeline = Self::assemble(program, log, shards, pool);
        Ok(Self { inputs: saved.inputs, pushed: saved.pushed, ..pipeline })
    }

    fn assemble(program: Arc<Program>, log: LogWriter, shards: Vec<Shard>, pool: Pool) -> Self {
        let read = shards.iter().flat_map(Shard::columns_read);
        let columns_read = read.map(|(stream, column)| (stream.clone(), column.clone())).collect();
        let shards = Shards::new(shards, &pool);
        let views = program.definitions.iter().filter(|definition| !definition.is_trigger);
        let views = views.map(|view| view.signature.name.clone()).collect();
        Self {
            program,
            views,
            columns_read,
            inputs: Vec::new(),
            pushed: BTreeMap::new(),
            log,
            shards,
            pool,
            is_broken_off: false,
        }
    }

    /// All state: the clocks, the tables, and whatever the operators hold. It has no plans, so the rules must be
    /// given again.
    pub fn save(&self) -> Result<Vec<u8>> {
        self.require_whole()?;
        let (inputs, pushed) = (self.inputs.clone(), self.pushed.clone());
        Ok(Saved { sequencer: self.log.state(), inputs, pushed, state: self.shards.save() }.seal(&self.program))
    }

    /// The stream or table of this name.
    pub fn schema(&self, name: &str) -> Result<&Arc<Schema>> {
        self.find("stream or table", name, |_| true)
    }

    /// Reads the inputs to their ends, and gives a report on each. Their schemas must be the program's own.
    pub fn read(&mut self, mut inputs: Inputs, sink: &mut dyn Sink) -> Result<Vec<InputReport>> {
        self.require_whole()?;
        inputs.want_only(|stream, column| self.columns_read.contains(&(stream.clone(), column.clone())));
        let (infos, monitor, is_live) = (inputs.infos().to_vec(), inputs.monitor(), inputs.size().is_none());
        let first_id = self.inputs.len() as u32;
        let mut interleaver = Interleaver::new(&self.program, inputs, first_id, &self.pool, &mut self.log)?;
        self.inputs.extend(infos);
        self.is_broken_off = true;
        let reporter = &mut Reporter { sink, inputs: &self.inputs, views: &self.views };
        if is_live {
            self.shards.apply_live(&mut || interleaver.next(), &monitor, reporter)?;
        } else {
            self.shards.apply_all(&mut || interleaver.next(), reporter)?;
        }
        self.is_broken_off = false;
        Ok(interleaver.into_reports())
    }

    /// Appends events to a stream, or rows to a table, where each replaces the one with its key.
    pub fn push(&mut self, name: &str, given: impl Into<Given>, sink: &mut dyn Sink) -> Result<()> {
        let (schema, given) = (self.schema(name)?.clone(), given.into());
        let pushed = self.pushed_input(&schema);
        pushed.rows = pushed.rows.max(given.last_line());
        let input = pushed.input;
        let mut source = given::source(Box::new(iter::once(Ok(given))), self.inputs[input as usize].clone(), 0, input);
        while let Next::Block(events, malformed) = source.next()? {
            self.append(&schema, &events, malformed, sink)?;
        }
        Ok(())
    }

    /// The greatest number that a pushed row of this stream or table has had.
    pub fn rows_pushed(&self, name: &str) -> u64 {
        self.pushed.get(&Name::new(name)).map_or(0, |pushed| pushed.rows)
    }

    /// Everything that events have come from, by `Origin::input`.
    pub fn inputs(&self) -> &[Arc<InputInfo>] {
        &self.inputs
    }

    /// As `push`. The rows of each stream or table are numbered from 1, across calls.
    pub fn push_rows(
        &mut self,
        name: &str,
        rows: impl IntoIterator<Item = Vec<Value>>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let schema = self.schema(name)?.clone();
        let pushed = self.pushed_input(&schema);
        let mut numbered = rows.into_iter().map(|row| {
            pushed.rows += 1;
            (Origin { input: pushed.input, line: pushed.rows }, row)
        });
        let (events, malformed) = values::from_rows(&schema, &mut numbered);
        drop(numbered);
        self.append(&schema, &events, malformed, sink)
    }

    /// Applies an `INSERT` or `DELETE` that `epzilla_sql::compile_changes` has compiled for this program.
    pub fn change_table(&mut self, table: &str, change: TableChange, sink: &mut dyn Sink) -> Result<()> {
        let schema = self.find("table", table, Schema::is_table)?.clone();
        if let TableChange::Upsert(rows) = change {
            return self.push(table, Arc::unwrap_or_clone(rows), sink);
        }
        // A failure is reported under this input.
        self.pushed_input(&schema);
        self.log.change_table(&schema.name, change);
        self.apply(sink)
    }

    /// Raises a stream's watermark, unless it is there already. Any later event before it is late.
    pub fn advance(&mut self, stream: &str, watermark: Time, sink: &mut dyn Sink) -> Result<()> {
        let stream = self.find("stream with a watermark", stream, |schema| schema.watermark().is_some())?.name.clone();
        self.log.advance(&stream, watermark);
        self.apply(sink)
    }

    /// Raises the watermark of every stream that has one.
    pub fn advance_all(&mut self, watermark: Time, sink: &mut dyn Sink) -> Result<()> {
        for stream in self.program.schemas.iter().filter(|schema| schema.watermark().is_some()) {
            self.log.advance(&stream.name, watermark);
        }
        self.apply(sink)
    }

    /// Ends time: windows close and deadlines fire.
    pub fn finish(mut self, sink: &mut dyn Sink) -> Result<()> {
        self.advance_all(Time::END, sink)
    }

    fn find(&self, expected: &'static str, name: &str, suits: fn(&Schema) -> bool) -> Result<&Arc<Schema>> {
        let name = Name::new(name);
        self.program.schema(&name).filter(|schema| suits(schema)).ok_or(Error::Unknown { expected, name })
    }

    fn pushed_input(&mut self, schema: &Arc<Schema>) -> &mut Pushed {
        self.pushed.entry(schema.name.clone()).or_insert_with(|| {
            self.inputs.push(InputInfo::of_values(schema, schema.name.as_str()));
            Pushed { input: self.inputs.len() as u32 - 1, rows: 0 }
        })
    }

    fn append(
        &mut self,
        schema: &Schema,
        events: &Events,
        malformed: Vec<Malformed>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let first = self.log.position();
        for record in malformed {
            self.log.malformed(if schema.is_table() { first } else { first.plus(record.row) }, record);
        }
        match events.batch.len() {
            0 => {}
            _ if schema.is_table() => self.log.change_table(&schema.name, TableChange::Upsert(events.batch.clone())),
            count => self.log.events(schema, events, 0..count),
        }
        self.apply(sink)
    }

    /// Applies what has been appended to the log.
    fn apply(&mut self, sink: &mut dyn Sink) -> Result<()> {
        let mut annotated = Some(self.log.take());
        self.require_whole()?;
        self.is_broken_off = true;
        let reporter = &mut Reporter { sink, inputs: &self.inputs, views: &self.views };
        self.shards.apply_all(&mut || Ok(annotated.take()), reporter)?;
        self.is_broken_off = false;
        Ok(())
    }

    fn require_whole(&self) -> Result<()> {
        if self.is_broken_off { Err(Error::BrokenOff) } else { Ok(()) }
    }
}
