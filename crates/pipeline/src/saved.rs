//! A pipeline's state as bytes.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use epzilla_engine::StatePiece;
use epzilla_model::codec::Envelope;
use epzilla_model::{Digest, Name, SequencerState, Slot};
use epzilla_sql::Program;
use serde::{Deserialize, Serialize};

use crate::{Error, InputInfo, Result};

const SAVED: Envelope = Envelope { what: "a saved pipeline", magic: *b"EPZE", version: 1 };

/// The input that stands for all that was pushed to one stream or table.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pushed {
    pub input: u32,
    /// How many have been given a number.
    pub rows: u64,
}

pub struct Saved {
    pub sequencer: SequencerState,
    /// The rows in the state still name the inputs that they came from.
    pub inputs: Vec<Arc<InputInfo>>,
    pub pushed: BTreeMap<Name, Pushed>,
    pub state: Vec<StatePiece>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    rules: Digest,
    sequencer: SequencerState,
    /// Each with its stream or table, its label, and whether it counts records.
    inputs: Vec<(Name, String, bool)>,
    pushed: BTreeMap<Name, Pushed>,
    state: Vec<(Option<Slot>, Bytes)>,
}

impl Saved {
    pub fn seal(self, program: &Program) -> Vec<u8> {
        let input = |input: &Arc<InputInfo>| (input.schema.name.clone(), input.label.clone(), input.counts_records);
        SAVED.seal(&Stored {
            rules: fingerprint(program),
            sequencer: self.sequencer,
            inputs: self.inputs.iter().map(input).collect(),
            pushed: self.pushed,
            state: self.state.into_iter().map(|piece| (piece.slot, piece.bytes.into())).collect(),
        })
    }

    pub fn open(bytes: &[u8], program: &Program) -> Result<Self> {
        let Stored { rules, sequencer, inputs, pushed, state } =
            SAVED.open(bytes).map_err(|cause| Error::Restore(cause.to_string()))?;
        let other_rules = || Error::Restore("it was saved with other rules".into());
        if rules != fingerprint(program) {
            return Err(other_rules());
        }
        let input = |(name, label, counts_records)| {
            Some(Arc::new(InputInfo { schema: program.schema(&name)?.clone(), label, counts_records }))
        };
        let inputs = inputs.into_iter().map(input).collect::<Option<_>>().ok_or_else(other_rules)?;
        let state = state.into_iter().map(|(slot, bytes)| StatePiece { slot, bytes: bytes.into() }).collect();
        Ok(Self { sequencer, inputs, pushed, state })
    }
}

/// Stands for the definitions' versions and the columns, keys and watermarks of all inputs, in any order of the
/// statements.
fn fingerprint(program: &Program) -> Digest {
    let schemas = program.schemas.iter().map(|schema| {
        let columns = schema.columns.iter().map(|column| (column.name.folded(), column.ty.to_string()));
        Digest::of(&(schema.name.folded(), &schema.kind, columns.collect::<Vec<_>>()))
    });
    let versions = program.definitions.iter().map(|definition| definition.signature.version);
    let mut parts: Vec<_> = schemas.chain(versions).collect();
    parts.sort_unstable();
    Digest::of(&parts)
}
