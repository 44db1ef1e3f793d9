//! The Rust SDK for Python. Every method that may wait gives a `Call`, which Python blocks on or awaits.

mod call;
mod client;
mod files;
mod pages;
mod producer;

pub use call::Call;
pub use client::{Client, connect};
pub use pages::Pages;
pub use producer::Producer;
