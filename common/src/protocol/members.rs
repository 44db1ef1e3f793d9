//! From an operator to any dispatcher: changes to who is in the system.

use serde::{Deserialize, Serialize};

use crate::{MemberId, requests};

requests! { Replace as "replace" needs Admin => (); }

/// Gives a running member the place that its id had with another folder. `Busy` until it has caught up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replace(pub MemberId);
