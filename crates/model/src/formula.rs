//! A compiled expression over one row, for those that must evaluate it without knowing what an expression is.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::{Digest, Value};

type Evaluate = dyn Fn(&[Value]) -> Result<Value, String> + Send + Sync;

/// It is compared and serialised by its identity alone.
#[derive(Clone)]
pub struct Formula {
    identity: Digest,
    evaluate: Arc<Evaluate>,
}

impl Formula {
    /// Formulas of one identity must give the same result for every row.
    pub fn new(identity: Digest, evaluate: impl Fn(&[Value]) -> Result<Value, String> + Send + Sync + 'static) -> Self {
        Self { identity, evaluate: Arc::new(evaluate) }
    }

    /// The error says why the row has no value.
    pub fn evaluate(&self, row: &[Value]) -> Result<Value, String> {
        (self.evaluate)(row)
    }

    /// Whether a condition is true, and so neither false nor NULL.
    pub fn holds(&self, row: &[Value]) -> Result<bool, String> {
        Ok(matches!(self.evaluate(row)?, Value::Boolean(true)))
    }
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Serialize for Formula {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.identity.serialize(serializer)
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Formula").field(&self.identity).finish()
    }
}
