//! The engine, from SQL text to alerts, on seeded random programs and events.
//!
//! `generate` draws a case in the terms of `model`, `naive` works out what it must give, and `harness` runs it.
//! `EPZILLA_SEEDS=5000` tries more cases, and `EPZILLA_SEED=17` only that one, or so many from that one on.

mod changes;
mod cuts;
mod differential;
mod generate;
mod harness;
mod invariance;
mod late;
mod model;
mod naive;
mod pattern;
mod search;
mod stored;
mod twins;
