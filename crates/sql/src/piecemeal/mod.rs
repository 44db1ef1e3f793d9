//! The compiler in pieces, for a running system, whose definitions are of different ages and too many to compile at once.

mod likeness;
mod linker;

pub use likeness::Likeness;
pub use linker::{Found, Library, Linked, Linker, Unplanned};

pub use crate::change::initial as table_changes;
pub use crate::declare::schema;
pub use crate::diagnostic::tidy;
pub use crate::sinks::{SinkWish, Sinks};
pub use crate::stratify::keep_their_slots;
pub use crate::syntax::ast::{CreateDerived, CreateInput, Existing, Ident, Kind, Statement};
pub use crate::syntax::change::Change;
pub use crate::syntax::parse;
