//! The `main` of each role's binary.
