//! How a stream's text becomes values.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadOptions {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldPath {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TimeFormat {}
