//! Checkpoints on disk: a folder for each, with a file for each part, and a manifest that is written last.
//!
//! Every call blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use epzilla_catalog::v1::decode_or_migrate;
use epzilla_catalog::{Barrier, Catalog};
use epzilla_common::LogIndex;
use epzilla_definitions::Anchor;
use epzilla_member::Fatal;
use epzilla_model::Name;
use epzilla_model::codec::{self, Envelope, tagged};
use epzilla_protocol::checkpoint::Part;
use epzilla_store::{Disk, Result as Stored, read_sealed_with, write_file};
use serde::{Deserialize, Serialize};

use crate::consensus::types::Progress;
use crate::consensus::{encoding, v1};
use crate::fault::fault;
use crate::state_machine::StateMachine;

const MANIFEST: Envelope = Envelope { what: "a checkpoint's manifest", magic: *b"EPZM", version: 2 };

const ROOT: &str = "checkpoints";
const MANIFEST_FILE: &str = "manifest";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub barrier: Barrier,
    #[serde(with = "encoding")]
    pub progress: Progress,
    /// This dispatcher has applied the entry that says so, or has gone on from this checkpoint.
    pub is_complete: bool,
    /// The definitions of the background runs that have no part in it. They are known only once it is complete.
    #[serde(default)]
    pub lacking: BTreeSet<Name>,
}

impl Manifest {
    pub fn is_whole(&self) -> bool {
        self.lacking.is_empty()
    }

    pub fn completed(&self, lacking: &BTreeSet<Name>) -> Self {
        Self { is_complete: true, lacking: lacking | &self.lacking, ..self.clone() }
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        [Part::Catalog, Part::StateMachine].into_iter().chain(Part::of_nodes(&self.barrier))
    }
}

#[derive(Clone)]
pub struct CheckpointFiles(pub Arc<dyn Disk>);

impl CheckpointFiles {
    /// All that have a folder, whole or not.
    pub fn list(&self) -> Result<Vec<LogIndex>, Fatal> {
        Ok(self.names_in(ROOT)?.iter().filter_map(|name| name.parse().ok().map(LogIndex)).collect())
    }

    /// Those that have all their files. A crash may have left others half written or half removed.
    pub fn held(&self) -> Result<BTreeMap<LogIndex, Arc<Manifest>>, Fatal> {
        let mut held = BTreeMap::new();
        for index in self.list()? {
            let names = self.names_in(&folder(index))?;
            let manifest: Option<Manifest> =
                read_sealed_with(&*self.0, &manifest_path(index), &MANIFEST, decode_or_migrate::<v1::Manifest, _>)?;
            let is_there = |part| names.contains(&name(part)) && self.has_layers(index, part, &names);
            let whole = manifest.filter(|manifest| manifest.parts().all(is_there));
            held.extend(whole.map(|manifest| (index, Arc::new(manifest))));
        }
        Ok(held)
    }

    pub fn write_part(&self, index: LogIndex, part: Part, bytes: &[u8]) -> Stored<()> {
        write_file(&*self.0, &path(index, part), bytes)
    }

    /// Writes the parts `Catalog` and `StateMachine`.
    pub fn write_state_machine(&self, manifest: &Manifest, state_machine: &StateMachine) -> Stored<()> {
        self.write_part(manifest.barrier.index, Part::Catalog, &state_machine.catalog.seal())?;
        self.write_part(manifest.barrier.index, Part::StateMachine, &state_machine.seal())
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Stored<()> {
        let sealed = MANIFEST.seal_with(|bytes| tagged::encode_into(bytes, manifest));
        write_file(&*self.0, &manifest_path(manifest.barrier.index), &sealed)
    }

    pub fn read_anchor(&self, Manifest { barrier, lacking, .. }: &Manifest) -> Result<Anchor, Fatal> {
        let state = self.read_without_catalog(barrier.index)?;
        let arrears = state.arrears().into_iter().map(|(stream, arrears)| (stream, arrears.first)).collect();
        Ok(Anchor { checkpoint: Some(barrier.clone()), clocks: state.clocks(), lacking: lacking.clone(), arrears })
    }

    fn read_without_catalog(&self, index: LogIndex) -> Result<StateMachine, Fatal> {
        self.read_with(index, Part::StateMachine, |bytes| StateMachine::open(&bytes))
    }

    pub fn read_state_machine(&self, manifest: &Manifest) -> Result<StateMachine, Fatal> {
        let index = manifest.barrier.index;
        let mut state_machine = self.read_without_catalog(index)?;
        if state_machine.position() != manifest.barrier.position {
            return Err(fault(&*self.0, &path(index, Part::StateMachine), "it belongs to another checkpoint"));
        }
        state_machine.catalog = self.read_with(index, Part::Catalog, |bytes| Catalog::open(&bytes))?;
        Ok(state_machine)
    }

    pub fn remove(&self, index: LogIndex) -> Result<(), Fatal> {
        self.0.remove(&folder(index)).map_err(|cause| fault(&*self.0, &folder(index), cause))
    }

    fn read_with<T>(
        &self,
        index: LogIndex,
        part: Part,
        open: impl FnOnce(Vec<u8>) -> Result<T, codec::Error>,
    ) -> Result<T, Fatal> {
        let path = path(index, part);
        open(self.read_whole(&path)?).map_err(|cause| fault(&*self.0, &path, cause))
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>, Fatal> {
        self.0.list(folder).map_err(|cause| fault(&*self.0, folder, cause))
    }
}

pub fn folder(index: LogIndex) -> String {
    format!("{ROOT}/{:020}", index.0)
}

fn name(part: Part) -> String {
    match part {
        Part::Catalog => "catalog".into(),
        Part::StateMachine => "ledger".into(),
        Part::Shard(shard) => format!("shard-{}", shard.0),
        Part::Run(run) => format!("run-{:016x}", run.0),
        Part::Table(id) => format!("table-{id:016x}"),
    }
}

pub fn path(index: LogIndex, part: Part) -> String {
    format!("{}/{}", folder(index), name(part))
}

fn manifest_path(index: LogIndex) -> String {
    format!("{}/{MANIFEST_FILE}", folder(index))
}
