//! Alerts and rejects as a running system carries and stores them, and the JSON in which they leave it.
//!
//! Internal to epzilla: this crate has no stable API.
//!
//! An [`Item`] is one alert or reject. What all items of a trigger have in common, such as the names of the columns, is
//! in a [`Header`], which a [`page`] of items holds once. An item's values are a [`Row`], which stays encoded from the
//! node to whoever reads it, so that an accumulator can merge, store and filter items without decoding a value.
//! The [`Renderer`] writes the JSON, where an item leaves: in the SDK, `tail`, HTTP, a sink or `replay`.

mod header;
mod item;
pub mod json;
pub mod page;
pub mod render;
mod row;
mod selector;
mod tally;
#[cfg(test)]
mod tests;

pub use header::{Header, Kind, SharedHeader};
pub use item::{Alert, Body, Content, FileLine, Item, Reject};
pub use render::Renderer;
pub use row::{Cell, Row};
pub use selector::Selector;
pub use tally::Tally;
