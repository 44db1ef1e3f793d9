//! A compiled expression over one row, for those that must evaluate it without knowing what an expression is.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::Value;

/// What a [`Formula`] is made from.
pub trait Compiled: Send + Sync {
    fn evaluate(&self, row: &[Value]) -> Result<Value, String>;
    fn keys(&self, columns: &[usize]) -> Option<Vec<Vec<Value>>>;
    fn reads(&self, column: usize) -> bool;
}

/// It is compared and serialised by its code alone.
#[derive(Clone)]
pub struct Formula {
    code: Arc<[u8]>,
    compiled: Arc<dyn Compiled>,
}

impl Formula {
    /// `code` is the encoded expression, from which its maker can make it again.
    pub fn new(code: &[u8], compiled: impl Compiled + 'static) -> Self {
        Self { code: code.into(), compiled: Arc::new(compiled) }
    }

    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// The error says why the row has no value.
    pub fn evaluate(&self, row: &[Value]) -> Result<Value, String> {
        self.compiled.evaluate(row)
    }

    /// The values of `columns` in the only rows on which a condition can hold or fail, if it spells them out.
    pub fn keys(&self, columns: &[usize]) -> Option<Vec<Vec<Value>>> {
        self.compiled.keys(columns)
    }

    pub fn reads(&self, column: usize) -> bool {
        self.compiled.reads(column)
    }

    /// Whether a condition is true, and so neither false nor NULL.
    pub fn holds(&self, row: &[Value]) -> Result<bool, String> {
        Ok(matches!(self.evaluate(row)?, Value::Boolean(true)))
    }
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
    }
}

impl Serialize for Formula {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.code)
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Formula").field(&crate::Digest::of_bytes(&self.code)).finish()
    }
}
