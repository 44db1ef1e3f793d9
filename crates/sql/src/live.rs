//! The compiler's parts, for a running system. Its definitions are of different ages, and too many to compile at once.

pub use crate::change::initial as table_changes;
pub use crate::declare::schema;
pub use crate::diagnostic::tidy;
pub use crate::likeness::Likeness;
pub use crate::linker::{Found, Library, Linked, Linker, Stored, Unplanned};
pub use crate::planner::{Export, Planned};
pub use crate::rules::{Body, Existent, Pause, Rules, Wish};
pub use crate::sinks::SinkWish;
pub use crate::syntax::ast::{CreateDerived, CreateInput, Existing, Ident, Kind, Statement};
pub use crate::syntax::canonical::{Canonical, Form};
pub use crate::syntax::change::Change;
pub use crate::syntax::{parse, parse_v1};
