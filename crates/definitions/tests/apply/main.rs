//! Applies against a catalog, one story a test. `System` checks the catalog's invariants after every one.

mod changes;
mod histories;
mod owners;
mod placement;
mod scale;
mod state;
mod stored;
mod streams;
mod system;
mod tables;
mod timing;
