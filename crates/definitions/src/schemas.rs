//! Keeps the compiled schemas of inputs, so that a batch does not compile its stream's declaration again.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use epzilla_catalog::Input;
use epzilla_model::{Digest, Name, Schema};

/// Beyond this it starts anew, which also forgets the inputs that have been dropped.
const MAX_SCHEMAS: usize = 16_384;

/// The latest that was asked for under each name, with its version.
#[derive(Default)]
pub struct Schemas(Mutex<BTreeMap<Name, (Digest, Arc<Schema>)>>);

impl Schemas {
    pub fn of(&self, input: &Input) -> Result<Arc<Schema>, String> {
        let (version, lock) = (input.version.nth(input.created).nth(input.texts.len() as u64), || {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        });
        if let Some((_, schema)) = lock().get(&input.name).filter(|(known, _)| *known == version) {
            return Ok(schema.clone());
        }
        let (schema, mut known) = (crate::schema(input)?, lock());
        if known.len() >= MAX_SCHEMAS {
            known.clear();
        }
        known.insert(input.name.clone(), (version, schema.clone()));
        Ok(schema)
    }
}
