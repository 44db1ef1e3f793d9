//! The client SDK of epzilla.
