//! From a client to any dispatcher: silences, refused alerts and tests of sinks. And what that takes among members.

use std::time::Duration;

use bytes::Bytes;
use epzilla_catalog::{Refused, Silence, Sink};
use epzilla_model::Name;
use serde::{Deserialize, Serialize};

/// The id is random, and the same in every retry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddSilence(pub Silence);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndSilence {
    pub id: u32,
}

/// Those that have not ended, the one that ends first at the front.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListSilences {}

/// Gives the next of them, in the order of the alerts, and none at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListRefused {
    pub sink: Name,
    /// The `count` and `id` of the last that the caller has.
    pub after: Option<(u64, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiscardRefused {
    pub sink: Name,
    pub ids: Vec<String>,
}

/// Sends one alert to a sink's receiver at once, and only once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompt {
    pub sink: Name,
    /// The id of a refused one, which is forgotten once it has arrived. Without one, a test alert is made up.
    pub refused: Option<String>,
}

impl Prompt {
    /// Longer than a dispatcher waits for the receiver.
    pub const WITHIN: Duration = Duration::from_secs(40);
}

/// The same, from a dispatcher to the accumulators' leader.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub sink: Sink,
    /// As in a `Refused`.
    pub page: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Offered {
    Delivered,
    /// The receiver does not take this alert.
    Refused(String),
    /// It takes none at present.
    Failed(String),
}

/// From a sink to any dispatcher. `Invalid` if there is no more room.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetAside {
    /// As in the `Sink`.
    pub created: u64,
    pub alert: Refused,
}
